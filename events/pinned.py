"""What `task.submitted` pins, so that a task's decisions depend on its own events alone."""

from typing import Literal

from msgspec import Struct

from .base import Blob, Need

# Raise this when the same history would lead to other decisions, prompts or edits.
RULES = 1

# `baseline` records what fails before any change. `step` asks that nothing got worse. `final`
# also asks that the task's named tests pass. `draft` asks that newly written tests fail.
Purpose = Literal["baseline", "step", "final", "draft"]
EditFormat = Literal["whole", "function", "replace"]


class Model(Struct, frozen=True, kw_only=True):
    name: str
    context_length: int
    url: str | None = None
    api_key_env: str | None = None
    path: str | None = None
    repo: str | None = None
    filename: str | None = None
    quant: str | None = None
    mmproj_path: str | None = None
    threads: int | None = None


class Role(Struct, frozen=True, kw_only=True):
    """`spare_tokens` is the room that a reply gets beyond the code that it must repeat."""

    model: Model
    need: Need
    temperature: float
    spare_tokens: int
    max_tokens: int | None = None
    edit_format: EditFormat | None = None


class Rung(Struct, frozen=True, kw_only=True):
    role: str
    attempts: int
    samples: int
    retry: Literal["sample", "repair", "alternate"]


class Attachment(Struct, frozen=True):
    """A text or an image that comes with a task."""

    name: str
    media_type: str
    content: Blob


class Step(Struct, frozen=True, kw_only=True):
    id: str
    action: str
    ladder: list[Rung]
    gives: Literal["files", "note", "plan", "architecture"] = "files"
    # The steps that it waits for directly.
    after: list[str] = []
    # Paths, and the ids of steps if it is to see only their notes.
    reads: list[str] = []
    # If it gives files and names none, it may write any that is not protected.
    writes: list[str] = []
    attachments: list[Attachment] = []
    # Whether it first looks for the code that matters, or gets an outline of the whole project.
    searches: bool = False
    surveys: bool = False
    check: Purpose | None = None
    timeout_s: int | None = None
    max_tokens: int | None = None


class Limit(Struct, frozen=True):
    """At most this many of these steps run at once."""

    steps: list[str]
    at_once: int


class Budget(Struct, frozen=True):
    calls: int | None = None
    tokens: int | None = None


class Gate(Struct, frozen=True, kw_only=True):
    """`tool` says what judges, such as `ruff` for the gate `lint`. `tests` are its named ones."""

    name: str
    tool: str
    command: str | None = None
    args: list[str] = []
    paths: list[str] = []
    report: str | None = None
    tests: list[str] = []
    network: bool = False
    gpu: bool = False
    timeout_s: int | None = None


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
