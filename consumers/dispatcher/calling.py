"""Turn the decision to call a model into a prompt and its sampling settings."""

import zlib

import msgspec

from ...events.calls import StepDispatched
from ...events.planning import Span
from ...events.task import RungSkipped
from ..parts.prompts.deltas import stored
from ..parts.prompts.fitting import Prompt, fit
from ..parts.prompts.render import Brief
from ..parts.snapshots.tree import Tree
from ..parts.threads import aside
from .briefing import brief_for, was_cut_off
from .decide import Call
from .documents import json_schema_for
from .state import Task

RETRY_TEMPERATURE = 0.7
MIN_REPLY_TOKENS = 32
# More than this of merely likely code costs more time than it brings.
MAX_SEARCH_TOKENS = 12_000


async def dispatch(task: Task, call: Call, tree: Tree) -> StepDispatched | RungSkipped:
    spec, progress = task.spec, task.steps[call.step_id]
    step, number = progress.step, len(progress.attempts) + 1
    rung = step.ladder[call.rung]
    role = spec.roles[rung.role]
    room = min(role.model.context_length, call.tokens_left or role.model.context_length)
    brief, spans = await brief_for(task, call, tree)
    prompt = await aside(brief.size, _prompt, brief, spans, room, role.spare_tokens)
    if room - prompt.tokens < MIN_REPLY_TOKENS:
        limit = "its window" if room == role.model.context_length else "what is left of the budget"
        reason = (
            f"{rung.role}: the prompt needs about {prompt.tokens} tokens, and {limit} is {room}"
        )
        return RungSkipped(task_id=spec.task_id, step_id=step.id, rung=call.rung, reason=reason)

    spare = role.spare_tokens * (4 if step.gives in ("plan", "architecture") else 1)
    usual = step.max_tokens or prompt.code_tokens + spare
    wanted = role.max_tokens or usual * 2 ** sum(map(was_cut_off, progress.attempts))
    is_retry = any(attempt.call.rung == call.rung for attempt in progress.attempts)
    schema = json_schema_for(step)
    return StepDispatched(
        task_id=spec.task_id,
        work_id=f"{spec.task_id}/{step.id}/{number}/call",
        need=role.need,
        rung=call.rung,
        step_id=step.id,
        attempt=number,
        role=rung.role,
        repairs=call.repairs,
        prompt=await stored(prompt.messages, (a.call for a in task.calls.values()), tree.blobs),
        prompt_tokens=prompt.tokens,
        dropped=prompt.dropped,
        schema=await tree.blobs.put(msgspec.json.encode(schema)) if schema else None,
        max_tokens=min(wanted, room - prompt.tokens),
        temperature=max(role.temperature, RETRY_TEMPERATURE) if is_retry else role.temperature,
        seed=zlib.crc32(f"{spec.seed} {step.id} {number}".encode()) >> 1,
        timeout_s=step.timeout_s,
    )


def _prompt(brief: Brief, spans: list[Span], room: int, spare_tokens: int) -> Prompt:
    """Named files whole if half the window holds them, and otherwise the best parts."""
    is_small_enough = sum(map(len, brief.code.values())) < 10 * room
    if not spans or (brief.writes and is_small_enough and not brief.focus):
        whole = fit(
            brief, [], room - min(room // 2, spare_tokens + sum(map(len, brief.code.values())) // 3)
        )
        if not spans or whole.tokens <= room // 2:
            return whole
    return fit(brief, spans, min(room - min(room // 4, spare_tokens), MAX_SEARCH_TOKENS))
