"""Datasets, runs of training, and what they prove. They share a subject with the rollouts."""

from typing import Literal

from msgspec import Struct

from .base import Blob, Event
from .checkpoints import Checkpoint, Regimen
from .pinned import Role

Goal = Literal["train", "evaluate", "drill", "watch"]
Occasion = Literal["request", "schedule", "new work", "canary set"]
Verdict = Literal["better", "worse", "not enough evidence"]


class DatasetBuilt(Event, frozen=True, kw_only=True):
    """Its id is a hash of its two parts. `left_out` counts by reason."""

    TYPE = "rung.dataset.built.v1"

    dataset_id: str
    training: Blob
    held_out: Blob
    sources: list[str]
    counts: dict[str, int]
    left_out: dict[str, int]


class Learner(Struct, frozen=True, kw_only=True):
    """A hub model to train, and what its jobs need of a host."""

    use: str
    base: str
    regimen: Regimen
    memory_mb: int
    gpus: int = 0


class Syllabus(Struct, frozen=True, kw_only=True):
    """What a run pins of the registry."""

    retriever: Learner
    writer: Learner
    # The adapter for the role `coder_role`, if its model can be trained.
    coder: Learner | None
    coder_role: str
    roles: dict[str, Role]
    orchestra: list[str]
    feedback_units: int
    samples: int
    evaluation_units: int
    least_sample: int

    @property
    def players(self) -> dict[str, Role]:
        return {name: self.roles[name] for name in self.orchestra}


class RunEvent(Event, frozen=True):
    run_id: str


class TrainingStarted(RunEvent, frozen=True, kw_only=True):
    """A run begins. It goes on from `parents`, or judges them if it trains nothing."""

    TYPE = "rung.training.started.v1"

    goal: Goal
    occasion: Occasion = "request"
    client: str
    dataset_id: str
    phases: list[int] = []
    parents: list[Checkpoint] = []
    syllabus: Syllabus
    # Whether a checkpoint that wins gets a canary, and later runs follow by themselves.
    rolls_out: bool = False


class WorkGathered(RunEvent, frozen=True, kw_only=True):
    """The verified or accepted tasks that phase 4 learns from: since its last time, and before."""

    TYPE = "rung.work.gathered.v1"

    new: list[str]
    older: list[str]


class PhaseFinished(RunEvent, frozen=True, kw_only=True):
    """`notes` say what it could not train, and why."""

    TYPE = "rung.phase.finished.v1"

    phase: int
    checkpoints: list[Checkpoint]
    figures: dict[str, float] = {}
    notes: list[str] = []


class Comparison(Struct, frozen=True, kw_only=True):
    """A paired t-test of a checkpoint against a rival. `low` to `high` is the 95% interval.

    The verdict rests on those that are `deciding`. None is what the pairs do not tell.
    """

    metric: Literal["pass rate", "recall at 5", "loss"]
    rival: str
    deciding: bool
    pairs: int
    value: float | None
    rival_value: float | None
    tokens: float | None = None
    rival_tokens: float | None = None
    t: float | None = None
    p: float | None = None
    effect: float | None = None
    low: float | None = None
    high: float | None = None
    power: float | None = None


class EvaluationFinished(RunEvent, frozen=True, kw_only=True):
    """A checkpoint was compared with its rivals on held-out data."""

    TYPE = "rung.evaluation.finished.v1"

    checkpoint: Checkpoint
    dataset_id: str
    comparisons: list[Comparison]
    verdict: Verdict
    reason: str


class CanarySetScored(RunEvent, frozen=True, kw_only=True):
    """The pass rate of each of a few fixed units, and whether they do worse than after training."""

    TYPE = "rung.canary_set.scored.v1"

    checkpoint_id: str
    rates: dict[str, float]
    has_dropped: bool


class TrainingEnded(RunEvent, frozen=True, kw_only=True):
    """A run's last event."""

    TYPE = "rung.training.ended.v1"

    outcome: Literal["done", "failed", "cancelled", "environment"]
    reason: str
