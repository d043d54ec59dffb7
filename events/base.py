"""What all events have in common, and the three kinds that the scheduler can tell apart."""

from typing import ClassVar

from msgspec import Struct


class Blob(Struct, frozen=True):
    """Bytes stored outside the log, under their hash."""

    sha256: str
    size: int


# Short text stands in the event itself.
Text = str | Blob
# The new content of each changed file, by path.
Edits = dict[str, Blob]


class Event(Struct, frozen=True):
    TYPE: ClassVar[str]


class TaskEvent(Event, frozen=True):
    task_id: str


class WorkRequest(TaskEvent, frozen=True):
    """Asks for work. `pool` names the slots that it competes for."""

    work_id: str
    pool: str
    priority: str
    rung: int


class WorkResult(TaskEvent, frozen=True):
    work_id: str

    @property
    def part(self) -> str:
        """Work may report in parts. The first result for each part wins."""
        return ""

    @property
    def completes_work(self) -> bool:
        return True


class Withdrawal(TaskEvent, frozen=True):
    """Calls off work whose result is no longer wanted."""

    withdrawn: list[str]
