"""Decide a task again over its recorded replies and verdicts, and compare event by event."""

from dataclasses import dataclass

from ...events.base import Blob, Event
from ...events.blobs import Blobs, Forgotten
from ...events.calls import StepDispatched
from ...events.checkpoints import JobRequested
from ...events.envelope import Record
from ...events.gates import GatesRequested
from ...events.log import Log, task_subject
from ...events.pinned import RULES
from ...events.planning import ContextFound, PlanAbandoned, PlanAccepted
from ...events.rollouts import ContextRequested
from ...events.task import CandidateMade, ReplyRefused, RungSkipped, StepFinished, TaskEnded
from . import decide as rules
from .enact import enact
from .state import Task, evolve

Decided = (
    ContextFound
    | ContextRequested
    | JobRequested
    | PlanAccepted
    | PlanAbandoned
    | StepDispatched
    | RungSkipped
    | CandidateMade
    | ReplyRefused
    | GatesRequested
    | StepFinished
    | TaskEnded
)


@dataclass(frozen=True)
class Difference:
    recorded: Record
    replayed: Event | None


@dataclass(frozen=True)
class Replay:
    """`patch` is the replayed one. After a difference, it is the recorded one."""

    decisions: int
    # Decisions that rest on a forgotten conversation, and are taken as recorded.
    forgotten: int
    difference: Difference | None
    patch: bytes | None
    ended: bool
    other_rules: int | None


class _Unstored(Blobs):
    """Works out addresses and stores nothing. What matches the log is stored already."""

    async def put(self, data: bytes) -> Blob:
        return self.address(data)


async def replay(log: Log, task_id: str) -> Replay:
    blobs = _Unstored(log.connection)
    task: Task | None = None
    difference: Difference | None = None
    decisions = unchecked = 0
    for record in await log.read(task_subject(task_id)):
        event = record.event
        if task and isinstance(event, Decided) and not difference:
            try:
                replayed = await _next_event(task, blobs)
            except Forgotten:
                replayed, unchecked = event, unchecked + 1
            if replayed and replayed == event:
                event = replayed
                decisions += 1
            else:
                difference = Difference(record, replayed)
        task = evolve(task, event)
    assert task
    patch = task.ending and task.ending.patch
    return Replay(
        decisions=decisions - unchecked,
        forgotten=unchecked,
        difference=difference,
        patch=await blobs.bytes_of(patch) if patch else None,
        ended=bool(task.ending),
        other_rules=None if task.spec.rules == RULES else task.spec.rules,
    )


async def _next_event(task: Task, blobs: Blobs) -> Event | None:
    """None also if the history makes no sense under these rules, as an imported one may not."""
    try:
        decision = rules.decide(task)
        return decision and await enact(task, decision, blobs)
    except (LookupError, ValueError, ArithmeticError, AssertionError, TypeError):
        return None
