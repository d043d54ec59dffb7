"""Local models on their hosts."""

from typing import Literal

from msgspec import Struct

from .base import Event, TaskEvent

Speculation = Literal["none", "lookup", "draft"]
Departure = Literal["idle", "room", "training", "pressure", "recycled", "failed", "stopped"]


class ModelLoaded(TaskEvent, frozen=True, kw_only=True):
    """A host started a local model for one of this task's calls.

    `key` is the `model` of the needs that it meets. `notes` say what goes unused, and why.
    """

    TYPE = "rung.model.loaded.v1"

    role: str
    model: str
    key: str
    file: str
    sha256: str
    host: str
    worker: str
    server: str
    flags: list[str]
    context_length: int
    threads: int
    slots: int
    ram_mb: int
    vram_mb: int
    notes: list[str] = []
    duration_s: float


class ModelUnloaded(Event, frozen=True, kw_only=True):
    """A host ended a model's server. A worker that is killed cannot say so."""

    TYPE = "rung.model.unloaded.v1"

    model: str
    file: str
    sha256: str
    host: str
    worker: str
    flags: list[str]
    cause: Departure
    calls: int
    resident_s: float
    duration_s: float


class Tuning(Struct, frozen=True):
    slots: int
    threads: int
    speculation: Speculation


class Trial(Struct, frozen=True):
    """One with `all_experts` only shows what the registry's expert reduction brings."""

    tuning: Tuning
    tokens_per_s: float
    all_experts: bool = False


class ModelTuned(Event, frozen=True, kw_only=True):
    """A file was measured on a machine, whose workers from now on load it as `best` says."""

    TYPE = "rung.model.tuned.v1"

    model: str
    sha256: str
    machine: str
    trials: list[Trial]
    best: Tuning
