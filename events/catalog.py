"""Every event type. A new type is one class and one line here."""

from typing import Any

import msgspec

from . import batches, calls, gates, planning, scheduling, task, training
from .base import Event

TYPES: dict[str, type[Event]] = {
    kind.TYPE: kind
    for kind in (
        task.TaskSubmitted,
        task.TaskRejected,
        task.CancelRequested,
        planning.ContextFound,
        planning.PlanAccepted,
        planning.PlanAbandoned,
        calls.StepDispatched,
        calls.ModelLoaded,
        calls.LlmResponded,
        calls.LlmFailed,
        task.CandidateMade,
        task.ReplyRefused,
        task.RungSkipped,
        gates.GatesRequested,
        gates.GateFinished,
        task.StepFinished,
        task.TaskEnded,
        batches.BatchSubmitted,
        batches.ReviewGiven,
        scheduling.WorkAssigned,
        scheduling.LeasesExpired,
        training.CheckpointSaved,
        training.EvaluationFinished,
    )
}


class Unknown(Event, frozen=True):
    """An event from a newer rung or another program. Consumers pass over it."""

    data: Any


def decode(type_name: str, body: bytes) -> Event:
    if kind := TYPES.get(type_name):
        return msgspec.json.decode(body, type=kind)
    return Unknown(body.decode(errors="replace"))
