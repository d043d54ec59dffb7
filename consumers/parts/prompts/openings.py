"""Begin a reply for the model, as far as it is known, and say where its code ends."""

import ast
import sys
from dataclasses import dataclass

from ..edits.statements import Source, is_filler, is_text, parse

FENCE = "```python"
CLOSING = "\n```"
# What small models add below a function: examples and tests.
_AFTER_A_FUNCTION = ["\n#", "\nprint(", "\nassert ", "\nif __name__", "\ndef test"]
_AFTER_A_METHOD = ["\n    def ", "\n    async def ", "\n    @"]

_Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Head:
    """A function up to the end of its docstring, below its `class` line if it has one.

    It has no last line end, which a tokenizer would join with the indentation that follows.
    `rest` is the file without the function.
    """

    text: str
    stops: list[str]
    is_stub: bool
    is_documented: bool
    rest: str


def head_of(code: str, name: str) -> Head | None:
    found = [it for it in _functions(code) if name in (it[0], it[0].rpartition(".")[2])]
    if len(found) != 1:
        return None
    ((full_name, function, source),) = found
    (start, end), first = source.span(function), function.body[0]
    if source.shares_a_line(first):
        return None
    is_documented, owner = is_text(first), full_name.rpartition(".")[0]
    until = source.span(first)[1] if is_documented else source.comments_start(first)
    if is_stub := _is_unwritten(function):  # Its comments may be all that says what is wanted.
        until = next((source.span(s)[0] for s in function.body if not is_text(s)), until)
    text, body = "".join(source.lines[start:until]).rstrip(), "".join(source.lines[until - 1 : end])
    stops = _AFTER_A_FUNCTION + _AFTER_A_METHOD * bool(owner)
    return Head(
        text=f"class {owner}:\n{text}" if owner else text,
        stops=[stop for stop in stops if stop not in body],
        is_stub=is_stub,
        is_documented=is_documented,
        rest="".join(source.lines[:start] + source.lines[end:]).strip("\n"),
    )


def unwritten_functions(code: str) -> list[str]:
    return [function.name for _, function, _ in _functions(code) if _is_unwritten(function)]


def _functions(code: str) -> list[tuple[str, _Function, Source]]:
    try:
        source = parse(code, may_be_indented=False)
    except SyntaxError:
        return []
    owners = [("", source.body)]
    owners += [(f"{s.name}.", s.body) for s in source.body if isinstance(s, ast.ClassDef)]
    return [(o + s.name, s, source) for o, body in owners for s in body if isinstance(s, _Function)]


def _is_unwritten(function: _Function) -> bool:
    def is_a_mere_raise(statement: ast.stmt) -> bool:
        return ast.unparse(statement).startswith("raise NotImplementedError")

    return all(is_text(s) or is_filler(s) or is_a_mere_raise(s) for s in function.body)


def with_imports(answer: str, code: str) -> str:
    """A reply that had to begin at `def` could not import the standard modules that it uses."""
    head, fence, rest = answer.partition(f"{FENCE}\n")
    try:
        new, old = parse(rest.rpartition(CLOSING)[0]).body, parse(code).body
    except SyntaxError:
        return answer
    nodes = [node for statement in new for node in ast.walk(statement)]
    used = {
        n.value.id for n in nodes if isinstance(n, ast.Attribute) and isinstance(n.value, ast.Name)
    }
    nodes += [node for statement in old for node in ast.walk(statement)]
    missing = sorted((used & sys.stdlib_module_names) - set(map(_bound_by, nodes)))
    return head + fence + "".join(f"import {name}\n" for name in missing) + rest


def _bound_by(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
            return name
        case ast.alias(name=name, asname=other):
            return other or name.partition(".")[0]
    return getattr(node, "name", None)
