"""What all events have in common, and the three kinds that the scheduler can tell apart."""

from typing import ClassVar, Literal

from msgspec import Struct, structs


class Blob(Struct, frozen=True, omit_defaults=True):
    """Bytes stored outside the log, under their hash. `of` is a conversation's shelf."""

    sha256: str
    size: int
    of: str = ""


# Short text stands in the event itself.
Text = str | Blob
# The new content of each changed file, by path.
Edits = dict[str, Blob]


class Event(Struct, frozen=True):
    TYPE: ClassVar[str]


class TaskEvent(Event, frozen=True):
    task_id: str


# A check, a call to a model that the host runs itself or to a server, a trainer's job, or a search
# with trained checkpoints.
Kind = Literal["gates", "local", "url", "training", "context"]
# How far a call got that gave no answer.
Spent = Literal["nothing", "request", "all"]
# The requests and tokens that a call is charged in the end. None is all that it reserved.
Cost = tuple[int, int | None]

COSTS: dict[Spent, Cost] = {"nothing": (0, 0), "request": (1, 0), "all": (1, None)}


class Need(Struct, frozen=True, omit_defaults=True):
    """What a host must have for a piece of work."""

    kind: Kind
    # The interpreter, the model's file or repository, or the server's address.
    place: str
    role: str = ""
    # The fingerprint of the interpreter's packages.
    packages: str = ""
    gpu: bool = False
    api_key_env: str = ""
    # The only machine from which the address leads to the right server.
    machine: str = ""
    # Local calls with the same one share a server.
    model: str = ""
    # The LoRA weights that a local model runs with.
    adapter: Blob | None = None
    # What a trainer's job reserves. With cards, the memory is that of each.
    gpus: int = 0
    memory_mb: int = 0

    def adapted(self, adapter: Blob) -> "Need":
        return structs.replace(self, adapter=adapter, model=f"{self.model}+{adapter.sha256[:12]}")

    @property
    def key(self) -> str:
        return repr(structs.astuple(self))

    @property
    def noun(self) -> str:
        return {"gates": "check", "training": "job", "context": "search"}.get(self.kind, "call")


class WorkRequest(TaskEvent, frozen=True):
    """In a batch, work of a lower `wave` promises more for its time, and goes first."""

    work_id: str
    need: Need
    rung: int
    wave: int = 0

    @property
    def tokens(self) -> int:
        """The most that the work can use."""
        return 0


class WorkResult(TaskEvent, frozen=True):
    """`lease` is the sequence of the assignment under which `host` did the work."""

    work_id: str
    lease: int = 0
    host: str = ""

    @property
    def cost(self) -> Cost:
        return COSTS["all"]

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
