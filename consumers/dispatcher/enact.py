"""Turn a decision into its event.

Prompts are rendered and replies applied from here. The only I/O is to blobs, which never change,
so the same history always gives the same event.
"""

from ...events.base import Edits, Event, Need
from ...events.blobs import Blobs
from ...events.checkpoints import JobRequested
from ...events.gates import GatesRequested
from ...events.planning import PlanAbandoned
from ...events.task import StepFinished, TaskEnded, TaskSubmitted
from ..parts.edits.patches import patch_of
from ..parts.snapshots.tree import Tree
from .briefing import answer_of
from .calling import dispatch, dispatch_relay
from .choosing import choose
from .decide import (
    AbandonPlan,
    Call,
    Decision,
    End,
    FindContext,
    FinishStep,
    ReadReply,
    RefineContext,
    RequestJob,
    RunGates,
)
from .learning import new_tries
from .reading import read
from .searching import find_context, request_context
from .state import Task


async def enact(task: Task, decision: Decision, blobs: Blobs) -> Event:
    async def tree_before(step_id: str) -> Tree:
        tree = await Tree.open(blobs, task.spec.snapshot)
        return tree.edited(task.edits_before(task.steps[step_id].step))

    task_id = task.spec.task_id
    match decision:
        case FindContext(step_id):
            return await find_context(task, task.steps[step_id].step, await tree_before(step_id))
        case RefineContext(step_id):
            return await request_context(task, task.steps[step_id].step, await tree_before(step_id))
        case RequestJob():
            assert task.spec.job
            return JobRequested(task_id, f"{task_id}/job", task.spec.job.need, rung=0)
        case Call() if task.spec.relay:
            return dispatch_relay(task.spec, task.spec.relay)
        case ReadReply(step_id, number) if task.spec.relay:  # Its client is the judge.
            return StepFinished(task_id, [], step_id=step_id, attempt=number)
        case Call(step_id):
            return await dispatch(task, decision, await tree_before(step_id))
        case ReadReply(step_id, number):
            return await read(task, task.steps[step_id], number, await tree_before(step_id))
        case RunGates():
            return _run_gates(task, decision)
        case FinishStep(step_id, number):
            return StepFinished(
                task_id, task.steps[step_id].open_work, step_id=step_id, attempt=number
            )
        case AbandonPlan(reason):
            return PlanAbandoned(task_id, task.open_work, reason=reason)
        case End():
            return await _end(task, decision, blobs)


def _run_gates(task: Task, check: RunGates) -> GatesRequested:
    name, edits, rung, wave = check.purpose, Edits(), 0, 0
    if check.step_id and check.attempt:
        progress = task.steps[check.step_id]
        attempt = progress.attempt(check.attempt)
        name, rung, wave = f"{check.step_id}/{check.attempt}", attempt.call.rung, attempt.call.wave
        edits = task.edits_before(progress.step) | attempt.edits
    elif check.purpose == "baseline" and task.plan:
        wave = first.wave if (first := choose(task.plan[0], task.spec.seed)) else 0
    elif check.purpose == "final":
        name, edits = "revised" if task.abandoned else "together", task.edits_before()
    return GatesRequested(
        task_id=task.spec.task_id,
        work_id=f"{task.spec.task_id}/{name}/gates",
        need=_need_of(task.spec),
        rung=rung,
        wave=wave,
        purpose=check.purpose,
        step_id=check.step_id,
        attempt=check.attempt,
        edits=edits,
    )


def _need_of(spec: TaskSubmitted) -> Need:
    gpu = any(gate and gate.gpu for gate in [*spec.gates, spec.setup])
    return Need("gates", spec.environment.python, packages=spec.environment.fingerprint, gpu=gpu)


async def _end(task: Task, end: End, blobs: Blobs) -> TaskEnded:
    spec, edits, patch, answer = task.spec, Edits(), None, None
    if end.outcome in ("verified", "untested"):
        tree = await Tree.open(blobs, spec.snapshot)
        edits = {
            path: await blobs.put(data)
            for path, data in (await tree.read_all(spec.approved)).items()
        }
        edits |= task.edits_before()
        patch = await blobs.keep(await patch_of(tree.edited(edits), new=spec.approved)) or None
        if spec.origin and spec.origin.answer is not None and not task.abandoned:
            answer = spec.origin.answer or None
        elif task.plan and (last := task.plan[-1]).step.gives == "note" and last.winner:
            answer = await blobs.beside(spec.turn).keep(
                (await answer_of(tree, last.winner)).encode()
            )
    return TaskEnded(
        task_id=spec.task_id,
        withdrawn=task.open_work,
        outcome=end.outcome,
        cause=end.cause,
        reason=end.reason,
        edits=edits,
        patch=patch,
        answer=answer,
        tries=new_tries(task),
    )
