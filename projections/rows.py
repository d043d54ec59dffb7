"""What each event means for the tables: a row's key, and the columns that it sets."""

from collections.abc import Iterator
from typing import Any

import msgspec
from sqlalchemy import Table

from ..events.base import Event, TaskEvent, Withdrawal
from ..events.batches import BatchSubmitted, ReviewGiven
from ..events.calls import LlmFailed, LlmResponded, ModelLoaded, StepDispatched
from ..events.envelope import Record
from ..events.gates import GateFinished, GatesRequested
from ..events.planning import PlanAccepted
from ..events.task import StepFinished, TaskEnded, TaskSubmitted
from ..events.training import CheckpointSaved, EvaluationFinished
from . import tables

Row = dict[str, Any]


def rows_of(record: Record) -> Iterator[tuple[Table, Row]]:
    event, time = record.event, record.time
    yield tables.events, _event_row(record)
    match event:
        case TaskSubmitted():
            yield _row(tables.tasks, event, submitted_at=time)
            yield from _step_rows(event)
        case PlanAccepted():
            yield _row(tables.steps, event, won_by=event.attempt, finished_at=time)
            yield from _step_rows(event)
        case BatchSubmitted():
            for position, task_id in enumerate(event.task_ids, 1):
                yield _row(tables.batch_tasks, event, task_id=task_id, position=position)
        case ReviewGiven():
            yield _row(tables.tasks, event, review=event.verdict)
        case StepDispatched():
            yield _row(tables.steps, event, attempts=event.attempt)
            yield _row(tables.llm_calls, event, status="waiting", dispatched_at=time)
        case ModelLoaded():
            yield _row(tables.model_loads, event, seq=record.seq, loaded_at=time)
        case LlmResponded():
            yield _row(tables.llm_calls, event, status="responded", finished_at=time)
        case LlmFailed():
            yield _row(
                tables.llm_calls, event, status="failed", error=event.reason, finished_at=time
            )
        case GatesRequested():
            yield _row(tables.checks, event)
        case GateFinished():
            yield _row(tables.verdicts, event, finished_at=time)
        case StepFinished():
            yield _row(tables.steps, event, won_by=event.attempt, finished_at=time)
        case TaskEnded():
            yield _row(tables.tasks, event, ended_at=time)
        case CheckpointSaved():
            yield _row(tables.checkpoints, event, sha256=event.weights.sha256, saved_at=time)
        case EvaluationFinished():
            yield _row(tables.evaluations, event, seq=record.seq, finished_at=time)
    if isinstance(event, Withdrawal):
        for work_id in event.withdrawn:
            if work_id.endswith("/call"):
                yield _row(tables.llm_calls, event, work_id=work_id, status="withdrawn")


def _step_rows(event: TaskSubmitted | PlanAccepted) -> Iterator[tuple[Table, Row]]:
    for step in event.steps:
        yield _row(tables.steps, event, step_id=step.id, action=step.action, attempts=0)


def _row(table: Table, event: Event, **more: Any) -> tuple[Table, Row]:
    """The event's fields that the table has columns for, and more."""
    fields = {k: v for k, v in msgspec.structs.asdict(event).items() if k in table.columns}
    return table, _storable(fields | more)


def _event_row(record: Record) -> Row:
    return {
        "seq": record.seq,
        "event_id": record.id,
        "type": record.type,
        "subject": record.subject,
        "source": record.headers.get("ce-source"),
        "task_id": record.event.task_id if isinstance(record.event, TaskEvent) else None,
        "causation_id": record.cause,
        "traceparent": record.traceparent,
        "time": record.time,
        "data": _storable(msgspec.to_builtins(record.event)),
    }


def _storable(value: Any) -> Any:
    """Postgres has no NUL in text and no integer past 64 bits. The log keeps the true values."""
    match value:
        case str():
            return value.replace("\0", "\N{REPLACEMENT CHARACTER}")
        case int() if abs(value) >= 2**63:
            return None
        case dict():
            return {_storable(name): _storable(item) for name, item in value.items()}
        case list():
            return [_storable(item) for item in value]
    return value
