"""Prepare a task on the user's machine: its snapshot, its interpreter and its registry."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec

from ..consumers.parts.environments import choose_python, probe
from ..consumers.parts.setups import Checkout, Setup, Setups
from ..consumers.parts.snapshots.store import store, text_files
from ..consumers.parts.snapshots.working_tree import list_files, read_files
from ..events.blobs import Blobs
from ..ops import keys
from ..ops.home import Home
from ..schemas.documents import Task
from ..schemas.errors import BadInput
from ..schemas.paths import typed_path
from ..schemas.registry import Registry
from ..schemas.task_ir import TaskIR


@dataclass(frozen=True)
class Submission:
    task: Task
    registry: Registry
    setup: Setup
    paths: list[str]

    @classmethod
    def of(cls, task: Task, registry: Registry, base: Path) -> Self:
        """Check all that can be checked here. The task's `repo` and `python` start at `base`."""
        repo = None if task.sources is not None else repository(base, task.repo or ".")
        named = task.python
        if named and "/" in named:
            named = str(base / typed_path(named))
        environment = probe(choose_python(named, repo))
        paths = list_files(repo) if repo else []
        if repo:
            _check_not_left_out(task, repo, set(paths))
        setup = Setup(repo and str(repo), environment, registry.model_dump(by_alias=True))
        return cls(task, registry, setup, paths)

    async def letter(self, home: Home, blobs: Blobs) -> dict[str, Any]:
        """Upload the snapshot, and return what goes to the inbox."""
        repo = self.setup.repo
        files = read_files(Path(repo), self.paths) if repo else text_files(self.task.sources or {})
        checkout = Checkout(
            await store(blobs, files), Setups(home.folder("setups")).add(self.setup)
        )
        keys.hand_over(
            home, filter(None, (r.model.api_key_env for r in self.registry.roles.values()))
        )
        fields = self.task.model_dump(mode="json", exclude={"repo", "sources", "python"})
        return fields | {"checkout": msgspec.to_builtins(checkout)}


def repository(base: Path, name: str) -> Path:
    repo = (base / typed_path(name)).resolve()
    if not repo.is_dir():
        raise BadInput(f"repo: {repo} is not a folder")
    if Path.home().resolve().is_relative_to(repo):
        raise BadInput(f"repo: {repo} holds your whole home", fix="name the project with --repo")
    return repo


def _check_not_left_out(task: Task, repo: Path, paths: set[str]) -> None:
    """A patch that creates a file could not be applied where that file exists."""
    is_ir = isinstance(task, TaskIR)
    for path in (
        [name for step in task.plan.steps for name in step.outputs] if is_ir else task.files
    ):
        if path not in paths and os.path.isfile(repo / path):  # noqa: PTH113
            raise BadInput(
                f"files: {path} is left out of the snapshot, because git ignores it, "
                "it may hold secrets or it lies behind a link"
            )
