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
    owners = _owners(architecture, bench.tree)
    texts = {path: plain(data) for path, data in (await bench.tree.read_all(owners)).items()}
    return judge(
        bench,
        await asyncio.to_thread(lambda: [*_breaches(architecture, owners, texts, bench.tree)]),
    )


def _owners(architecture: ArchitectureIR, tree: Tree) -> dict[str, Module]:
    """A module that lists a file outranks one that lists its folder."""
    claims = [
        (len(file.path), path, m)
        for m in architecture.modules
        for file in m.files
        for path in tree.under(file.path)
    ]
    return {path: module for _, path, module in sorted(claims, key=lambda claim: claim[:2])}


def _breaches(
    architecture: ArchitectureIR, owners: dict[str, Module], texts: dict[str, str], tree: Tree
) -> Iterator[str]:
    for path, text in sorted(texts.items()):
        module = owners[path]
        imports = imports_of(path, text, tree) if path.endswith(".py") else []
        for line, other in dict.fromkeys(
            (line, owners[file].id) for line, file in imports if file in owners
        ):
            if other != module.id and other not in module.dependencies.allows:
                rule = "is forbidden" if other in module.dependencies.forbids else "is not allowed"
                yield f"{path}:{line}: the module {module.id} {rule} to import the module {other}"
    for module in architecture.modules:
        own = {path: texts.get(path, "") for path in files_of(module, tree)}
        defined = {name for path, text in own.items() for name in _defined(path, text)}
        for symbol in (item.symbol.partition("(")[0].strip() for item in module.public_api):
            # A symbol may be written with its package before it.
            parts = symbol.split(".")
            if not any(
                ".".join(parts[i:]) in defined
                for i in range(len(parts))
                if not i or not parts[i - 1][:1].isupper()
            ):
                place = f"{module.files[0].path}:1"
                yield f"{place}: the module {module.id} lacks its public API {symbol}"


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
