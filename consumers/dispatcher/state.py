"""A task's state, folded from its events. Nothing here does I/O."""

from dataclasses import dataclass, field
from typing import Self

from ...events.base import Edits, Event
from ...events.calls import LlmFailed, LlmResponded, StepDispatched
from ...events.gates import GateFinished, GatesRequested
from ...events.pinned import Step
from ...events.task import (
    CancelRequested,
    CandidateMade,
    ReplyRefused,
    RungSkipped,
    StepFinished,
    TaskEnded,
    TaskSubmitted,
)


@dataclass
class Check:
    request: GatesRequested
    verdicts: list[GateFinished] = field(default_factory=list)

    @property
    def done(self) -> bool:
        return bool(self.verdicts) and self.verdicts[-1].last

    @property
    def passed(self) -> bool:
        return self.done and all(verdict.status == "passed" for verdict in self.verdicts)

    @property
    def failure(self) -> GateFinished | None:
        return next((v for v in reversed(self.verdicts) if v.status == "failed"), None)

    @property
    def fault(self) -> str | None:
        errors = (f"{v.gate}: {v.summary}" for v in self.verdicts if v.status == "error")
        return next(errors, None)

    @property
    def repairs(self) -> Edits:
        return {path: blob for verdict in self.verdicts for path, blob in verdict.repairs.items()}


@dataclass
class Attempt:
    """One call, the candidate made from its reply, and the check of that candidate."""

    call: StepDispatched
    result: LlmResponded | LlmFailed | None = None
    refusal: str | None = None
    candidate: Edits | None = None
    check: Check | None = None

    @property
    def number(self) -> int:
        return self.call.attempt

    @property
    def edits(self) -> Edits:
        """Repairs to other steps' files do not count: those steps may have moved on."""
        repairs = self.check.repairs if self.check else {}
        return {path: repairs.get(path, blob) for path, blob in (self.candidate or {}).items()}

    @property
    def failure(self) -> str | None:
        """What the model got wrong."""
        if isinstance(self.result, LlmFailed) and self.result.cause == "model":
            return self.result.reason
        if self.check and (verdict := self.check.failure):
            return f"{verdict.gate}: {verdict.summary}"
        return self.refusal

    @property
    def fault(self) -> str | None:
        """What could not run, through no failure of the model."""
        if isinstance(self.result, LlmFailed) and self.result.cause == "environment":
            return f"{self.call.role}: {self.result.reason}"
        return self.check.fault if self.check else None

    @property
    def tokens(self) -> int:
        """What the call used, or until it has answered, the most that it could."""
        if isinstance(self.result, LlmResponded):
            return self.result.input_tokens + self.result.output_tokens
        return self.call.prompt_tokens + self.call.max_tokens

    @property
    def open_work(self) -> str | None:
        if self.result is None:
            return self.call.work_id
        return self.check.request.work_id if self.check and not self.check.done else None


@dataclass
class Progress:
    """How far one step has come."""

    step: Step
    attempts: list[Attempt] = field(default_factory=list)
    skipped: dict[int, str] = field(default_factory=dict)
    winner: Attempt | None = None

    @property
    def running(self) -> bool:
        return bool(self.attempts) and not self.winner

    @property
    def open_work(self) -> list[str]:
        return [] if self.winner else [a.open_work for a in self.attempts if a.open_work]

    def attempt(self, number: int) -> Attempt:
        return self.attempts[number - 1]


@dataclass
class Task:
    spec: TaskSubmitted
    # In an order that runs: each step comes after those that it waits for.
    steps: dict[str, Progress]
    calls: dict[str, Attempt] = field(default_factory=dict)
    checks: dict[str, Check] = field(default_factory=dict)
    baseline: Check | None = None
    together: Check | None = None
    cancelled: bool = False
    ending: TaskEnded | None = None

    @classmethod
    def begin(cls, spec: TaskSubmitted) -> Self:
        return cls(spec, {step.id: Progress(step) for step in spec.steps})

    @property
    def open_work(self) -> list[str]:
        whole = [c.request.work_id for c in (self.baseline, self.together) if c and not c.done]
        return whole + [work for progress in self.steps.values() for work in progress.open_work]

    def ancestors(self, step: Step) -> list[Progress]:
        wanted = set(step.after)
        for progress in reversed(self.steps.values()):
            if progress.step.id in wanted:
                wanted.update(progress.step.after)
        return [progress for id, progress in self.steps.items() if id in wanted]

    def edits_before(self, step: Step | None = None) -> Edits:
        """What a step starts from. Without a step, all that the task has changed so far."""
        edits: Edits = {}
        for progress in self.ancestors(step) if step else self.steps.values():
            edits |= progress.winner.edits if progress.winner else {}
        if self.together and self.together.passed:
            edits |= self.together.repairs
        return edits


def evolve(task: Task | None, event: Event) -> Task | None:
    """The state after an event. The earlier state is updated in place."""
    if task is None:
        return Task.begin(event) if isinstance(event, TaskSubmitted) else None
    match event:
        case StepDispatched():
            task.calls[event.work_id] = Attempt(event)
            task.steps[event.step_id].attempts.append(task.calls[event.work_id])
        case LlmResponded() | LlmFailed():
            attempt = task.calls[event.work_id]
            attempt.result = event
            if isinstance(event, LlmFailed) and event.cause == "input":
                task.steps[attempt.call.step_id].skipped[attempt.call.rung] = event.reason
        case CandidateMade():
            task.steps[event.step_id].attempt(event.attempt).candidate = event.edits
        case ReplyRefused():
            task.steps[event.step_id].attempt(event.attempt).refusal = event.reason
        case RungSkipped():
            task.steps[event.step_id].skipped[event.rung] = event.reason
        case GatesRequested():
            check = task.checks[event.work_id] = Check(event)
            if event.step_id and event.attempt:
                task.steps[event.step_id].attempt(event.attempt).check = check
            elif event.purpose == "baseline":
                task.baseline = check
            else:
                task.together = check
        case GateFinished():
            check = task.checks[event.work_id]
            check.verdicts.append(event)
            if check is task.together and check.failure and (repair := task.spec.repair):
                task.steps[repair.id] = Progress(repair)
        case StepFinished():
            task.steps[event.step_id].winner = task.steps[event.step_id].attempt(event.attempt)
        case CancelRequested():
            task.cancelled = True
        case TaskEnded():
            task.ending = event
    return task
