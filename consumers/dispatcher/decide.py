"""What is due next for a task. Nothing here does I/O, or reads a clock or a random source."""

from dataclasses import dataclass

from ...events.calls import LlmResponded
from ...events.gates import Purpose
from ...events.pinned import Rung
from ...events.task import Outcome
from .state import Attempt, Check, Progress, Task


@dataclass(frozen=True)
class Call:
    """`repairs` is the failed attempt to learn from. Without one, this is a fresh sample."""

    step_id: str
    rung: int
    repairs: int | None = None
    tokens_left: int | None = None


@dataclass(frozen=True)
class ReadReply:
    step_id: str
    attempt: int


@dataclass(frozen=True)
class RunGates:
    purpose: Purpose
    step_id: str | None = None
    attempt: int | None = None


@dataclass(frozen=True)
class FinishStep:
    step_id: str
    attempt: int


@dataclass(frozen=True)
class End:
    outcome: Outcome
    reason: str


Decision = Call | ReadReply | RunGates | FinishStep | End


def decide(task: Task) -> Decision | None:
    """The first thing that is still due, or nothing while the task waits for results."""
    if task.ending:
        return None
    if task.cancelled:
        return End("cancelled", "cancelled on request")
    if task.spec.gates:
        if not task.baseline:
            return RunGates("baseline")
        if task.baseline.fault:
            return End("environment", task.baseline.fault)
        if not task.baseline.done:
            return None
    unfinished = [progress for progress in task.steps.values() if not progress.winner]
    if not unfinished:
        return _conclude(task)
    ready = [progress for progress in unfinished if _may_run(task, progress)]
    # What has come back goes first, so that no call is made for a step that is already won.
    due = (move(task, progress) for move in (_use_results, _try_again) for progress in ready)
    return next(filter(None, due), None)


def _may_run(task: Task, progress: Progress) -> bool:
    if progress.running:
        return True
    return all(task.steps[id].winner for id in progress.step.after) and all(
        sum(task.steps[id].running for id in limit.steps) < limit.at_once
        for limit in task.spec.limits
        if progress.step.id in limit.steps
    )


def _use_results(task: Task, progress: Progress) -> Decision | None:
    """Move an attempt along: from reply to candidate, to the gates, to the win."""
    step_id, purpose = progress.step.id, _purpose(task, progress)
    for attempt in progress.attempts:
        if not isinstance(attempt.result, LlmResponded) or attempt.refusal:
            continue
        if attempt.candidate is None:
            return ReadReply(step_id, attempt.number)
        if purpose and not attempt.check:
            return RunGates(purpose, step_id, attempt.number)
        if not attempt.check or attempt.check.passed:
            return FinishStep(step_id, attempt.number)
    return None


def _purpose(task: Task, progress: Progress) -> Purpose | None:
    if not (task.spec.gates and progress.step.writes):
        return None
    if len(task.steps) == 1 or progress.step == task.spec.repair:
        return "final"
    return "step" if progress.step.gated else None


def _try_again(task: Task, progress: Progress) -> Decision | None:
    """Sample the lowest rung that has attempts left. Climb only when all of them have failed."""
    in_flight = len(progress.open_work)
    if fault := next((attempt.fault for attempt in progress.attempts if attempt.fault), None):
        return None if in_flight else End("environment", fault)
    for index, rung in enumerate(progress.step.ladder):
        here = [attempt for attempt in progress.attempts if attempt.call.rung == index]
        if len(here) < rung.attempts and index not in progress.skipped:
            call = Call(progress.step.id, index, _to_repair(rung, here), _tokens_left(task))
            return _within_budget(task, call, rung) if in_flight < rung.samples else None
        if any(attempt.open_work for attempt in here):
            return None
    return End("failed", f"the ladder ran out; {_last_failure(progress)}")


def _to_repair(rung: Rung, attempts: list[Attempt]) -> int | None:
    """The newest failure, unless this rung does better with a fresh sample."""
    last = next((attempt for attempt in reversed(attempts) if attempt.failure), None)
    if not last or not isinstance(last.result, LlmResponded):
        return None
    if any(attempt.call.repairs == last.number for attempt in attempts):
        return None
    its_turn = rung.retry == "repair" or (rung.retry == "alternate" and not last.call.repairs)
    return last.number if its_turn or last.refusal else None


def _tokens_left(task: Task) -> int | None:
    budget = task.spec.budget.tokens
    return budget and budget - sum(attempt.tokens for attempt in task.calls.values())


def _within_budget(task: Task, call: Call, rung: Rung) -> Decision | None:
    budget, busy = task.spec.budget, bool(task.open_work)
    last_failure = _last_failure(task.steps[call.step_id])
    if budget.calls and len(task.calls) >= budget.calls:
        spent = f"the budget of {budget.calls} calls ran out; {last_failure}"
        return None if busy else End("failed", spent)
    if call.tokens_left is not None:
        # Calls in flight count at their most, so wait for their true cost before judging.
        if busy and call.tokens_left < task.spec.roles[rung.role].model.context_length:
            return None
        if call.tokens_left <= 0:
            return End("failed", f"the budget of {budget.tokens} tokens ran out; {last_failure}")
    return call


def _last_failure(progress: Progress) -> str:
    failed = [(a.call.rung, f"{a.call.role}: {a.failure}") for a in progress.attempts if a.failure]
    reasons = sorted([*failed, *progress.skipped.items()], key=lambda reason: reason[0])
    return f"{progress.step.id}: {reasons[-1][1] if reasons else 'not tried'}"


def _conclude(task: Task) -> Decision | None:
    if not task.spec.gates:
        return End("untested", "there is nothing for gates to judge")
    check = _final_check(task)
    if not check:
        return RunGates("final")
    if check.fault:
        return End("environment", check.fault)
    if not check.done:
        return None
    if fixed := [test for verdict in check.verdicts for test in verdict.fixed]:
        others = " and more" if len(fixed) > 1 else ""
        return End("verified", f"the gates pass, and the patch fixes {fixed[0]}{others}")
    return End("untested", "the gates pass, but no protected test that failed before passes now")


def _final_check(task: Task) -> Check | None:
    """The last step's own check if that judged everything, else that of all steps together."""
    last = [*task.steps.values()][-1].winner
    if last and last.check and last.check.request.purpose == "final":
        return last.check
    return task.together
