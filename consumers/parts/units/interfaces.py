"""A file's public API: as a file without bodies, as requirements, and compared with another's."""

import ast
import builtins
import copy
from collections.abc import Iterator, Mapping
from contextlib import suppress

from ..edits.statements import is_text, parse
from ..edits.texts import plain
from .degrading import Function, bare, summary_of
from .sets import Described

_UNWRITTEN = "raise NotImplementedError"
_PART_OF_THE_API = ("staticmethod", "classmethod", "property", "setter", "dataclass")

# What each public function must do, by its file and its name.
Requirements = Mapping[tuple[str, str], str]


def module_of(content: bytes) -> ast.Module | None:
    """None if it is not Python that can be read and written again."""
    with suppress(SyntaxError, ValueError, RecursionError):
        module = ast.Module(parse(plain(content), may_be_indented=False).body, [])
        ast.unparse(bare(module)).encode()
        return module
    return None


def is_public(name: str) -> bool:
    return not name.startswith("_") or name.endswith("__")


def functions_in(module: ast.Module) -> Iterator[tuple[str, Function]]:
    """Those at its top and in its classes, each with its class's name before its own."""
    for statement in module.body:
        if isinstance(statement, Function):
            yield statement.name, statement
        elif isinstance(statement, ast.ClassDef):
            methods = (it for it in statement.body if isinstance(it, Function))
            yield from ((f"{statement.name}.{it.name}", it) for it in methods)


def public_functions(module: ast.Module) -> dict[str, Function]:
    return {name: it for name, it in functions_in(module) if all(map(is_public, name.split(".")))}


def interface_of(module: ast.Module) -> str:
    """Its imports, public constants, classes and signatures."""
    return ast.unparse(ast.Module(_declarations(copy.deepcopy(module).body), [])) + "\n"


def with_requirements(interface: dict[str, str], requirements: Requirements) -> dict[str, str]:
    """Each text becomes its function's docstring."""
    files: dict[str, str] = {}
    for path, code in interface.items():
        for name, function in functions_in(module := ast.parse(code)):
            if text := requirements.get((path, name), "").replace("\n", "\n    "):
                function.body.insert(0, ast.Expr(ast.Constant(text)))
        files[path] = ast.unparse(module) + "\n"
    return files


def described_in(module: ast.Module, project: str, path: str) -> Iterator[Described]:
    for name, function in functions_in(module):
        yield Described(project, path, name, ast.unparse(bare(function)), summary_of(function))


def signature_of(name: str, function: Function) -> str:
    returns = f" -> {ast.unparse(function.returns)}" if function.returns else ""
    return f"{name}({ast.unparse(function.args)}){returns}"


def agreement(interface: dict[str, str], rebuilt: Mapping[str, str]) -> float:
    """The share of all public names, with their parameters, that both have."""
    wanted, given = _api(interface, written=False), _api(rebuilt, written=True)
    return len(wanted & given) / (len(wanted | given) or 1)


def _api(files: Mapping[str, str], written: bool) -> set[tuple[str, ...]]:
    found = set[tuple[str, ...]]()
    for path, code in files.items():
        with suppress(SyntaxError, ValueError, RecursionError):
            for name, function in public_functions(ast.parse(code)).items():
                body = [ast.unparse(it) for it in function.body if not is_text(it)]
                if not (written and body == [_UNWRITTEN]):
                    parameters = (it.arg for it in ast.walk(function.args) if type(it) is ast.arg)
                    found.add((path, name, *parameters))
    return found


def _declarations(body: list[ast.stmt]) -> list[ast.stmt]:
    kept: list[ast.stmt] = []
    for statement in body:
        match statement:
            case ast.Import() | ast.ImportFrom():
                kept.append(statement)
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                kept += [statement] * (is_public(name) and _is_literal(statement.value))
            case ast.ClassDef() | ast.FunctionDef() | ast.AsyncFunctionDef():
                kept += [_declared(statement)] if is_public(statement.name) else []
    return kept


def _declared(definition: ast.ClassDef | Function) -> ast.stmt:
    definition.decorator_list = [
        it for it in definition.decorator_list if ast.unparse(it).endswith(_PART_OF_THE_API)
    ]
    if isinstance(definition, ast.ClassDef):
        definition.body = _declarations(definition.body) or [ast.Pass()]
        return definition
    # Any other default names something that the interface does not have.
    arguments, hidden = definition.args, ast.Constant(...)
    arguments.defaults = [it if _is_literal(it) else hidden for it in arguments.defaults]
    arguments.kw_defaults = [it if _is_literal(it) else hidden for it in arguments.kw_defaults]
    definition.body = ast.parse(_UNWRITTEN).body
    return definition


def _is_literal(value: ast.expr | None) -> bool:
    if value is None or (isinstance(value, ast.Name) and value.id in dir(builtins)):
        return True
    with suppress(ValueError, TypeError):
        ast.literal_eval(value)
        return True
    return False
