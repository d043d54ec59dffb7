"""What the scheduler says."""

from msgspec import Struct

from .base import Event


class Assignment(Struct, frozen=True):
    work_id: str
    task_id: str
    worker: str


class WorkAssigned(Event, frozen=True):
    """Workers got work. Each holds its lease for as long as its heartbeats arrive."""

    TYPE = "rung.work.assigned.v1"

    assignments: list[Assignment]


class LeasesExpired(Event, frozen=True):
    """Workers fell silent or were restarted, so their work waits again."""

    TYPE = "rung.leases.expired.v1"

    work_ids: list[str]
