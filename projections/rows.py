"""What each event means for the tables: a row's key, and the columns that it sets."""

import shlex
from collections.abc import Iterator
from functools import cache
from statistics import fmean
from typing import Any

from msgspec import Struct
from sqlalchemy import Table

from ..events import explorations as of
from ..events import training
from ..events.base import Withdrawal, WorkResult
from ..events.batches import (
    BatchFinished,
    BatchLimited,
    BatchPaused,
    BatchResumed,
    BatchSubmitted,
    ReviewGiven,
)
from ..events.calls import LlmFailed, LlmResponded, StepDispatched
from ..events.checkpoints import CheckpointSaved, LossesMeasured
from ..events.conversations import ConversationForgotten, MessagesAdded
from ..events.envelope import Record
from ..events.gates import GateFinished, GatesRequested
from ..events.models import ModelLoaded, ModelUnloaded
from ..events.planning import PlanAccepted
from ..events.rollouts import CheckpointChosen, RolledBack, RolloutAdvanced
from ..events.scheduling import WorkAssigned, WorkDeferred, WorkRefused
from ..events.task import StepFinished, TaskEnded, TaskSubmitted
from . import tables

Row = dict[str, Any]
Rows = Iterator[tuple[Table, Row]]


# They tell of this home's quotas, hosts, ladders and checkpoints.
_OWN_TABLES = (
    tables.charges,
    tables.model_loads,
    tables.tries,
    tables.checkpoints,
    tables.task_checkpoints,
)


def rows_of(record: Record) -> Rows:
    """Besides its row in `events`."""
    rows = _all_rows(record)
    return (row for row in rows if row[0] not in _OWN_TABLES) if record.is_imported else rows


def _all_rows(record: Record) -> Rows:
    """The commonest events come first."""
    time = record.time_text
    match event := record.event:
        case StepDispatched():
            yield _row(tables.steps, event, attempts=event.attempt)
            yield _row(tables.llm_calls, event, status="waiting", dispatched_at=time)
            yield from _try_rows(event)
        case WorkAssigned():
            for given in filter(lambda given: given.role, event.assignments):
                yield _row(
                    tables.charges, given, lease=record.seq, requests=1, reserved_at=event.at
                )
        case LlmResponded():
            yield _row(tables.llm_calls, event, status="responded", finished_at=time)
            yield from _settlement(event)
        case GateFinished():
            yield _row(tables.verdicts, event, finished_at=time)
        case GatesRequested():
            yield _row(tables.checks, event)
        case StepFinished():
            yield _row(tables.steps, event, won_by=event.attempt, finished_at=time)
        case TaskSubmitted():
            past = {"forked_from": event.origin and event.origin.task_id}
            yield _row(tables.tasks, event, submitted_at=time, imported=record.is_imported, **past)
            if record.is_imported:  # Its key and its batch are another home's.
                yield tables.tasks, {"task_id": event.task_id, "key": None, "batch_id": None}
            yield from _step_rows(event)
        case TaskEnded():
            yield _row(tables.tasks, event, ended_at=time, has_patch=bool(event.patch))
            yield from _try_rows(event)
        case PlanAccepted():
            yield _row(tables.steps, event, won_by=event.attempt, finished_at=time)
            yield from _step_rows(event)
        case LlmFailed() | WorkRefused() if event.work_id.endswith("/call"):
            yield _row(
                tables.llm_calls, event, status="failed", error=event.reason, finished_at=time
            )
            yield from _settlement(event)
        case WorkDeferred():
            yield from _settlement(event)
        case ModelLoaded():
            texts = {"flags": shlex.join(event.flags), "notes": "\n".join(event.notes)}
            yield _row(tables.model_loads, event, seq=record.seq, loaded_at=time, **texts)
        case ModelUnloaded():
            yield _row(tables.model_unloads, event, seq=record.seq, unloaded_at=time)
        case BatchSubmitted():
            yield _row(tables.batches, event, submitted_at=time)
            for position, task_id in enumerate(event.task_ids, 1):
                yield _row(tables.batch_tasks, event, task_id=task_id, position=position)
        case BatchPaused() | BatchResumed():
            yield _row(tables.batches, event, paused=isinstance(event, BatchPaused))
        case BatchLimited():
            yield _row(tables.batches, event)
        case BatchFinished():
            yield _row(tables.batches, event, finished_at=time)
        case ReviewGiven():
            yield _row(tables.tasks, event, review=event.verdict, review_note=event.note)
        case MessagesAdded():
            yield _row(tables.conversations, event, updated_at=time)
            for position, said in enumerate(event.messages, 1):
                place = {"seq": record.seq, "position": position, "added_at": time}
                yield _row(tables.messages, event, role=said.role, size=said.message.size, **place)
        case ConversationForgotten():
            yield _row(tables.conversations, event, forgotten_at=time)
        case of.ExplorationEvent():
            yield from _exploration_rows(event, time)
        case _:
            yield from _learning_rows(record)
    if isinstance(event, Withdrawal):
        for work_id in event.withdrawn:
            if work_id.endswith("/call"):
                yield _row(tables.llm_calls, event, work_id=work_id, status="withdrawn")


