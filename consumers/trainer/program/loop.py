"""The one training loop. A step depends only on the weights, the optimiser and its own number."""

import itertools
import random
import signal
import statistics
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

import psutil
import torch
from accelerate import Accelerator
from msgspec.structs import replace

from ....events.checkpoints import TrainerJob
from ...parts.units.sets import Example
from ..reports import Failed, Measured, Report, Saved, state_at, weights_at
from .models import save

MEASURE_EVERY_S = 5
WARM_UP = 0.1


class Learner(Protocol):
    model: Any

    def can_learn(self, example: Example) -> bool: ...

    def kin_of(self, example: Example) -> str:
        """Examples with the same one share batches."""
        ...

    def loss(self, batch: Sequence[Example]) -> torch.Tensor: ...


class Stop(Exception):
    def __init__(self, failure: Failed) -> None:
        self.failure = failure


def with_advantages(examples: Sequence[Example]) -> list[Example]:
    """Each reward, as it stands among those of its group. A group of equals teaches nothing."""
    groups = defaultdict[str, list[float]](list)
    for example in examples:
        groups[example.group].append(example.reward)
    ahead = [(it, it.reward - statistics.mean(groups[it.group])) for it in examples]
    return [replace(example, reward=lead) for example, lead in ahead if abs(lead) > 1e-9]


def train(
    learner: Learner,
    examples: list[Example],
    job: TrainerJob,
    folder: Path,
    done: int,
    skipped: int,
    report: Callable[[Report], None],
) -> None:
    """Go on after step `done`. On SIGTERM, save the state and return."""
    regimen, model = job.regimen, learner.model
    accelerator = Accelerator(
        cpu=not torch.cuda.is_available(), gradient_accumulation_steps=regimen.accumulate
    )
    if regimen.gradient_checkpointing:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    weights = [it for it in model.to(accelerator.device).train().parameters() if it.requires_grad]
    optimiser = torch.optim.AdamW(weights, weight_decay=0)
    if done:
        optimiser.load_state_dict(torch.load(state_at(folder, done), map_location="cpu"))
    learner.model, optimiser = accelerator.prepare(model, optimiser)
    size, rank = accelerator.num_processes, accelerator.process_index
    position = done * regimen.accumulate * size + rank
    batches = itertools.islice(_batches(learner, examples, job), position, None, size)

    must_stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: must_stop.set())
    losses, saved_at, measured_at = list[float](), time.monotonic(), time.monotonic()
    for step in range(done + 1, regimen.steps + 1):
        torch.manual_seed(hash((regimen.seed, step, rank)))  # For dropout.
        optimiser.param_groups[0]["lr"] = regimen.learning_rate * _pace(step, regimen.steps)
        losses.append(_step(learner, optimiser, batches, accelerator, job, step))
        if must_stop.is_set():
            accelerator.set_trigger()
        is_last, is_stopped = step == regimen.steps, accelerator.check_trigger()
        saves = is_last or is_stopped or time.monotonic() - saved_at > regimen.save_every_s
        if not rank and (saves or time.monotonic() - measured_at > MEASURE_EVERY_S):
            report(Measured(step, losses, skipped, _name_of(accelerator)))
            losses, measured_at = [], time.monotonic()
        if not rank and saves:
            save(model, weights_at(folder, step))
            if not is_last:
                torch.save(optimiser.state_dict(), state_at(folder, step))
            report(Saved(step))
            saved_at = time.monotonic()
        if is_stopped:
            return


def _step(
    learner: Learner,
    optimiser: torch.optim.Optimizer,
    batches: Iterator[list[Example]],
    accelerator: Accelerator,
    job: TrainerJob,
    step: int,
) -> float:
    losses: list[float] = []
    for batch in itertools.islice(batches, job.regimen.accumulate):
        with accelerator.accumulate(learner.model):
            loss = learner.loss(batch)
            _check_memory(job)
            accelerator.backward(loss)
        losses.append(loss.item())
    norm = accelerator.clip_grad_norm_(learner.model.parameters(), job.regimen.clip)
    if not torch.tensor([*losses, float(norm or 0)]).isfinite().all():
        reason = f"the loss or its gradient is NaN at step {step}; lower the `learning_rate`"
        raise Stop(Failed("nan", reason))
    optimiser.step()
    optimiser.zero_grad()
    return round(statistics.fmean(losses), 5)


def _batches(learner: Learner, examples: list[Example], job: TrainerJob) -> Iterator[list[Example]]:
    chance, size = random.Random(job.regimen.seed), job.regimen.batch
    while True:
        order = sorted(chance.sample(examples, len(examples)), key=learner.kin_of)
        batches = [order[first : first + size] for first in range(0, len(order), size)]
        yield from chance.sample(batches, len(batches))


def _pace(step: int, steps: int) -> float:
    """Up at first, and then down to nothing."""
    return min(step / (WARM_UP * steps), (steps + 1 - step) / ((1 - WARM_UP) * steps), 1)


def _check_memory(job: TrainerJob) -> None:
    """A card says by itself when it is full. The kernel would kill some process without a word."""
    used_mb = psutil.Process().memory_info().rss // 2**20
    if not torch.cuda.is_available() and used_mb > job.memory_mb:
        raise MemoryError(f"it takes {used_mb:,} MB, and has reserved {job.memory_mb:,}")


def _name_of(accelerator: Accelerator) -> str:
    name = torch.cuda.get_device_name() if accelerator.device.type == "cuda" else "CPU"
    return f"{accelerator.num_processes} x {name}" if accelerator.num_processes > 1 else name
