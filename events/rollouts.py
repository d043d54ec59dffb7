"""Checkpoints on their way into use and out of it, and what they do for a task."""

from .base import Blob, Event, TaskEvent, WorkRequest, WorkResult
from .checkpoints import Checkpoint
from .planning import Span


class RolloutAdvanced(Event, frozen=True, kw_only=True):
    """This share of tasks now gets the checkpoint. A stage needs `least_sample` in each arm."""

    TYPE = "rung.rollout.advanced.v1"

    checkpoint: Checkpoint
    percent: int
    least_sample: int
    reason: str


class RolledBack(Event, frozen=True, kw_only=True):
    """Tasks get what they got before this checkpoint."""

    TYPE = "rung.rollout.reverted.v1"

    checkpoint: Checkpoint
    reason: str


class CheckpointChosen(TaskEvent, frozen=True, kw_only=True):
    """What the task has for one use, while the checkpoint `trial` stood at `percent`."""

    TYPE = "rung.checkpoint.chosen.v1"

    use: str
    checkpoint: Checkpoint | None
    trial: str
    percent: int


class ContextRequested(WorkRequest, frozen=True, kw_only=True):
    """The task's checkpoints are to search again. `search` holds the files and clues as JSON."""

    TYPE = "rung.context.requested.v1"

    step_id: str
    retriever: Checkpoint | None
    writer: Checkpoint | None
    search: Blob


class ContextRefined(WorkResult, frozen=True, kw_only=True):
    """The spans, best first, and some of them in a few words.

    A `problem` leaves the plain ones. `blamed` has the uses whose checkpoints may have caused it.
    """

    TYPE = "rung.context.refined.v1"

    code: list[Span] = []
    condensed: list[tuple[Span, str]] = []
    problem: str | None = None
    blamed: list[str] = []
    duration_s: float = 0