def _exploration_rows(event: of.ExplorationEvent, time: str) -> Rows:
    match event:
        case of.ExplorationStarted():
            not_ended = dict.fromkeys(("cause", "reason", "ended_at"))
            yield _row(tables.explorations, event, started_at=time, **not_ended)
        case of.ExplorationEnded():
            yield _row(tables.explorations, event, ended_at=time)
        case of.ThreadEnded():
            for it in event.insights:
                yield _row(tables.insights, event, insight_id=it.insight_id, text=it.text)
        case of.InsightCompared(original=of.Known(exploration_id, insight_id)):
            link = {"original_exploration_id": exploration_id, "original_insight_id": insight_id}
            yield _row(tables.insights, event, **link)
        case of.InsightChecked() | of.InsightJudged():
            yield _row(tables.insights, event)
        case of.VoteCast():
            yield _row(tables.votes, event)


def _learning_rows(record: Record) -> Rows:
    time = record.time_text
    match event := record.event:
        case CheckpointChosen():
            chosen = event.checkpoint and event.checkpoint.checkpoint_id
            yield _row(tables.task_checkpoints, event, checkpoint_id=chosen)
        case LossesMeasured():
            for step, loss in enumerate(event.losses, event.step - len(event.losses) + 1):
                yield _row(tables.losses, event, step=step, loss=loss)
        case CheckpointSaved():
            hashes = {
                "sha256": event.weights.sha256,
                "state_sha256": event.state and event.state.sha256,
            }
            yield _row(tables.checkpoints, event, saved_at=time, **hashes)
        case training.DatasetBuilt():
            yield _row(tables.datasets, event, built_at=time)
        case training.TrainingStarted():
            yield _row(tables.training_runs, event, started_at=time)
        case training.TrainingEnded():
            yield _row(tables.training_runs, event, ended_at=time)
        case training.EvaluationFinished():
            _, shared = _row(tables.evaluations, event, seq=record.seq, finished_at=time)
            for it in event.comparisons:
                yield _row(
                    tables.evaluations, it, checkpoint_id=event.checkpoint.checkpoint_id, **shared
                )
        case training.CanarySetScored():
            value = fmean(event.rates.values()) if event.rates else None
            yield _row(tables.canary_set, event, value=value, finished_at=time)
        case RolloutAdvanced() | RolledBack():
            percent = event.percent if isinstance(event, RolloutAdvanced) else 0
            about = {"seq": record.seq, "percent": percent, "reason": event.reason}
            yield _row(tables.rollouts, event.checkpoint, started_at=time, **about)


def _settlement(result: WorkResult) -> Rows:
    requests, tokens = result.cost
    if result.lease and tokens is not None:
        yield _row(tables.charges, result, requests=requests, tokens=tokens)


def _try_rows(event: StepDispatched | TaskEnded) -> Rows:
    for tried in event.tries:
        yield _row(tables.tries, tried, task_id=event.task_id)


def _step_rows(event: TaskSubmitted | PlanAccepted) -> Rows:
    for step in event.steps:
        yield _row(tables.steps, event, step_id=step.id, action=step.action, attempts=0)


def _row(table: Table, source: Struct, **row: Any) -> tuple[Table, Row]:
    """Fill up a row with the fields that the table has columns for."""
    for name in _shared(table, type(source)):
        if name not in row:
            row[name] = getattr(source, name)
    return table, row


@cache
def _shared(table: Table, kind: type[Struct]) -> list[str]:
    return [name for name in kind.__struct_fields__ if name in table.columns]
