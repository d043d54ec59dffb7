"""Calls to models."""

from typing import Literal

from msgspec import Struct

from .base import COSTS, Blob, Cost, Spent, TaskEvent, Text, WorkRequest, WorkResult
from .pinned import Attachment

Cause = Literal["model", "environment", "input"]


class Message(Struct, frozen=True):
    role: Literal["system", "user", "assistant"]
    content: str
    images: list[Attachment] = []


class Delta(Struct, frozen=True, omit_defaults=True):
    """A message, in pieces: new text, or the start and end of lines in the task's last prompt."""

    role: Literal["system", "user", "assistant"]
    pieces: list[str | tuple[int, int]]
    images: list[Attachment] = []


class StepDispatched(WorkRequest, frozen=True, kw_only=True):
    """An attempt begins. A long `prompt` is a blob that holds the same as JSON."""

    TYPE = "rung.step.dispatched.v1"

    step_id: str
    attempt: int
    role: str
    repairs: int | None
    prompt: list[Delta] | Blob
    prompt_tokens: int
    dropped: list[str]
    # The JSON Schema that the reply is constrained to.
    schema: Blob | None = None
    max_tokens: int
    temperature: float
    seed: int
    timeout_s: int | None

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.max_tokens


class ModelLoaded(TaskEvent, frozen=True, kw_only=True):
    """A host started a local model for one of this task's calls."""

    TYPE = "rung.model.loaded.v1"

    role: str
    model: str
    file: str
    host: str
    context_length: int
    threads: int
    duration_s: float


class LlmResponded(WorkResult, frozen=True, kw_only=True):
    """A model answered. `estimated` marks token counts that its server did not report."""

    TYPE = "rung.llm.responded.v1"

    text: Text
    finish_reason: str
    input_tokens: int
    output_tokens: int
    estimated: bool = False
    duration_s: float

    @property
    def cost(self) -> Cost:
        return 1, self.input_tokens + self.output_tokens


class LlmFailed(WorkResult, frozen=True, kw_only=True):
    """A call gave no answer. A time-out is the model's failure, too long a prompt the input's."""

    TYPE = "rung.llm.failed.v1"

    cause: Cause
    reason: str
    spent: Spent = "all"
    duration_s: float

    @property
    def cost(self) -> Cost:
        return COSTS[self.spent]
