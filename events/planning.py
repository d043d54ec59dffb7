"""What a task finds out on its way: where to look, and which steps to take."""

from msgspec import Struct

from .base import TaskEvent, Withdrawal
from .pinned import Limit, Step


class Span(Struct, frozen=True):
    """Lines `first` to `last` of a file, counted from 1. `name` is a function's, with its class."""

    path: str
    first: int
    last: int
    name: str = ""


class ContextFound(TaskEvent, frozen=True, kw_only=True):
    """The code that a step most likely has to change, best first, and the tests that show why."""

    TYPE = "rung.context.found.v1"

    step_id: str
    code: list[Span]
    tests: list[Span]


class PlanAccepted(Withdrawal, frozen=True, kw_only=True):
    """An attempt gave a valid plan, whose steps are now the task's."""

    TYPE = "rung.plan.accepted.v1"

    step_id: str
    attempt: int
    steps: list[Step]
    repair: Step | None
    limits: list[Limit]


class PlanAbandoned(Withdrawal, frozen=True, kw_only=True):
    """A step's ladder ran out. The plan's edits are dropped, and the architect is asked."""

    TYPE = "rung.plan.abandoned.v1"

    reason: str
