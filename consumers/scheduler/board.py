"""All that the scheduler knows from the log: open work, hosts, limits and their use."""

import heapq
from collections.abc import Generator
from contextlib import closing

from msgspec import Struct, field

from ...events.base import Need
from ...events.hosts import HostJoined
from ...events.scheduling import (
    Quota,
    RoleLimits,
)
from .breaker import Breaker
from .ledger import Ledger

# The wave, the sequences of the task and of the request, and the id: cheap and old go first.
Place = tuple[int, int, int, str]


class Share(Struct, frozen=True, array_like=True, gc=False):
    """Whose work it is. Shares take turns."""

    client: str
    batch_id: str
    interactive: bool

    @property
    def key(self) -> str:
        return f"{self.client} {self.batch_id} {self.interactive}"


class Owner(Struct, array_like=True, gc=False):
    """A task that has not ended. It may also be part of later batches than its own."""

    seq: int
    share: Share
    batch_ids: tuple[str, ...] = ()
    # The key of the need of its last call.
    calling: str = ""


class Work(Struct, array_like=True, gc=False):
    task_id: str
    # The keys of its queue and its lane.
    need: str
    share: str
    tokens: int
    place: Place
    since: float
    # When each of its leases began, by their sequence.
    leased_at: dict[int, float] = {}
    # How often it was lost with a worker, and failed on a server that was well until then.
    losses: int = 0
    failures: int = 0

    @property
    def wave(self) -> int:
        return self.place[0]


class Lease(Struct, array_like=True, gc=False):
    worker: str
    seq: int
    is_yielding: bool = False


class Lane(Struct):
    """One share's work for one need. `served_at` is when some of it last began or ended."""

    share: Share
    served_at: float
    # Work that no longer waits is dropped when it comes to the top.
    heap: list[Place] = []
    open: int = 0


class Queue(Struct):
    """All work for one need. `served_at` is that of its last lane that is not interactive."""

    need: Need
    served_at: float
    lanes: dict[str, Lane] = {}


class Batch(Struct, omit_defaults=True):
    # The sequence of the last event on its subject.
    seq: int = 0
    size: int = 0
    open: int = 0
    paused: bool = False
    deadline: float | None = None
    max_tokens: int | None = None
    tokens: int = 0
    # What its calls have needed, by their keys.
    needs: dict[str, Need] = {}
    # The tasks that have asked for nothing since their work last moved: its wave, and the time.
    moving: dict[str, tuple[int, float]] = {}

    def can_spend(self, tokens: int) -> bool:
        return not self.max_tokens or self.tokens + tokens <= self.max_tokens


class Host(Struct):
    joined: HostJoined
    left_at: float | None = None
    # The local model that has its cores, since when, and the key of its last call's need.
    model: str = ""
    turn_at: float = 0
    need: str = ""
    # When it last served anyone, and someone who waits.
    served_at: float = 0
    interactive_at: float = 0
    # Those of each model that it has loaded.
    slots: dict[str, int] = {}
    # What its last load took, and whether a model has had to make room for another.
    load_s: float = 0
    is_tight: bool = False


class Board(Struct):
    tasks: dict[str, Owner] = {}
    work: dict[str, Work] = {}
    queues: dict[str, Queue] = {}
    leases: dict[str, Lease] = {}
    batches: dict[str, Batch] = {}
    # The batches whose tasks have all ended, until the log says so.
    finished: set[str] = set()

    # By seat.
    hosts: dict[str, Host] = {}
    drained: set[str] = set()
    # By the key of the need, and the seat from which its server fails.
    breakers: dict[str, dict[str, Breaker]] = {}
    # Until when each address has asked not to be called.
    throttled: dict[str, float] = {}

    roles: dict[str, RoleLimits] = {}
    clients: dict[str, list[Quota]] = {}
    ledger: Ledger = field(default_factory=Ledger)
    # The sequence of the last event on the scheduler's subject.
    spoke_at: int = 0

    def lane_of(self, work: Work) -> Lane:
        return self.queues[work.need].lanes[work.share]

    def first_waiting(self, lane: Lane) -> str | None:
        with closing(self.waiting(lane)) as waiting:
            return next(waiting, None)

    def waiting(self, lane: Lane) -> Generator[str]:
        """Look without taking: work stops waiting only once its assignment is in the log."""
        seen: set[Place] = set()
        try:
            while lane.heap:
                *_, work_id = place = heapq.heappop(lane.heap)
                work = self.work.get(work_id)
                is_here = work and work.place == place and self.lane_of(work) is lane
                if is_here and work_id not in self.leases and place not in seen:
                    seen.add(place)
                    yield work_id
        finally:
            for place in seen:
                heapq.heappush(lane.heap, place)

    def quotas(self, account: str) -> list[Quota]:
        kind, _, name = account.partition(" ")
        if kind == "role":
            return self.roles.get(name, RoleLimits()).quotas
        return self.clients.get(name, [])


def seat_of(worker: str) -> str:
    return worker.rpartition("/")[0]
