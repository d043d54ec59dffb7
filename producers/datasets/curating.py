"""From projects to their documented functions and their tested units."""

import ast
import asyncio
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

import msgspec

from ...consumers.coach.errands import Errands, ending_in, has_succeeded, last_of
from ...consumers.gates.bench import Report
from ...consumers.parts.edits.texts import plain
from ...consumers.parts.projects.protection import is_test_code, is_test_file
from ...consumers.parts.prompts.tokens import count_tokens
from ...consumers.parts.snapshots.tree import Tree
from ...consumers.parts.units.interfaces import described_in, module_of
from ...consumers.parts.units.sets import TEST_CAPS, TEST_OPTIONS, Described, Unit, digest_of
from ...events.gates import Coverage, GateFinished
from ...events.pinned import Gate
from ...schemas.errors import Unavailable
from .cutting import Cut, Cutter, is_chosen
from .sources import Project

MAX_FILE_BYTES = 500_000
MAX_FUNCTION_TOKENS = 2000
_NOT_THE_PRODUCT = ("setup.py", "conftest.py", "docs/", "doc/", "examples/", "bench")


@dataclass
class Curator:
    """`left_out` counts by reason, and `troubles` says why a project's tests gave nothing."""

    errands: Errands
    max_tokens: int
    units: list[Unit] = field(default_factory=list)
    functions: list[Described] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    troubles: list[str] = field(default_factory=list)

    async def take_in(self, projects: list[Project]) -> None:
        wanted = [partial(self._curated, project) for project in projects]
        for units, functions in await self.errands.each("reading and testing projects", wanted):
            self.units += units
            self.functions += functions

    async def _curated(self, project: Project) -> tuple[list[Unit], list[Described]]:
        tree = await Tree.open(self.errands.log.blobs, project.snapshot)
        small = (it for it in tree.paths if it.endswith(".py") and tree.size(it) <= MAX_FILE_BYTES)
        files = await tree.read_all(small)
        own = {
            path: content
            for path, content in files.items()
            if is_chosen(project, path)
            and not (is_test_code(path) or path.startswith(_NOT_THE_PRODUCT))
        }
        parsed = {path: await asyncio.to_thread(module_of, it) for path, it in own.items()}
        modules = {path: module for path, module in parsed.items() if module}
        self.left_out["files that are not Python 3"] += len(own) - len(modules)
        functions = await asyncio.to_thread(_functions_of, project, modules)
        if not functions:
            place = project.only[0] if len(project.only) == 1 and not project.text else project.name
            self.troubles.append(
                f"{place}: it has no such function"
                if project.only
                else f"{place}: it has no function"
            )
        if not (functions and any(map(is_test_file, files))):
            return [], functions
        texts = {path: plain(content) for path, content in files.items()}
        coverage = await self._coverage(project, [*modules])
        cutter = Cutter(project, texts, modules, coverage, self.max_tokens)
        cuts = await asyncio.to_thread(list, cutter.cuts())
        self.left_out += cutter.left_out
        return [await self._stored(project, cut) for cut in cuts], functions

    async def _coverage(self, project: Project, paths: list[str]) -> Coverage:
        environment = await self.errands.environment(project.python)
        fields = {
            "objective": f"Find what the stable tests of {project.name} cover",
            "task_type": "check",
            "snapshot": project.snapshot,
            "environment": environment,
            "named_files": paths,
            "gates": [Gate(name="unit", tool="coverage", args=TEST_OPTIONS)],
            "caps": TEST_CAPS,
        }
        key = (
            f"coverage {digest_of(project.snapshot, paths, environment.fingerprint, TEST_OPTIONS)}"
        )
        history = await self.errands.result(key, fields, has_succeeded)
        if not (has_succeeded(history) and (verdict := last_of(GateFinished, history))):
            raise Unavailable(
                f"cannot run the tests of {project.name}: {ending_in(history).reason}"
            )
        if not verdict.report:
            see = f"see `rung show {verdict.task_id[:8]} --full`"
            self.troubles.append(f"{project.name}: {verdict.summary[:200]}; {see}")
            return {}
        report = await self.errands.log.blobs.bytes_of(verdict.report)
        return msgspec.json.decode(report, type=Report).lines

    async def _stored(self, project: Project, cut: Cut) -> Unit:
        glue = {
            path: await self.errands.log.blobs.put(it.encode()) for path, it in cut.glue.items()
        }
        return Unit(
            unit_id=digest_of(project.snapshot, cut.interface, glue, cut.tests),
            project=project.name,
            name=cut.name,
            kind=cut.kind,
            interface=cut.interface,
            glue=glue,
            parts=cut.parts,
            snapshot=project.snapshot,
            tests=cut.tests,
            python=project.python,
        )


def _functions_of(project: Project, modules: dict[str, ast.Module]) -> list[Described]:
    return [
        msgspec.structs.replace(it, text=project.text or it.text)
        for path, module in modules.items()
        for it in described_in(module, project.name, path)
        if is_chosen(project, path, it.name) and count_tokens(it.code) <= MAX_FUNCTION_TOKENS
    ]
