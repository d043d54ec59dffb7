"""A task as plain data, for `--json` and for every front end."""

from typing import Any

import msgspec

from ..consumers.dispatcher.recalling import history_of, task_from
from ..consumers.dispatcher.state import Attempt, Check, Progress, Task
from ..consumers.parts.prompts.relayed import shown_prompt
from ..events.base import Text
from ..events.blobs import Blobs
from ..events.calls import LlmResponded
from ..events.log import Log
from ..events.pinned import Origin


async def result_of(task: Task, blobs: Blobs) -> dict[str, Any]:
    ending = task.ending
    return {
        "task_id": task.spec.task_id,
        "outcome": ending and ending.outcome,
        "patch": await _text(blobs, ending and ending.patch),
        "answer": await _text(blobs, ending and ending.answer),
        "reason": ending and ending.reason,
    }


async def details_of(task: Task, blobs: Blobs, full: bool) -> dict[str, Any]:
    """`full` adds each exact prompt, reply and gate output."""
    spec = task.spec
    return await result_of(task, blobs) | {
        "cause": task.ending and task.ending.cause,
        "batch_id": spec.batch_id,
        "key": spec.key,
        "label": spec.label,
        "forked_from": spec.origin and spec.origin.task_id,
        "conversation_id": spec.conversation_id,
        "imported": task.is_imported,
        "objective": spec.objective,
        "repo": spec.repo,
        "python": spec.environment.python,
        "gates": [gate.name for gate in spec.gates],
        "tests": spec.tests,
        "checkpoints": {
            use: it.checkpoint.checkpoint_id for use, it in task.chosen.items() if it.checkpoint
        },
        "baseline": await _verdicts(task.baseline, blobs, full),
        "together": await _verdicts(task.together, blobs, full),
        "steps": [await _step(task, progress, blobs, full) for progress in task.steps.values()],
    }


async def course_of(log: Log, task_id: str) -> dict[str, Any]:
    """What a run took, and a line for each attempt."""
    task = task_from(records := await history_of(log, task_id))
    replies = [it.result for it in task.calls.values() if isinstance(it.result, LlmResponded)]
    return await result_of(task, log.blobs) | {
        "objective": task.spec.objective,
        "origin": task.spec.origin and origin_in_a_line(task.spec.origin),
        "snapshot": task.spec.snapshot.sha256[:12],
        "seconds": round((records[-1].time - records[0].time).total_seconds(), 1),
        "input_tokens": sum(reply.input_tokens for reply in replies),
        "output_tokens": sum(reply.output_tokens for reply in replies),
        "attempts": [_in_a_line(task, attempt) for attempt in task.calls.values()],
    }


def origin_in_a_line(origin: Origin) -> str:
    kept = f", keeping {', '.join(origin.kept)}" if origin.kept else ""
    hint = f", with the hint: {origin.hint}" if origin.hint else ""
    return f"a fork of {origin.task_id[:8]} from {origin.start}{kept}{hint}"


def _in_a_line(task: Task, attempt: Attempt) -> str:
    call, setback = attempt.call, attempt.failure or attempt.fault
    has_won = attempt is task.steps[call.step_id].winner
    how = "won" if has_won else setback.reason if setback else "not judged"
    how = how.removeprefix(f"{call.role}: ")
    return f"{call.step_id}.{call.attempt} {call.role}: {how}"


def patch_text(patch: bytes) -> str:
    """Bytes that are not UTF-8 become lone surrogates, which `surrogateescape` turns back."""
    return patch.decode(errors="surrogateescape")


async def _text(blobs: Blobs, text: Text | None) -> str | None:
    return None if text is None else await blobs.shown(text, "surrogateescape")


async def _step(task: Task, progress: Progress, blobs: Blobs, full: bool) -> dict[str, Any]:
    return {
        "step_id": progress.step.id,
        "files": progress.step.writes,
        "searched_with_checkpoints": bool(progress.refined),
        "won_by": progress.winner and progress.winner.number,
        "attempts": [await _attempt(task, attempt, blobs, full) for attempt in progress.attempts],
    }


async def _attempt(task: Task, attempt: Attempt, blobs: Blobs, full: bool) -> dict[str, Any]:
    reply = attempt.result if isinstance(attempt.result, LlmResponded) else None
    setback = attempt.failure or attempt.fault
    fields = {
        "attempt": attempt.number,
        "role": attempt.call.role,
        "repairs": attempt.call.repairs,
        "dropped": attempt.call.dropped,
        "input_tokens": reply and reply.input_tokens,
        "output_tokens": reply and reply.output_tokens,
        "problem": setback and setback.reason,
        "gates": await _verdicts(attempt.check, blobs, full),
    }
    if full:
        fields["prompt"] = msgspec.to_builtins(
            await shown_prompt(task.spec, task.calls_until(attempt.call), blobs)
        )
        fields["reply"] = await _text(blobs, reply and reply.text)
        if reply and task.spec.relay:
            fields["reasoning"] = await _text(blobs, reply.reasoning)
            fields["tool_calls"] = await _text(blobs, reply.tool_calls)
    return fields


async def _verdicts(check: Check | None, blobs: Blobs, full: bool) -> list[dict[str, Any]]:
    return [
        {"gate": v.gate, "status": v.status, "summary": v.summary}
        | ({"output": await _text(blobs, v.output)} if full else {})
        for v in (check.verdicts if check else [])
    ]
