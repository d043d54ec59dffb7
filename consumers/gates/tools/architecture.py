"""The architecture gate: modules import only what they may, and keep their public API."""

import ast
import asyncio
import re
from collections.abc import Iterator
from contextlib import suppress

from ....schemas.architecture_ir import ARCHITECTURE_FILE, ArchitectureIR, Module
from ....schemas.errors import BadInput
from ...parts.edits.statements import Import, bound_by, name_of, parse
from ...parts.edits.texts import plain
from ...parts.projects.architecture import files_of, read_architecture
from ...parts.projects.imports import imports_of
from ...parts.snapshots.tree import Tree
from ..bench import Bench, Verdict
from ..findings import judge


async def conform(bench: Bench) -> Verdict:
    try:
        architecture = await read_architecture(bench.tree)
    except BadInput as error:
        return Verdict("failed", str(error)[:300])
    if not architecture:
        return bench.broke(
            f"the project has no {ARCHITECTURE_FILE}; `rung architect` drafts one", b""
        )
    tree, modules = bench.tree, architecture.modules
    owners = _owners(architecture, tree)
    texts = {path: plain(data) for path, data in (await tree.read_all(owners)).items()}

    def breaches() -> Iterator[str]:
        for path in sorted(path for path in texts if path.endswith(".py")):
            yield from _wrong_imports(path, imports_of(path, texts[path], tree), owners)
        for module in modules:
            yield from _lost_api(
                module, {path: texts.get(path, "") for path in files_of(module, tree)}
            )

    return judge(bench, await asyncio.to_thread(list, breaches()))


def _owners(architecture: ArchitectureIR, tree: Tree) -> dict[str, Module]:
    """A module that lists a file outranks one that lists its folder."""
    claims = [
        (len(file.path), path, m)
        for m in architecture.modules
        for file in m.files
        for path in tree.under(file.path)
    ]
    return {path: module for _, path, module in sorted(claims, key=lambda claim: claim[:2])}


def _wrong_imports(
    path: str, imports: list[tuple[int, str]], owners: dict[str, Module]
) -> Iterator[str]:
    module = owners[path]
    used = {(line, owners[file].id) for line, file in imports if file in owners}
    for line, other in sorted(used):
        if other != module.id and other not in module.dependencies.allows:
            rule = "is forbidden" if other in module.dependencies.forbids else "is not allowed"
            yield f"{path}:{line}: the module {module.id} {rule} to import the module {other}"


def _lost_api(module: Module, texts: dict[str, str]) -> Iterator[str]:
    defined = {name for path, text in texts.items() for name in _defined(path, text)}
    for item in module.public_api:
        symbol = item.symbol.partition("(")[0].strip()
        without_package = re.sub(r"^([a-z_]\w*\.)+", "", symbol)
        if defined.isdisjoint([symbol, without_package]):
            yield f"{module.files[0].path}:1: the module {module.id} lacks its public API {symbol}"


def _defined(path: str, text: str) -> set[str]:
    """For other languages than Python, every word of the file."""
    if path.endswith((".py", ".pyi")):
        with suppress(SyntaxError):
            return set(_names(parse(text).body, ""))
    return set(re.findall(r"\w+", text))


def _names(body: list[ast.stmt], owner: str) -> Iterator[str]:
    for statement in body:
        for name in bound_by(statement) if isinstance(statement, Import) else [name_of(statement)]:
            yield owner + name
        if isinstance(statement, ast.ClassDef):
            yield from _names(statement.body, f"{owner}{statement.name}.")
        elif isinstance(statement, ast.If | ast.Try):
            yield from _names([*statement.body, *statement.orelse], owner)
