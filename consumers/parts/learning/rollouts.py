"""Which checkpoints are in use, and which of them a task gets."""

import hashlib

from ....events.aggregate import Aggregate
from ....events.base import Event
from ....events.checkpoints import Checkpoint
from ....events.envelope import Record
from ....events.log import TRAINING_SUBJECT, Log
from ....events.rollouts import CheckpointChosen, RolledBack, RolloutAdvanced

STAGES = (10, 50, 100)

# For each use, its checkpoints at their present stage, oldest first. Only the last is below 100%.
Rollouts = dict[str, list[RolloutAdvanced]]


def evolve(rollouts: Rollouts, record: Record) -> Rollouts:
    if isinstance(event := record.event, RolloutAdvanced | RolledBack):
        use = event.checkpoint.use
        others = [it for it in rollouts.get(use, []) if it.checkpoint != event.checkpoint]
        if isinstance(event, RolloutAdvanced):  # A new canary takes the place of an older one.
            others = [*(it for it in others if it.percent == STAGES[-1]), event]
        rollouts[use] = others
    return rollouts


def rollouts_in(log: Log) -> Aggregate[Rollouts]:
    return Aggregate(log, TRAINING_SUBJECT, {}, evolve)


def choose(stages: list[RolloutAdvanced], task_id: str) -> CheckpointChosen:
    """Each checkpoint cuts the tasks in its own way, so that two canaries do not share an arm."""
    *earlier, newest = stages
    trial = newest.checkpoint
    digest = hashlib.sha256(f"{task_id} {trial.checkpoint_id}".encode()).digest()
    is_in = int.from_bytes(digest[:8]) % 100 < newest.percent
    checkpoint = trial if is_in else earlier[-1].checkpoint if earlier else None
    return CheckpointChosen(
        task_id,
        use=trial.use,
        checkpoint=checkpoint,
        trial=trial.checkpoint_id,
        percent=newest.percent,
    )


def in_full_use(rollouts: Rollouts, use: str) -> Checkpoint | None:
    stages = reversed(rollouts.get(use, []))
    return next((it.checkpoint for it in stages if it.percent == STAGES[-1]), None)


def on_trial(rollouts: Rollouts, use: str) -> Checkpoint | None:
    return next((it.checkpoint for it in rollouts.get(use, []) if it.percent < STAGES[-1]), None)


async def start_canary(
    log: Log, checkpoint: Checkpoint, least_sample: int, reason: str, cause: str | None = None
) -> None:
    """Unless it is in use. With a `cause`, only once, even if it has been rolled back since."""
    is_done = cause and any(it.cause == cause for it in await log.read(TRAINING_SUBJECT))

    async def unless_in_use(rollouts: Rollouts) -> Event | None:
        if is_done or any(it.checkpoint == checkpoint for it in rollouts.get(checkpoint.use, [])):
            return None
        return RolloutAdvanced(
            checkpoint=checkpoint, percent=STAGES[0], least_sample=least_sample, reason=reason
        )

    await rollouts_in(log).transact(unless_in_use, cause)
