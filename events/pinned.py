"""What `task.submitted` pins, so that a task's decisions depend on its own events alone."""

from typing import Literal

from msgspec import Struct

# Raise this when the same history would lead to other decisions, prompts or edits.
RULES = 1

GATES_POOL = "gates"
LOCAL_POOL = "local"


class Model(Struct, frozen=True, kw_only=True):
    name: str
    context_length: int
    url: str | None = None
    api_key_env: str | None = None
    path: str | None = None
    repo: str | None = None
    filename: str | None = None
    quant: str | None = None
    threads: int | None = None


class Role(Struct, frozen=True, kw_only=True):
    """`spare_tokens` is the room that a reply gets beyond the code that it must repeat."""

    model: Model
    pool: str
    temperature: float
    spare_tokens: int
    max_tokens: int | None = None


class Rung(Struct, frozen=True, kw_only=True):
    role: str
    attempts: int
    samples: int
    retry: Literal["sample", "repair", "alternate"]


class Step(Struct, frozen=True, kw_only=True):
    """`after` holds the steps that it waits for directly; `writes` is empty if it gives a note."""

    id: str
    action: str
    ladder: list[Rung]
    after: list[str] = []
    reads: list[str] = []
    writes: list[str] = []
    gated: bool = False
    timeout_s: int | None = None


class Limit(Struct, frozen=True):
    """At most this many of these steps run at once."""

    steps: list[str]
    at_once: int


class Budget(Struct, frozen=True):
    calls: int | None = None
    tokens: int | None = None


class Gate(Struct, frozen=True, kw_only=True):
    """`tool` says which program judges, such as `ruff` for the gate `lint`."""

    name: str
    tool: str


class Caps(Struct, frozen=True, kw_only=True):
    """What one command may use in the sandbox."""

    timeout_s: int = 900
    test_timeout_s: int = 120
    memory_mb: int = 4096
    disk_mb: int = 2048
    output_mb: int = 64
    processes: int = 256


class Environment(Struct, frozen=True, kw_only=True):
    """A Python interpreter and its packages, as the sandbox mounts them."""

    python: str
    mounts: list[str]
    site_packages: list[str]
    user_base: str | None
    fingerprint: str
