"""What the scheduler says, and the limits that it keeps."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from .base import COSTS, Cost, Event, Spent, WorkResult

Period = Literal["minute", "hour", "day"]
Refusal = Literal["model", "host", "quota", "quarantine", "deadline", "budget"]


class Quota(Struct, frozen=True, omit_defaults=True):
    per: Period
    requests: int | None = None
    tokens: int | None = None


class RoleLimits(Struct, frozen=True):
    slots: int = 1
    quotas: list[Quota] = []
    give_up_after_s: float | None = None


class LimitsSet(Event, frozen=True, kw_only=True):
    """A registry came with other limits. Roles and clients that it does not name keep theirs."""

    TYPE = "rung.limits.set.v1"

    roles: dict[str, RoleLimits] = {}
    clients: dict[str, list[Quota]] = {}


class Assignment(Struct, frozen=True, omit_defaults=True):
    """A call reserves one request and `tokens` from the quotas of its role and its client."""

    work_id: str
    task_id: str
    worker: str
    role: str = ""
    client: str = ""
    tokens: int = 0


class WorkAssigned(Event, frozen=True):
    """Workers got work. This event's sequence names their leases, which heartbeats keep.

    `at` decides the windows that the reservations count in.
    """

    TYPE = "rung.work.assigned.v1"

    at: datetime
    assignments: list[Assignment]


class LeasesExpired(Event, frozen=True):
    """Workers fell silent or were restarted, so their work waits again."""

    TYPE = "rung.leases.expired.v1"

    work_ids: list[str]


class YieldRequested(Event, frozen=True):
    """Calls wait for the hosts of these jobs, which are to save their state and stop."""

    TYPE = "rung.yield.requested.v1"

    work_ids: list[str]


class Interruption(WorkResult, frozen=True):
    """It ends a lease, and the work waits again."""

    @property
    def part(self) -> str:
        return f"lease {self.lease}"

    @property
    def completes_work(self) -> bool:
        return False


class WorkYielded(Interruption, frozen=True):
    """A job gave up its host, and will go on from its last checkpoint."""

    TYPE = "rung.work.yielded.v1"


class WorkDeferred(Interruption, frozen=True, kw_only=True):
    """A server failed in a way that may pass, so the work waits again and uses no attempt."""

    TYPE = "rung.work.deferred.v1"

    reason: str
    spent: Spent = "all"
    # Whether the server asked for fewer calls, and for how long if it said.
    throttled: bool = False
    retry_after_s: float | None = None

    @property
    def cost(self) -> Cost:
        return COSTS[self.spent]


class WorkRefused(WorkResult, frozen=True, kw_only=True):
    """The scheduler gave up on work."""

    TYPE = "rung.work.refused.v1"

    cause: Refusal
    reason: str
