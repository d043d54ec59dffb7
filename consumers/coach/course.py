"""One run, from its start to its rollout decision."""

import asyncio
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from ...events import live
from ...events.base import Event
from ...events.checkpoints import WRITER, Checkpoint, name_of
from ...events.envelope import Record
from ...events.log import Log
from ...events.training import (
    CanarySetScored,
    EvaluationFinished,
    PhaseFinished,
    RunEvent,
    WorkGathered,
)
from ..parts.learning.rollouts import in_full_use, on_trial, rollouts_in, start_canary
from ..parts.units.sets import Part
from . import examples
from .errands import Errands
from .evaluation import Examiner
from .phases import Phases
from .register import Register, Run, register_in
from .statistics import compared, lead_in

# It gives the tasks that phase 4 may learn from: those after a sequence, and those before it.
Gather = Callable[[int], Awaitable[tuple[list[str], list[str]]]]


class Course:
    def __init__(self, log: Log, run: Run, gather: Gather) -> None:
        self._log = log
        self._start = run.start
        self._gather = gather
        self._register = register_in(log)
        self._errands = Errands(
            log, run.start.client, run.records[0].seq, self._show, run.start.run_id
        )

    async def follow(self) -> str:
        """Gives a line that sums it up."""
        start, register = self._start, await self._register.refresh()
        training = await Part.read(self._log.blobs, register.datasets[start.dataset_id].training)
        examiner = Examiner(self._errands, start, await self._unseen(register), training)
        match start.goal:
            case "train":
                candidates = await self._train(training, examiner)
            case "evaluate":
                candidates = start.parents
            case "drill":
                candidates = [await self._damaged(checkpoint) for checkpoint in start.parents]
            case "watch":
                return await self._watch(examiner, start.parents[0], salt=start.run_id)
        decisions = [await self._decide(examiner, checkpoint) for checkpoint in candidates]
        if start.rolls_out and (writer := self._register.state.newest().get(WRITER)):
            await self._watch(examiner, writer, salt="")
        return "; ".join(decisions) or "nothing was trained"

    async def _unseen(self, register: Register) -> Part:
        """The held-out set, less what the run's parents may know from other datasets."""
        blobs, start = self._log.blobs, self._start
        held_out = await Part.read(blobs, register.datasets[start.dataset_id].held_out)
        for id in sorted(register.datasets_behind(start.parents) - {start.dataset_id}):
            seen = await Part.read(blobs, register.datasets[id].training)
            held_out = await asyncio.to_thread(examples.without, held_out, seen)
        return held_out

    async def _train(self, training: Part, examiner: Examiner) -> list[Checkpoint]:
        """Gives the last new checkpoint for each use."""
        start = self._start
        phases = Phases(self._errands, start, training, {it.use: it for it in start.parents})
        first_three = (phases.retrieval, phases.transformation, phases.feedback)
        for number in start.phases:
            if number == 4:
                finished = await phases.continuous(await self._work())
            else:
                finished = await first_three[number - 1]()
            if number == 2 and finished.checkpoints:
                loss = await examiner.loss(*finished.checkpoints)
                figures = {
                    "held-out loss": loss.value,
                    "held-out loss of the base": loss.rival_value,
                }
                known = {name: value for name, value in figures.items() if value is not None}
                finished = replace(finished, figures=finished.figures | known)
            await self._say(finished, phase=number)
        return [it for it in phases.latest.values() if it not in start.parents]

    async def _work(self) -> WorkGathered:
        register = await self._register.refresh()
        new, older = await self._gather(register.learnt_until)
        await self._say(WorkGathered(self._start.run_id, new=new, older=older))
        return self._run.said(WorkGathered)[0]

    async def _damaged(self, checkpoint: Checkpoint) -> Checkpoint:
        start, learner = self._start, replace(self._start.syllabus.writer, use=checkpoint.use)
        lineage = {"run_id": start.run_id, "dataset_id": start.dataset_id}
        made = self._register.state.maker_of(checkpoint).said(PhaseFinished)
        phase = next((it.phase for it in made if checkpoint in it.checkpoints), 4)
        job = await self._errands.job(
            learner, checkpoint, [], action="damage", phase=phase, **lineage
        )
        return await self._errands.checkpoint("Damage a copy of a checkpoint", job)

    async def _decide(self, examiner: Examiner, checkpoint: Checkpoint) -> str:
        if not self._said(EvaluationFinished, checkpoint=checkpoint):
            await self._show(live.Activity(f"evaluating the {name_of(checkpoint.use)}"))
            in_use = in_full_use(await rollouts_in(self._log).refresh(), checkpoint.use)
            await self._say(await examiner.evaluate(checkpoint, in_use), checkpoint=checkpoint)
        (record,) = self._said(EvaluationFinished, checkpoint=checkpoint)
        evaluation = record.event
        assert isinstance(evaluation, EvaluationFinished)
        name, start = f"the {name_of(checkpoint.use)}", self._start
        if evaluation.verdict != "better":
            return f"{name} gets no canary ({evaluation.verdict})"
        if not start.rolls_out:
            return f"{name} may get a canary"
        trial = on_trial(await rollouts_in(self._log).refresh(), checkpoint.use)
        # Training may come more often than a trial can end, and then none ever would.
        if start.occasion != "request" and trial not in (None, checkpoint):
            return f"{name} gets no canary while another is on trial"
        least_sample = start.syllabus.least_sample
        await start_canary(self._log, checkpoint, least_sample, evaluation.reason, record.id)
        return f"{name} gets a canary"

    async def _watch(self, examiner: Examiner, writer: Checkpoint, salt: str) -> str:
        """The canary set is measured against its score after the last training."""
        rates, register = await examiner.canary_set(writer, salt), self._register.state
        scored = register.said(CanarySetScored)
        trained = (it for it in scored if register.runs[it.run_id].start.goal == "train")
        before = next(trained).rates if salt else rates
        pairs = [(rate, before[id]) for id, rate in rates.items() if id in before]
        about = {"metric": "pass rate", "rival": "before", "deciding": True}
        has_dropped = lead_in(await asyncio.to_thread(compared, pairs, **about)) < 0
        await self._say(
            CanarySetScored(
                self._start.run_id,
                checkpoint_id=writer.checkpoint_id,
                rates=rates,
                has_dropped=has_dropped,
            )
        )
        return f"the canary set has {'dropped' if has_dropped else 'held'}"

    @property
    def _run(self) -> Run:
        return self._register.state.runs[self._start.run_id]

    def _said(self, kind: type[RunEvent], **about: object) -> list[Record]:
        alike = (it for it in self._run.records if isinstance(it.event, kind))
        return [it for it in alike if all(getattr(it.event, k) == v for k, v in about.items())]

    async def _say(self, event: RunEvent, **about: object) -> None:
        """Unless the run has an event of that type, with these fields."""

        async def unless_said(_: Register) -> Event | None:
            if self._run.ending:
                raise asyncio.CancelledError
            return None if self._said(type(event), **about) else event

        await self._register.transact(unless_said, cause=self._run.records[0].id)

    async def _show(self, activity: live.Activity) -> None:
        await live.announce(self._log.connection, live.live_subject(self._start.run_id), activity)
