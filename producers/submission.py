"""Prepare tasks on the user's machine: their snapshots, interpreters, settings and inputs."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from ..consumers.parts.environments import choose_python, probe
from ..consumers.parts.git import git
from ..consumers.parts.limits import Limits
from ..consumers.parts.setups import Checkout, Setup, Setups
from ..consumers.parts.snapshots.store import store, text_files
from ..consumers.parts.snapshots.taking import take
from ..consumers.parts.snapshots.working_tree import is_secret, list_files
from ..events.base import Blob
from ..events.task import TaskSubmitted
from ..ops import disk, keys
from ..schemas.documents import Task, is_about_files, letter_of
from ..schemas.errors import BadInput
from ..schemas.letters import Fork
from ..schemas.paths import typed_path
from ..schemas.reading import read_bytes
from ..schemas.registry import Registry
from ..schemas.settings import SETTINGS_FILE, Settings, parse_settings
from ..schemas.task import MAX_INPUT_BYTES
from ..schemas.task_ir import TaskIR
from .client import Client
from .messenger import Letter


@dataclass(frozen=True)
class _Folder:
    settings: Settings | None
    snapshot: Blob
    paths: set[str]


class Desk:
    """Makes letters. It reads each repository and probes each interpreter only once."""

    def __init__(self, client: Client, registry: Registry | None) -> None:
        disk.check_room(client.home)
        self._client = client
        self._blobs = client.log.blobs
        self._shelf = Setups(client.log.connection)
        self._home = client.home
        self._registry = registry
        self._folders: dict[Path, _Folder] = {}
        self._setups: dict[tuple[Path | None, str | None], Blob] = {}
        if registry:
            keys.hand_over(
                self._home, filter(None, (r.model.api_key_env for r in registry.roles.values()))
            )

    async def letter(self, task: Task, **more: Any) -> Letter:
        checkout = await self.checkout(task, **more)
        await self.apply_limits()
        return letter_of(task) | {"checkout": msgspec.to_builtins(checkout)}

    async def fork_letter(self, fork: Fork, python: str | None = None) -> Letter:
        """With today's registry, and the packages that its interpreter has today."""
        python = python or interpreter_of((await self._client.task(fork.task_id)).spec)
        return fork.model_dump() | {"setup": await self.bare_setup(python)}

    async def bare_setup(self, python: str | None = None) -> Blob:
        """For a letter that is about no repository."""
        await self.apply_limits()
        return await self._set_up(None, python, None)

    async def apply_limits(self) -> None:
        if self._registry:
            await Limits(self._client.log).follow(self._registry, [self._client.name])

    async def checkout(self, task: Task, **more: Any) -> Checkout:
        """Upload what the task needs. `more` sets further fields."""
        repo = repository_of(task)
        if repo and repo not in self._folders:
            self._folders[repo] = await self._read(repo)
        folder = self._folders[repo] if repo else await self._from_sources(task.sources or {})
        if repo:
            _check_not_left_out(task, repo, folder.paths)
        if (repo, task.python) not in self._setups:
            self._setups[repo, task.python] = await self._set_up(repo, task.python, folder.settings)
        inputs = await self._outside_inputs(task, repo or Path.cwd(), folder.paths)
        return Checkout(folder.snapshot, self._setups[repo, task.python], inputs, **more)

    async def _read(self, repo: Path) -> _Folder:
        settings = settings_in(repo)
        listing = list_files(repo, settings.include)
        snapshot = await take(self._blobs, listing, self._home.folder("snapshots"))
        return _Folder(
            settings, snapshot, {found.path for found in listing.files if not found.hidden}
        )

    async def _from_sources(self, sources: dict[str, str]) -> _Folder:
        return _Folder(None, await store(self._blobs, text_files(sources)), set(sources))

    async def _set_up(
        self, repo: Path | None, python: str | None, settings: Settings | None
    ) -> Blob:
        if not python and repo and settings and settings.python:
            python = (
                str(repo / typed_path(settings.python))
                if "/" in settings.python
                else settings.python
            )
        setup = Setup(
            repo=repo and str(repo),
            environment=probe(choose_python(python, repo)),
            registry=self._registry and self._registry.model_dump(by_alias=True),
            settings=settings and settings.model_dump(),
        )
        return await self._shelf.add(setup)

    async def _outside_inputs(self, task: Task, base: Path, paths: set[str]) -> dict[str, Blob]:
        inputs: dict[str, Blob] = {}
        for item in task.inputs:
            if (
                item.type in ("path", "image")
                and item.value not in paths
                and len(item.value) < 1024
            ):
                file = base / typed_path(item.value)
                if not item.value.startswith("data:") and file.is_file():
                    if is_secret(file.name):
                        raise BadInput(
                            f"inputs: {item.value} may hold secrets, so no model sees it"
                        )
                    inputs[item.value] = await self._blobs.put(read_bytes(file, MAX_INPUT_BYTES))
        return inputs


