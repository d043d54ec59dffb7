"""A task as plain data, for `--json` and for every front end."""

from typing import Any

from ..consumers.dispatcher.state import Attempt, Check, Task
from ..events.base import Text
from ..events.blobs import Blobs
from ..events.calls import LlmResponded


async def result_of(task: Task, blobs: Blobs) -> dict[str, Any]:
    ending = task.ending
    return {
        "task_id": task.spec.task_id,
        "outcome": ending and ending.outcome,
        "patch": await _text(blobs, ending and ending.patch),
        "answer": await _text(blobs, ending and ending.answer),
        "reason": ending and ending.reason,
    }


async def details_of(task: Task, blobs: Blobs) -> dict[str, Any]:
    spec = task.spec
    return await result_of(task, blobs) | {
        "key": spec.key,
        "label": spec.label,
        "objective": spec.objective,
        "repo": spec.repo,
        "python": spec.environment.python,
        "gates": [gate.name for gate in spec.gates],
        "tests": spec.tests,
        "baseline": _verdicts(task.baseline),
        "steps": [
            {
                "step_id": id,
                "files": progress.step.writes,
                "won_by": progress.winner and progress.winner.number,
                "attempts": [_attempt(attempt) for attempt in progress.attempts],
            }
            for id, progress in task.steps.items()
        ],
    }


def patch_text(patch: bytes) -> str:
    """Bytes that are not UTF-8 become lone surrogates, which `surrogateescape` turns back."""
    return patch.decode(errors="surrogateescape")


async def _text(blobs: Blobs, text: Text | None) -> str | None:
    return None if text is None else patch_text(await blobs.bytes_of(text))


def _attempt(attempt: Attempt) -> dict[str, Any]:
    reply = attempt.result if isinstance(attempt.result, LlmResponded) else None
    return {
        "attempt": attempt.number,
        "role": attempt.call.role,
        "repairs": attempt.call.repairs,
        "input_tokens": reply and reply.input_tokens,
        "output_tokens": reply and reply.output_tokens,
        "problem": attempt.failure or attempt.fault,
        "gates": _verdicts(attempt.check),
    }


def _verdicts(check: Check | None) -> list[dict[str, str]]:
    verdicts = check.verdicts if check else []
    return [{"gate": v.gate, "status": v.status, "summary": v.summary} for v in verdicts]
