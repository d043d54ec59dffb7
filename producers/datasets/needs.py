"""What a function needs of its module: imports, constants and helpers. This is pure."""

import ast
import copy

from ...consumers.parts.edits.statements import Import, bound_by, names_in
from ...consumers.parts.units.degrading import Function, bare


def code_for_the_writer(module: ast.Module, function: Function) -> str:
    return ast.unparse(bare(ast.Module(with_all_it_needs(module, function), [])))


def with_all_it_needs(module: ast.Module, function: Function) -> list[ast.stmt]:
    """The module's statements that it uses, in their order, and then itself."""
    bindings, needed, waiting = (
        bindings_in(module),
        dict[str, ast.stmt](),
        list[ast.stmt]([function]),
    )
    while waiting:
        for name in _names_at_work(waiting.pop()) & bindings.keys() - needed.keys():
            needed[name] = statement = _narrowed(bindings[name], name)
            waiting.append(statement)
    others = {it for it in needed.values() if it is not function}
    return [*sorted(others, key=lambda it: (it.lineno, ast.dump(it))), function]


def bindings_in(module: ast.Module) -> dict[str, ast.stmt]:
    found: dict[str, ast.stmt] = {}
    for statement in module.body:
        if isinstance(statement, Import):
            names = bound_by(statement)
        elif isinstance(statement, Function | ast.ClassDef):
            names = {statement.name}
        else:
            nodes = [*ast.walk(statement)]
            names = {it.id for it in nodes if type(it) is ast.Name and type(it.ctx) is ast.Store}
            names = names.union(*(bound_by(it) for it in nodes if isinstance(it, Import)))
        found |= dict.fromkeys(names, statement)
    return found


def _names_at_work(statement: ast.stmt) -> set[str]:
    """Not those of a function's annotations, parameters and variables."""
    if not isinstance(statement, Function):
        return names_in([statement])
    nodes = [*ast.walk(statement)]
    own = {it.arg for it in nodes if type(it) is ast.arg}
    own |= {it.id for it in nodes if type(it) is ast.Name and type(it.ctx) is ast.Store}
    defaults = filter(None, [*statement.args.defaults, *statement.args.kw_defaults])
    return (names_in(statement.body) - own) | names_in([*map(ast.Expr, defaults)])


def _narrowed(statement: ast.stmt, name: str) -> ast.stmt:
    if not isinstance(statement, Import):
        return statement
    alone = copy.copy(statement)
    alone.names = [it for it in statement.names if (it.asname or it.name).partition(".")[0] == name]
    return alone