def interpreter_of(task: TaskSubmitted) -> str | None:
    """The one that it ran with, if this machine still has that."""
    return task.environment.python if Path(task.environment.python).is_file() else None


def repository_of(task: Task) -> Path | None:
    """A question or a summary needs none, unless it reads a whole folder."""
    reads_a_folder = any(item.type == "path" and os.path.isdir(item.value) for item in task.inputs)  # noqa: PTH112
    if task.sources is not None or not (task.repo or is_about_files(task) or reads_a_folder):
        return None
    repo = typed_path(task.repo).resolve() if task.repo else project_here()
    if not repo.is_dir():
        raise BadInput(f"repo: {repo} is not a folder")
    if Path.home().resolve().is_relative_to(repo):
        raise BadInput(f"repo: {repo} holds your whole home", fix="name the project with --repo")
    return repo


def project_here() -> Path:
    """The current folder, or the project above it if this is only one of its tracked folders."""
    here = Path.cwd()
    if not _is_project(here) and git(here, "ls-files", "--error-unmatch", ".").returncode == 0:
        return next(
            (folder for folder in here.parents if _is_project(folder) and folder != Path.home()),
            here,
        )
    return here


def project_at(folder: Path) -> Path:
    """The nearest that the folder lies in, or else the first folder up that is no package."""
    folders = [it for it in (folder, *folder.parents) if not Path.home().is_relative_to(it)]
    outside = (it for it in folders if not (it / "__init__.py").exists())
    return next(filter(_is_project, folders), None) or next(outside, folder)


def _is_project(folder: Path) -> bool:
    signs = (SETTINGS_FILE, "pyproject.toml", "setup.py", ".git", "tests")
    has_own_tests = folder.name not in ("tests", "test") and not (folder / "__init__.py").exists()
    return any((folder / sign).exists() for sign in signs) or (
        has_own_tests and any(folder.glob("test_*.py"))
    )


def settings_in(repo: Path) -> Settings:
    file = repo / SETTINGS_FILE
    return parse_settings(read_bytes(file), str(file)) if file.exists() else Settings()


def anchored(fields: dict[str, Any], file: Path) -> dict[str, Any]:
    """A task from a file, whose `repo` and `python` start at that file's folder."""
    folder, fields = file.parent.absolute(), dict(fields)
    if isinstance(repo := fields.get("repo"), str) and repo.strip():
        fields["repo"] = str(folder / typed_path(repo.strip()))
    if isinstance(python := fields.get("python"), str) and "/" in python:
        fields["python"] = str(folder / typed_path(python))
    return fields


def _check_not_left_out(task: Task, repo: Path, paths: set[str]) -> None:
    """A patch that creates a file could not be applied where that file exists."""
    outputs = (
        [name for step in task.plan.steps for name in step.outputs]
        if isinstance(task, TaskIR)
        else task.files
    )
    for path in outputs:
        if path not in paths and len(path) < 256 and (repo / path).is_file():
            raise BadInput(
                f"files: {path} is left out of the snapshot, because git ignores it, "
                "it may hold secrets or it lies behind a link"
            )
