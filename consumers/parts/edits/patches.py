"""Unified diffs that `git apply` takes."""

import difflib
import io
from collections.abc import Collection

from ..snapshots.tree import Tree


async def patch_of(tree: Tree, new: Collection[str] = ()) -> bytes:
    """The difference that a tree's edits make to its snapshot, without the `new` files."""
    diffs = [
        diff(path, None if path in new else await tree.original(path), await tree.read(path) or b"")
        for path in sorted(tree.edits)
    ]
    return b"".join(diffs)


def diff(path: str, old: bytes | None, new: bytes) -> bytes:
    # Without a `diff --git` line, git takes paths from the folder that it runs in. With one, it
    # silently skips the files of a project that is a subfolder of its repository.
    if old is None and not new:
        return f"diff --git a/{path} b/{path}\nnew file mode 100644\n".encode()
    end = "\t" if " " in path else ""
    before = "/dev/null" if old is None else f"a/{path}{end}"
    lines = difflib.diff_bytes(
        difflib.unified_diff,
        io.BytesIO(old or b"").readlines(),
        io.BytesIO(new).readlines(),
        before.encode(),
        f"b/{path}{end}".encode(),
    )
    unended = b"\n\\ No newline at end of file\n"
    return b"".join(line if line.endswith(b"\n") else line + unended for line in lines)


def changed_lines(old: bytes, new: bytes) -> list[tuple[int, int]]:
    """The first and last line, counted from 1, of each run that is new."""
    matcher = difflib.SequenceMatcher(None, old.splitlines(), new.splitlines())
    return [
        (start + 1, end)
        for tag, _, _, start, end in matcher.get_opcodes()
        if tag != "equal" and end > start
    ]
