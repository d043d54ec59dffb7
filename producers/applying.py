"""Bring patches into a working tree. This is the only place where rung changes a user's files."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..consumers.dispatcher.state import Task
from ..consumers.parts.git import git
from ..consumers.parts.snapshots.tree import Tree
from ..events.blobs import Blobs
from ..schemas.errors import NoResult


@dataclass(frozen=True)
class Change:
    """What one task did to one file. `before` is None for a file that it made."""

    task_id: str
    path: str
    before: bytes | None
    after: bytes


async def changes_of(task: Task, blobs: Blobs) -> list[Change]:
    spec, tree = task.spec, await Tree.open(blobs, task.spec.snapshot)
    return [
        Change(
            spec.task_id,
            path,
            None if path in spec.approved else await tree.original(path),
            await blobs.get(blob),
        )
        for path, blob in sorted(task.ending.edits.items() if task.ending else [])
    ]


def merged(changes: list[Change], read: Callable[[str], bytes | None]) -> dict[str, bytes]:
    """The new content of each file that the changes alter, starting from what `read` gives."""
    files: dict[str, bytes] = {}
    for change in changes:
        files[change.path] = _merge(change, files.get(change.path, read(change.path)))
    return {path: content for path, content in files.items() if content != read(path)}


def read_file(repo: Path, path: str) -> bytes | None:
    file = repo / path
    if file.resolve() != repo.resolve() / path or file.is_dir():
        raise NoResult(f"{file} has become a folder or runs through a link, so nothing was changed")
    return file.read_bytes() if file.exists() else None


def write_files(repo: Path, files: dict[str, bytes]) -> None:
    """Write every file beside its place first, so that a full disk changes none of them."""
    drafts: dict[Path, Path] = {}
    try:
        for path, content in files.items():
            target = repo / path
            target.parent.mkdir(parents=True, exist_ok=True)
            draft = target.with_name(f".rung-draft-{len(drafts)}")
            with draft.open("xb") as file:
                drafts[draft] = target
                file.write(content)
            if target.exists():
                draft.chmod(target.stat().st_mode)
        for draft, target in drafts.items():
            draft.replace(target)
    finally:
        for draft in drafts:
            draft.unlink(missing_ok=True)


def _merge(change: Change, current: bytes | None) -> bytes:
    if current in (change.before, change.after):
        return change.after
    if current is None:
        raise NoResult(f"{change.path} is not there to be changed, so nothing was changed")
    if change.before is not None:
        with tempfile.TemporaryDirectory() as folder:
            versions = {"current": current, "before": change.before, "after": change.after}
            for name, content in versions.items():
                Path(folder, name).write_bytes(content)
            done = git(Path(folder), "merge-file", "--stdout", *versions)
        if done.returncode == 0:
            return done.stdout
    raise NoResult(
        f"task {change.task_id} conflicts with other changes to {change.path}; nothing was changed",
        fix="run it again on the files as they are now",
    )
