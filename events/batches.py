"""Batches of tasks, and what people think of patches."""

from typing import Literal

from .base import Event, TaskEvent


class BatchSubmitted(Event, frozen=True, kw_only=True):
    """Every task of a batch is in the log. One whose key was known may be older than the batch."""

    TYPE = "rung.batch.submitted.v1"

    batch_id: str
    task_ids: list[str]


class ReviewGiven(TaskEvent, frozen=True, kw_only=True):
    """A person accepted or rejected a patch. The last verdict stands."""

    TYPE = "rung.review.given.v1"

    verdict: Literal["accepted", "rejected"]
    note: str | None = None
