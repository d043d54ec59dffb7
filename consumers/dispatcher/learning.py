"""What a task adds to the record of tries, and what it takes from the past. This is pure."""

from collections.abc import Iterator

from ...events.calls import Try
from ...events.checkpoints import CONTEXT_USES
from ...events.rollouts import CheckpointChosen
from ...events.task import REBUILD, EstimatesUpdated
from ..parts.learning.odds import Tallies, freshness, with_estimates
from ..parts.learning.rollouts import Rollouts, choose
from .decide import Call, Decision, FindContext
from .state import Progress, Task

# An update reorders the waves and sets off exploring. Both cost changes of model, which only a
# large batch makes up for. So some record must be this long, and have grown this much.
MIN_TRIES = 400
GROWTH = 1.5


def new_tries(task: Task) -> list[Try]:
    """Only the gates can tell how good a try was, and only of code.

    A fork's may have had help, and a rebuild's did not even see the tests.
    """
    if task.spec.origin or task.spec.task_type == REBUILD:
        return []
    judged = (p for p in task.steps.values() if p.step.gives == "files" and p.step.check)
    return [tried for p in judged if task.spec.gates for tried in _new_tries(task, p)]


def _new_tries(task: Task, progress: Progress) -> Iterator[Try]:
    attempts = [attempt for attempt in progress.attempts if not attempt.is_void]
    for index, attempt in enumerate(attempts):
        if (attempt.failure or attempt is progress.winner) and not attempt.is_on_record:
            yield Try(
                step_id=progress.step.id,
                attempt=attempt.number,
                role=attempt.call.role,
                model=task.spec.roles[attempt.call.role].model.identity,
                kind=attempt.kind,
                passed=not attempt.failure,
                seconds=attempt.seconds,
                freshness=round(freshness(attempt.arm, (a.arm for a in attempts[:index])), 4),
            )


def update_for(task: Task, step_id: str, tallies: Tallies) -> EstimatesUpdated | None:
    old = task.steps[step_id].step.ladder
    if not old[0].estimates:
        return None
    new = with_estimates(
        old, {it.role: task.spec.roles[it.role].model.identity for it in old}, tallies
    )
    has_grown = any(
        now.estimates[kind].tries >= max(MIN_TRIES, GROWTH * estimate.tries)
        for then, now in zip(old, new, strict=True)
        for kind, estimate in then.estimates.items()
    )
    if not has_grown:
        return None
    return EstimatesUpdated(task.spec.task_id, step_id=step_id, rungs=[it.estimates for it in new])


def choice_for(
    task: Task, decision: Decision | None, rollouts: Rollouts
) -> CheckpointChosen | None:
    """Only when the task comes to need a checkpoint, so that a rollback also spares the queue."""
    match decision:
        case FindContext():
            uses = CONTEXT_USES
        case Call(step_id, choice) if (step := task.steps[step_id].step).gives == "files":
            uses = (task.spec.roles[step.ladder[choice.rung].role].model.identity,)
        case _:
            return None
    due = (use for use in uses if rollouts.get(use) and use not in task.chosen)
    if task.spec.task_type == REBUILD or not (use := next(due, None)):
        return None
    return choose(rollouts[use], task.spec.task_id)
