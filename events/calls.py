"""Calls to models."""

from typing import Literal

from msgspec import Struct

from .base import Blob, TaskEvent, Text, WorkRequest, WorkResult
from .pinned import Attachment

Cause = Literal["model", "environment", "input"]


class Message(Struct, frozen=True):
    role: Literal["system", "user", "assistant"]
    content: str
    images: list[Attachment] = []


class StepDispatched(WorkRequest, frozen=True, kw_only=True):
    """An attempt begins. `prompt` holds its messages as JSON, which fresh samples share."""

    TYPE = "rung.step.dispatched.v1"

    step_id: str
    attempt: int
    role: str
    repairs: int | None
    prompt: Blob
    prompt_tokens: int
    dropped: list[str]
    # The JSON Schema that the reply is constrained to.
    schema: Blob | None = None
    max_tokens: int
    temperature: float
    seed: int
    timeout_s: int | None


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
    host: str
    duration_s: float


class LlmFailed(WorkResult, frozen=True, kw_only=True):
    """A call gave no answer. A time-out is the model's failure, too long a prompt the input's."""

    TYPE = "rung.llm.failed.v1"

    cause: Cause
    reason: str
    host: str
    duration_s: float
