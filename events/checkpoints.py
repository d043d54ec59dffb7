"""Work for the trainer, and the weights that it leaves. Each job is a task of its own."""

from typing import Literal

from msgspec import Struct

from .base import Blob, Need, TaskEvent, WorkRequest, WorkResult

# A checkpoint's `use` is one of these, or the identity of the ladder's model that it adapts.
RETRIEVER = "retriever"
WRITER = "writer"
CONTEXT_USES = (RETRIEVER, WRITER)
# LoRA's alpha. The weights do not record it, so it must stay as it is.
ALPHA_PER_RANK = 2


def name_of(use: str) -> str:
    return use if use in CONTEXT_USES else f"adapter for {use}"


class Checkpoint(Struct, frozen=True):
    """LoRA weights as safetensors, for the hub's model `base`."""

    checkpoint_id: str
    use: str
    base: str
    weights: Blob


class Regimen(Struct, frozen=True, kw_only=True):
    """A step takes `batch` examples, `accumulate` times over on each card."""

    steps: int
    batch: int
    accumulate: int = 1
    learning_rate: float
    rank: int = 8
    max_tokens: int = 512
    clip: float = 1
    gradient_checkpointing: bool = False
    save_every_s: float = 120
    seed: int = 0


class TrainerJob(Struct, frozen=True, kw_only=True):
    """What to do with the examples in `data`, from the weights of `start` or else from none.

    `fit` trains on them, `reinforce` does so by their rewards, `write` describes their code
    `samples` times, and `score` gives each one's loss or rank. `damage` spoils a copy of `start`.
    """

    action: Literal["fit", "reinforce", "write", "score", "damage"]
    use: str
    base: str
    start: Checkpoint | None = None
    data: Blob
    regimen: Regimen
    samples: int = 1
    memory_mb: int
    gpus: int = 0
    # For the lineage of what it saves.
    phase: int = 0
    run_id: str = ""
    dataset_id: str = ""

    @property
    def need(self) -> Need:
        return Need("training", self.base, gpus=self.gpus, memory_mb=self.memory_mb)


class JobRequested(WorkRequest, frozen=True, kw_only=True):
    """The task's job waits for a trainer."""

    TYPE = "rung.job.requested.v1"


class LossesMeasured(TaskEvent, frozen=True, kw_only=True):
    """Those of the steps up to `step`. `skipped` counts the job's examples that are corrupt."""

    TYPE = "rung.losses.measured.v1"

    step: int
    steps: int
    losses: list[float]
    skipped: int
    device: str


class CheckpointSaved(TaskEvent, frozen=True, kw_only=True):
    """A trainer stored weights. One from the middle of a job also has the optimiser's `state`."""

    TYPE = "rung.checkpoint.saved.v1"

    checkpoint_id: str
    use: str
    base: str
    weights: Blob
    state: Blob | None = None
    step: int
    phase: int
    parent_id: str | None = None
    run_id: str = ""
    dataset_id: str = ""

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.checkpoint_id, self.use, self.base, self.weights)


class JobFinished(WorkResult, frozen=True, kw_only=True):
    """With a `cause`, it failed. `output` is a JSON list with an item for each example."""

    TYPE = "rung.job.finished.v1"

    output: Blob | None = None
    cause: Literal["nan", "memory", "data", "trainer"] | None = None
    reason: str = ""
