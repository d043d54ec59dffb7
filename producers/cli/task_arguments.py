"""Build a task from the arguments of `rung run`."""

import os
from pathlib import Path
from typing import Any

from ...schemas.documents import Task, parse_task
from ...schemas.errors import BadInput
from ...schemas.paths import typed_path
from ...schemas.reading import read_document

_TASK_SUFFIXES = (".json", ".yaml", ".yml")


def task_from(
    what: str,
    *,
    repo: str | None,
    files: tuple[str, ...],
    tests: tuple[str, ...],
    max_calls: int | None,
    max_tokens: int | None,
    **others: Any,
) -> tuple[Task, str | None]:
    """The task, and its file if it has one. Options override the file."""
    source = what if _is_task_file(what) else None
    fields = _read(Path(source)) if source else {"objective": what}
    root = typed_path(repo or str(fields.get("repo") or "."))
    given = {
        "repo": repo,
        "files": [_from_repository(path, root) for path in files],
        "tests": [_from_repository(test, root) for test in tests],
        "budget": {
            name: most for name, most in (("calls", max_calls), ("tokens", max_tokens)) if most
        },
        **others,
    }
    if isinstance(fields.get("budget"), dict):
        given["budget"] = fields["budget"] | given["budget"]
    if not all(map(_is_text, [what, *files, *tests])):
        raise BadInput("an argument is not UTF-8 text")
    fields |= {name: value for name, value in given.items() if value}
    return parse_task(fields, source or "the task"), source


def _is_text(argument: str) -> bool:
    return argument.encode(errors="ignore").decode() == argument


def _is_task_file(what: str) -> bool:
    """An objective may end in a file's name too: "Fix the typo in config.yaml"."""
    looks_like_one = what.lower().endswith(_TASK_SUFFIXES) and len(what.split()) == 1
    return looks_like_one or (os.path.exists(what) and not os.path.isdir(what))  # noqa: PTH110, PTH112


def _read(path: Path) -> dict[str, Any]:
    """Paths in a task file start at its folder."""
    fields = read_document(path)
    if isinstance(repo := fields.get("repo"), str) and repo.strip():
        fields["repo"] = str(path.parent / typed_path(repo.strip()))
    if isinstance(python := fields.get("python"), str) and "/" in python:
        fields["python"] = str(path.parent.absolute() / typed_path(python))
    return fields


def _from_repository(argument: str, repo: Path) -> str:
    """A path as the shell completes it, from the current folder, names the same file."""
    path, separator, test = argument.partition("::")
    if Path(path).is_absolute() or not os.path.lexists(repo / path):
        here = Path(path).absolute()
        here = here.parent.resolve() / here.name
        if here.is_relative_to(repo.resolve()):
            return f"{here.relative_to(repo.resolve())}{separator}{test}"
    return argument
