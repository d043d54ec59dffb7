"""Which of a project's files a Python file imports."""

import ast
import posixpath
from collections.abc import Container, Iterator
from contextlib import suppress

from ..edits.statements import parse
from ..snapshots.tree import parents_of


def imports_of(path: str, text: str, files: Container[str]) -> list[tuple[int, str]]:
    """The line of each import, and the file that it names."""
    with suppress(SyntaxError):
        nodes = (node for statement in parse(text).body for node in ast.walk(statement))
        return [
            (node.lineno, file)
            for node in nodes
            if isinstance(node, ast.Import | ast.ImportFrom)
            for file in _files(node, path, files)
        ]
    return []


def _files(node: ast.Import | ast.ImportFrom, path: str, files: Container[str]) -> Iterator[str]:
    folders = [*parents_of(path), ""]
    # An absolute import starts at a folder that is not itself a package.
    roots = ["", "src", *(f for f in folders if posixpath.join(f, "__init__.py") not in files)]
    if isinstance(node, ast.ImportFrom) and node.level:
        roots = folders[node.level - 1 : node.level]
    for alias in node.names:
        base = (node.module or "").split(".") if isinstance(node, ast.ImportFrom) else []
        parts = [part for part in [*base, *alias.name.split(".")] if part]
        # `from a import b` names the module a.b, or else something inside a.
        modules = [parts, parts[:-1]] if isinstance(node, ast.ImportFrom) else [parts]
        stems = (posixpath.join(root, *module) for module in modules for root in roots)
        choices = (file for stem in stems for file in (f"{stem}.py", f"{stem}/__init__.py"))
        if found := next((file for file in choices if file in files), None):
            yield found
