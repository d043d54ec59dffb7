"""Machines that take work."""

from msgspec import Struct

from .base import Event, Kind


class Gpu(Struct, frozen=True):
    name: str
    memory_mb: int


class HostJoined(Event, frozen=True, kw_only=True):
    """A worker started. `worker` is new each time, and `seat` is the same after a restart."""

    TYPE = "rung.host.joined.v1"

    worker: str
    seat: str
    name: str
    cpus: int = 1
    memory_mb: int = 0
    gpus: list[Gpu] = []
    # Those that it has downloaded.
    models: list[str] = []
    slots: dict[Kind, int]


class HostLeft(Event, frozen=True):
    """A worker was stopped, and gives its work back."""

    TYPE = "rung.host.left.v1"

    worker: str


class HostDrained(Event, frozen=True):
    """The workers of this name finish what they have and get no more, or get work again."""

    TYPE = "rung.host.drained.v1"

    name: str
    drained: bool
