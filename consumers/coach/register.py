"""What the log says of datasets, runs and checkpoints."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, TypeVar

from ...events.aggregate import Aggregate
from ...events.base import Event
from ...events.batches import BatchLimited
from ...events.checkpoints import Checkpoint
from ...events.envelope import Record
from ...events.log import TRAINING_SUBJECT, Log, batch_subject
from ...events.rollouts import RolledBack, RolloutAdvanced
from ...events.training import (
    DatasetBuilt,
    EvaluationFinished,
    PhaseFinished,
    RunEvent,
    TrainingEnded,
    TrainingStarted,
    WorkGathered,
)

T = TypeVar("T")


@dataclass
class Run:
    start: TrainingStarted
    records: list[Record]

    def said(self, kind: type[T]) -> list[T]:
        return [it.event for it in self.records if isinstance(it.event, kind)]

    @property
    def ending(self) -> TrainingEnded | None:
        return next(iter(self.said(TrainingEnded)), None)

    @property
    def checkpoints(self) -> list[Checkpoint]:
        """Those that it made or judged, oldest first."""
        made = [it for phase in self.said(PhaseFinished) for it in phase.checkpoints]
        return [*dict.fromkeys(made + [it.checkpoint for it in self.said(EvaluationFinished)])]


@dataclass
class Register:
    """Each table is in the order of its coming."""

    datasets: dict[str, DatasetBuilt] = field(default_factory=dict)
    # The sequence at which each dataset was first built.
    built_at: dict[str, int] = field(default_factory=dict)
    runs: dict[str, Run] = field(default_factory=dict)
    rolled_back: set[Checkpoint] = field(default_factory=set)

    def said(self, kind: type[T]) -> Iterator[T]:
        """The newest first."""
        return (it for run in reversed(self.runs.values()) for it in reversed(run.said(kind)))

    @property
    def learnt_until(self) -> int:
        """The sequence up to which phase 4 has taken in the work, in a run that came to its end."""
        done = (it for it in self.runs.values() if it.ending and it.ending.outcome == "done")
        records = (it for run in done if run.start.rolls_out for it in run.records)
        return max((it.seq for it in records if isinstance(it.event, WorkGathered)), default=0)

    def maker_of(self, checkpoint: Checkpoint) -> Run:
        return next(run for run in self.runs.values() if checkpoint in run.checkpoints)

    def evaluation_of(self, checkpoint: Checkpoint) -> EvaluationFinished | None:
        return next(
            (it for it in self.said(EvaluationFinished) if it.checkpoint == checkpoint), None
        )

    def sound(self) -> list[Checkpoint]:
        """Each run's last for each use, unless it proved worse or was rolled back.

        The newest come first, and those of runs that roll nothing out, such as a demo's, last.
        """
        found: list[Checkpoint] = []
        newest_first = [*self.runs.values()][::-1]
        for run in sorted(newest_first, key=lambda it: not it.start.rolls_out):
            last = {it.use: it for phase in run.said(PhaseFinished) for it in phase.checkpoints}
            for checkpoint in last.values():
                evaluation = self.evaluation_of(checkpoint)
                is_worse = evaluation and evaluation.verdict == "worse"
                found += [] if is_worse or checkpoint in self.rolled_back else [checkpoint]
        return found

    def newest(self) -> dict[str, Checkpoint]:
        found: dict[str, Checkpoint] = {}
        for checkpoint in self.sound():
            found.setdefault(checkpoint.use, checkpoint)
        return found

    def datasets_behind(self, checkpoints: list[Checkpoint]) -> set[str]:
        """Those that they or their ancestors may have been trained on."""
        found, waiting, seen = set[str](), [*checkpoints], set[Checkpoint]()
        while waiting:
            seen.add(checkpoint := waiting.pop())
            found.add((start := self.maker_of(checkpoint).start).dataset_id)
            waiting += [it for it in start.parents if it not in seen]
        return found


def evolve(register: Register, record: Record) -> Register:
    match event := record.event:
        case DatasetBuilt():
            register.built_at.setdefault(event.dataset_id, record.seq)
            register.datasets.pop(event.dataset_id, None)
            register.datasets[event.dataset_id] = event
        case TrainingStarted():
            register.runs[event.run_id] = Run(event, [record])
        case RunEvent():
            register.runs[event.run_id].records.append(record)
        case RolledBack():
            register.rolled_back.add(event.checkpoint)
        case RolloutAdvanced():
            register.rolled_back.discard(event.checkpoint)
    return register


def register_in(log: Log) -> Aggregate[Register]:
    return Aggregate(log, TRAINING_SUBJECT, Register(), evolve)


def new_run(**fields: Any) -> TrainingStarted:
    return TrainingStarted(secrets.token_hex(10), **fields)


async def end_run(log: Log, ending: TrainingEnded) -> None:
    """Unless it has ended. A deadline makes the scheduler give up what is left of its work."""

    async def unless_over(register: Register) -> Event | None:
        return None if register.runs[ending.run_id].ending else ending

    await register_in(log).transact(unless_over)
    if ending.outcome != "done":
        await log.add(batch_subject(ending.run_id), BatchLimited(ending.run_id, datetime.now(UTC)))
