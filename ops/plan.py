"""What the supervisor runs and what it reports, as files in the home."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
import psutil
from msgspec import Struct

from ..consumers.inference.residency import Policy
from ..consumers.parts.files import write_private
from .access import DatabaseUrls, NatsUrls
from .home import Home


class Service(Struct, frozen=True):
    """A program that is ready once it prints `ready_line`.

    After a line that matches `stuck_line`, it is restarted as soon as the disk has room.
    """

    name: str
    command: list[str]
    ready_line: str
    stop_signal: str = "SIGTERM"
    orphan_signal: str = "SIGKILL"
    stuck_line: str | None = None


class Offer(Struct, frozen=True):
    """What a worker takes."""

    name: str | None = None
    slots: int | None = None
    only: Literal["checks", "calls"] | None = None
    roles: list[str] = []
    pythons: list[str] = []
    residency: Policy = Policy()


class Plan(Struct, frozen=True):
    nats: NatsUrls
    database: DatabaseUrls
    offer: Offer | None
    lease_s: float
    registry: str
    servers: list[Service]
    consumers: list[Service]


class Running(Struct, frozen=True):
    """`started_at` tells a process from a later one with the same pid."""

    name: str
    pid: int
    started_at: float
    restarts: int = 0

    def process(self) -> psutil.Process | None:
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            if _start_of(process) == self.started_at and process.status() != psutil.STATUS_ZOMBIE:
                return process
        return None

    @classmethod
    def of(cls, name: str, pid: int, restarts: int = 0) -> "Running":
        with suppress(psutil.Error):
            return cls(name, pid, _start_of(psutil.Process(pid)), restarts)
        return cls(name, pid, 0, restarts)


class State(Struct):
    """The supervisor comes first. The file is there from `up` to `down`, also after a crash."""

    processes: list[Running]
    ready: bool = False
    problem: str | None = None

    @property
    def is_supervised(self) -> bool:
        return bool(self.processes[0].process())


def _start_of(process: psutil.Process) -> float:
    """Counted from boot, so that setting the clock changes nothing."""
    ticks = Path(f"/proc/{process.pid}/stat")
    try:
        return float(ticks.read_bytes().rpartition(b")")[2].split()[19])
    except OSError:
        raise psutil.NoSuchProcess(process.pid) from None


def read_plan(home: Home) -> Plan:
    return msgspec.json.decode((home.run / "plan.json").read_bytes(), type=Plan)


def write_plan(home: Home, plan: Plan) -> None:
    write_private(home.run / "plan.json", msgspec.json.encode(plan))


def read_state(home: Home) -> State | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        return msgspec.json.decode((home.root / "run/state.json").read_bytes(), type=State)
    return None


def write_state(home: Home, state: State) -> None:
    write_private(home.run / "state.json", msgspec.json.encode(state))
