"""Checkpoints of trained models, and their evaluations."""

from .base import Blob, Event


class CheckpointSaved(Event, frozen=True, kw_only=True):
    """A trainer stored weights."""

    TYPE = "rung.checkpoint.saved.v1"

    checkpoint_id: str
    phase: int
    weights: Blob


class EvaluationFinished(Event, frozen=True, kw_only=True):
    """A checkpoint was scored."""

    TYPE = "rung.evaluation.finished.v1"

    checkpoint_id: str
    metric: str
    value: float
