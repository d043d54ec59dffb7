"""Turn a decision into its event.

Prompts are rendered and replies applied here. The only I/O is to blobs, which never change, so
the same history always gives the same event.
"""

import asyncio
import zlib

import msgspec

from ...events.base import Event
from ...events.blobs import Blobs
from ...events.calls import StepDispatched
from ...events.gates import GatesRequested
from ...events.pinned import GATES_POOL
from ...events.task import CandidateMade, ReplyRefused, RungSkipped, StepFinished, TaskEnded
from ..parts.edits.patches import patch_of
from ..parts.edits.refusal import Refusal
from ..parts.edits.replies import Scope, read_reply
from ..parts.prompts.render import fit
from ..parts.prompts.tokens import count_tokens
from ..parts.snapshots.store import Tree
from .briefing import answer_of, brief_for, files_to_read, was_cut_off
from .decide import Call, Decision, End, FinishStep, ReadReply, RunGates
from .state import Attempt, Progress, Task

RETRY_TEMPERATURE = 0.7
MIN_REPLY_TOKENS = 32


async def enact(task: Task, decision: Decision, blobs: Blobs) -> Event:
    match decision:
        case Call():
            return await _call(task, decision, blobs)
        case ReadReply(step_id, number):
            return await _read_reply(task, task.steps[step_id], number, blobs)
        case RunGates():
            return _run_gates(task, decision)
        case FinishStep(step_id, number):
            return StepFinished(
                task_id=task.spec.task_id,
                step_id=step_id,
                attempt=number,
                withdrawn=task.steps[step_id].open_work,
            )
        case End():
            return await _end(task, decision, blobs)


async def _call(task: Task, call: Call, blobs: Blobs) -> StepDispatched | RungSkipped:
    spec, progress = task.spec, task.steps[call.step_id]
    step, number = progress.step, len(progress.attempts) + 1
    role_name = step.ladder[call.rung].role
    role = spec.roles[role_name]
    tree = (await Tree.open(blobs, spec.snapshot)).edited(task.edits_before(step))
    brief = await brief_for(task, call, tree)

    room = min(role.model.context_length, call.tokens_left or role.model.context_length)
    code_tokens = sum(count_tokens(text or "") for text in brief.targets.values())
    wanted = (code_tokens + role.spare_tokens) * 2 ** sum(map(was_cut_off, progress.attempts))
    wanted = role.max_tokens or wanted
    prompt = await asyncio.to_thread(fit, brief, room - min(wanted, room // 2))
    if room - prompt.tokens < MIN_REPLY_TOKENS:
        limit = "its window" if room == role.model.context_length else "what is left of the budget"
        reason = (
            f"{role_name}: the prompt needs about {prompt.tokens} tokens, and {limit} is {room}"
        )
        return RungSkipped(task_id=spec.task_id, step_id=step.id, rung=call.rung, reason=reason)

    is_retry = any(attempt.call.rung == call.rung for attempt in progress.attempts)
    return StepDispatched(
        task_id=spec.task_id,
        work_id=f"{spec.task_id}/{step.id}/{number}/call",
        pool=role.pool,
        priority=spec.priority,
        rung=call.rung,
        step_id=step.id,
        attempt=number,
        role=role_name,
        repairs=call.repairs,
        prompt=await blobs.put(msgspec.json.encode(prompt.messages)),
        prompt_tokens=prompt.tokens,
        dropped=prompt.dropped,
        max_tokens=min(wanted, room - prompt.tokens),
        temperature=max(role.temperature, RETRY_TEMPERATURE) if is_retry else role.temperature,
        seed=zlib.crc32(f"{spec.seed} {step.id} {number}".encode()) >> 1,
        timeout_s=step.timeout_s,
    )


async def _read_reply(
    task: Task, progress: Progress, number: int, blobs: Blobs
) -> CandidateMade | ReplyRefused:
    task_id, step = task.spec.task_id, progress.step
    tree = (await Tree.open(blobs, task.spec.snapshot)).edited(task.edits_before(step))
    try:
        files = await _files_from(task, progress, progress.attempt(number), tree)
    except Refusal as refusal:
        reason = str(refusal)[:2000]
        return ReplyRefused(task_id=task_id, step_id=step.id, attempt=number, reason=reason)
    edits = {path: await blobs.put(content) for path, content in files.items()}
    return CandidateMade(task_id=task_id, step_id=step.id, attempt=number, edits=edits)


async def _files_from(
    task: Task, progress: Progress, attempt: Attempt, tree: Tree
) -> dict[str, bytes]:
    step, answer = progress.step, await answer_of(tree, attempt)
    if was_cut_off(attempt):
        raise Refusal("The reply stopped at the token limit. Write less.")
    if not answer.strip():
        raise Refusal("The reply is empty.")
    if not step.writes:
        return {}
    scope = Scope(
        writable={path: await tree.read(path) for path in step.writes},
        shown=await files_to_read(task, step, tree),
        existing=set(tree.paths),
        instruction=f"{task.spec.objective}\n{step.action}",
    )
    files = await asyncio.to_thread(read_reply, answer, scope)
    # Within a plan, an earlier step may already have done this one's work.
    if not files and (step == task.spec.repair or not tree.edits.keys() & step.writes):
        raise Refusal("The reply changes nothing.")
    return files


def _run_gates(task: Task, check: RunGates) -> GatesRequested:
    name, edits, rung = check.purpose, task.edits_before(), 0
    if check.step_id and check.attempt:
        progress = task.steps[check.step_id]
        attempt = progress.attempt(check.attempt)
        name, rung = f"{check.step_id}/{check.attempt}", attempt.call.rung
        edits = task.edits_before(progress.step) | attempt.edits
    return GatesRequested(
        task_id=task.spec.task_id,
        work_id=f"{task.spec.task_id}/{name}/gates",
        pool=GATES_POOL,
        priority=task.spec.priority,
        rung=rung,
        purpose=check.purpose,
        step_id=check.step_id,
        attempt=check.attempt,
        edits=edits,
    )


async def _end(task: Task, end: End, blobs: Blobs) -> TaskEnded:
    patch = answer = None
    if end.outcome in ("verified", "untested"):
        tree = (await Tree.open(blobs, task.spec.snapshot)).edited(task.edits_before())
        patch = await blobs.keep(await patch_of(tree)) or None
        notes = [p.winner for p in task.steps.values() if p.winner and not p.step.writes]
        if notes:
            answer = await blobs.keep((await answer_of(tree, notes[-1])).encode())
    return TaskEnded(
        task_id=task.spec.task_id,
        withdrawn=task.open_work,
        outcome=end.outcome,
        reason=end.reason,
        patch=patch,
        answer=answer,
    )
