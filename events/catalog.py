"""Every event type. A new type is one class and one line here."""

import logging
from typing import Any

import msgspec

from . import (
    batches,
    calls,
    checkpoints,
    conversations,
    explorations,
    gates,
    hosts,
    models,
    planning,
    rollouts,
    scheduling,
    task,
    training,
)
from .base import Event

logger = logging.getLogger(__name__)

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
        calls.LlmResponded,
        calls.LlmFailed,
        task.CandidateMade,
        task.ReplyRefused,
        task.RungSkipped,
        task.EstimatesUpdated,
        gates.GatesRequested,
        gates.GateFinished,
        task.StepFinished,
        task.TaskEnded,
        batches.BatchSubmitted,
        batches.BatchPaused,
        batches.BatchResumed,
        batches.BatchLimited,
        batches.BatchFinished,
        batches.ReviewGiven,
        conversations.MessagesAdded,
        conversations.ConversationForgotten,
        explorations.ExplorationStarted,
        explorations.ThreadStarted,
        explorations.ThreadAdvanced,
        explorations.ThreadEnded,
        explorations.InsightChecked,
        explorations.InsightMatched,
        explorations.InsightCompared,
        explorations.VoteCast,
        explorations.InsightJudged,
        explorations.CommentAdded,
        explorations.ExplorationEnded,
        explorations.StatementPlaced,
        explorations.StatementWithdrawn,
        explorations.CommentHandled,
        hosts.HostJoined,
        hosts.HostLeft,
        hosts.HostDrained,
        models.ModelLoaded,
        models.ModelUnloaded,
        models.ModelTuned,
        scheduling.LimitsSet,
        scheduling.WorkAssigned,
        scheduling.LeasesExpired,
        scheduling.WorkDeferred,
        scheduling.WorkRefused,
        scheduling.YieldRequested,
        scheduling.WorkYielded,
        checkpoints.JobRequested,
        checkpoints.LossesMeasured,
        checkpoints.CheckpointSaved,
        checkpoints.JobFinished,
        training.DatasetBuilt,
        training.TrainingStarted,
        training.WorkGathered,
        training.PhaseFinished,
        training.EvaluationFinished,
        training.CanarySetScored,
        training.TrainingEnded,
        rollouts.RolloutAdvanced,
        rollouts.RolledBack,
        rollouts.CheckpointChosen,
        rollouts.ContextRequested,
        rollouts.ContextRefined,
    )
}


class Unknown(Event, frozen=True):
    """An event from a newer rung or another program. Consumers pass over it."""

    data: Any


_DECODERS = {name: msgspec.json.Decoder(kind) for name, kind in TYPES.items()}


def decode(type_name: str, body: bytes) -> Event:
    if decoder := _DECODERS.get(type_name):
        try:
            return decoder.decode(body)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            logger.error("passing over a malformed %s: %s", type_name, error)
    return Unknown(body.decode(errors="replace"))
