"""What a gate's tool gets to work with, and what it hands back."""

import shlex
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from msgspec import Struct

from ...events.base import Edits
from ...events.gates import Purpose
from ...events.task import TaskSubmitted
from ..parts.sandbox.run import Ran, run
from ..parts.sandbox.view import View
from ..parts.snapshots.store import Tree

GUEST = "/rung/guest"

Programs = Callable[[str], Awaitable[Path]]


class Report(Struct):
    """What a gate saw in the baseline."""

    findings: list[str] = []
    passed: list[str] = []
    slowest_s: float = 0


@dataclass(frozen=True)
class Verdict:
    status: Literal["passed", "failed", "error"]
    summary: str
    output: bytes = b""
    report: Report | None = None
    fixed: list[str] = field(default_factory=list)
    repairs: Edits = field(default_factory=dict)


@dataclass(frozen=True)
class Bench:
    task: TaskSubmitted
    purpose: Purpose
    tree: Tree
    baseline: Report
    programs: Programs

    @property
    def is_baseline(self) -> bool:
        return self.purpose == "baseline"

    @property
    def root(self) -> str:
        return self.task.repo or "/project"

    @property
    def python(self) -> str:
        return self.task.environment.python

    @property
    def writable(self) -> list[str]:
        return sorted({path for step in self.task.steps for path in step.writes})

    def in_question(self, *suffixes: str) -> list[str]:
        """The files that the edits change. For the baseline, those that they may change."""
        paths = self.writable if self.is_baseline else sorted(self.tree.edits)
        return [f"./{path}" for path in paths if path in self.tree and path.endswith(suffixes)]

    async def run(
        self,
        *commands: Sequence[str],
        tools: dict[str, Path] | None = None,
        variables: dict[str, str] | None = None,
        collect: Sequence[str] = (),
    ) -> Ran:
        """Run commands in one fresh sandbox, until one fails."""
        mounts = {GUEST: Path(__file__).parent / "guest"} | (tools or {})
        view = View(self.root, self.task.environment, self.task.caps, mounts, variables or {})
        packs = [*await self.tree.packs(), await self.tree.edits_pack()]
        script = " && ".join(map(shlex.join, commands))
        return await run(await self.programs("bwrap"), view, packs, script, collect)

    def broke(self, summary: str, output: bytes) -> Verdict:
        """A tool gave no verdict. If it gave one for the baseline, the edits are to blame."""
        return Verdict("error" if self.is_baseline else "failed", summary, output)
