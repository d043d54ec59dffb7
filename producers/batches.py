"""Make batches: from a file, from what fails in a project, or from an earlier batch's failures."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import msgspec

from ..consumers.dispatcher.state import Task as TaskState
from ..consumers.parts.setups import Checkout, content_key
from ..events.base import Text
from ..events.blobs import Blobs
from ..events.task import REBUILD, RETRY_KEY
from ..schemas.documents import Task, letter_of, parse_task
from ..schemas.errors import BadInput
from ..schemas.letters import MAX_BATCH_TASKS
from ..schemas.reading import parse_json, read_lines
from .messenger import Letter
from .submission import Desk, anchored

MAX_FINDINGS_QUOTED = 10


@dataclass
class Draft:
    """Tasks by their line numbers, and what is wrong with the other lines."""

    tasks: dict[int, Task] = field(default_factory=dict)
    problems: dict[int, str] = field(default_factory=dict)
    extras: dict[int, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path, defaults: dict[str, Any], extra: str | None = None) -> Self:
        """`extra` is a field that a line may have besides its task."""
        draft, lines = cls(), read_lines(path)
        if not 0 < len(lines) <= MAX_BATCH_TASKS:
            raise BadInput(f"{path}: a batch has 1 to {MAX_BATCH_TASKS:,} tasks, one a line")
        if lines[0][1].lstrip().startswith(b"["):
            raise BadInput(f"{path}: this is a JSON list", fix="put one task on each line")
        for number, line in lines:
            try:
                fields = anchored(parse_json(line, ""), path)
                if extra in fields:
                    draft.extras[number] = fields.pop(extra)
                usable = {
                    k: v for k, v in defaults.items() if k != "repo" or "sources" not in fields
                }
                draft.tasks[number] = parse_task(usable | fields, "")
            except BadInput as error:
                draft.problems[number] = str(error).removeprefix(": ")
        return draft

    @classmethod
    def of(cls, tasks: list[dict[str, Any]], defaults: dict[str, Any]) -> Self:
        return cls(
            {number: parse_task(defaults | fields, "") for number, fields in enumerate(tasks, 1)}
        )

    async def letters(self, desk: Desk) -> list[tuple[int, Letter]]:
        """Those of the good lines, each with a key."""
        lines: list[tuple[int, Letter]] = []
        for number, task in self.tasks.items():
            try:
                letter, checkout = letter_of(task), await desk.checkout(task)
            except BadInput as error:
                self.problems[number] = str(error)
            else:
                key = task.key or content_key(letter, checkout)
                lines.append(
                    (number, letter | {"key": key, "checkout": msgspec.to_builtins(checkout)})
                )
        return lines


async def tasks_for_failing_tests(survey: TaskState, blobs: Blobs) -> list[dict[str, Any]]:
    """One for each failing test function, with all of its parameters."""
    suites = [gate.name for gate in survey.spec.gates if gate.tool in ("pytest", "junit")]
    failing = [id for name in suites for id in await findings_of(survey, name, blobs)]
    return [
        {
            "objective": f"Fix the code so that {test.rpartition('::')[2]} passes.",
            "tests": [test],
            "plan_first": False,
        }
        for test in dict.fromkeys(id.partition("[")[0] for id in failing)
    ]


async def tasks_for_lint(survey: TaskState, blobs: Blobs) -> list[dict[str, Any]]:
    """One for each rule in each file. Naming the rule is what makes its gate insist."""
    from ..consumers.gates.findings import rule_of

    by_place: dict[tuple[str, str], list[str]] = defaultdict(list)
    for finding in (await blobs.text_of(_baseline_of(survey, "lint", "output"))).splitlines():
        if rule := rule_of(finding):
            by_place[finding.partition(":")[0], rule].append(finding)
    return [
        {
            "objective": "\n".join(
                [f"Fix {rule} in {path}, and change nothing else:", *found[:MAX_FINDINGS_QUOTED]]
            ),
            "files": [path],
            "gates": [gate.name for gate in survey.spec.gates],
        }
        for (path, rule), found in by_place.items()
    ]


async def retry_letter(task: TaskState, desk: Desk, blobs: Blobs) -> Letter:
    """The same task on today's files, interpreter and registry."""
    spec = task.spec
    if spec.relay:
        raise BadInput(f"{spec.task_id} was a chat request, which only its client can send again")
    if spec.job or spec.task_type == REBUILD:
        raise BadInput(
            f"{spec.task_id} was part of training", fix="repeat the command that made it"
        )
    if not spec.request:
        raise BadInput(f"{spec.task_id} comes from another home", fix="use `rung fork`")
    fields = msgspec.json.decode(await blobs.bytes_of(spec.request))
    earlier = msgspec.convert(fields.pop("checkout"), Checkout)
    fields |= {"key": RETRY_KEY + spec.task_id, "python": spec.environment.python}
    again = parse_task(fields | ({"repo": spec.repo} if spec.repo else {"sources": {}}), "")
    now = await desk.checkout(again)
    snapshot = now.snapshot if spec.repo else earlier.snapshot
    checkout = msgspec.structs.replace(
        earlier, snapshot=snapshot, setup=now.setup, batch_id=spec.batch_id
    )
    return letter_of(again) | {"priority": spec.priority, "checkout": msgspec.to_builtins(checkout)}


async def findings_of(survey: TaskState, gate: str, blobs: Blobs) -> list[str]:
    report = await blobs.bytes_of(_baseline_of(survey, gate, "report"))
    return msgspec.json.decode(report)["findings"] if report else []


def _baseline_of(survey: TaskState, gate: str, part: str) -> Text:
    verdicts = survey.baseline.verdicts if survey.baseline else []
    return next((getattr(verdict, part) for verdict in verdicts if verdict.gate == gate), "")
