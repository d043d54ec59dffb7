"""A project at a glance, for a model that plans or advises."""

import re

from ..edits.texts import plain
from ..projects.imports import imports_of
from ..projects.protection import is_test_code
from ..snapshots.tree import Tree

MAX_FILES = 300
MAX_NAMES = 12
MAX_FILE_BYTES = 200_000

_PUBLIC = re.compile(r"^(?:async def|def|class) ([A-Za-z]\w*)", re.MULTILINE)


async def outline(tree: Tree) -> str:
    """One line a file: code first, with what it defines and imports."""
    visible = [path for path in tree.paths if not path.startswith(".")]
    chosen = sorted(visible, key=lambda p: (not p.endswith(".py"), is_test_code(p), p.count("/")))
    lines: list[str] = []
    for path in chosen[:MAX_FILES]:
        line = path
        if path.endswith(".py") and not is_test_code(path) and tree.size(path) < MAX_FILE_BYTES:
            text = plain(await tree.read(path) or b"")
            imported = dict.fromkeys(file for _, file in imports_of(path, text, tree))
            for verb, names in (("defines", _PUBLIC.findall(text)), ("imports", list(imported))):
                line += f"; {verb} {', '.join(names[:MAX_NAMES])}" if names else ""
        lines.append(line)
    if len(chosen) > MAX_FILES:
        lines.append(f"and {len(chosen) - MAX_FILES} more files")
    return "\n".join(lines)
