"""The tables and views. Changing one rebuilds them all, so there are no migrations."""

import hashlib
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Double,
    Integer,
    MetaData,
    Table,
    Text,
)
from sqlalchemy.dialects import postgresql
from sqlalchemy.schema import CreateIndex, CreateTable

metadata = MetaData()


def _key(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _columns(kind: Any, names: str) -> list[Column[Any]]:
    return [Column(name, kind) for name in names.split()]


Time = DateTime(timezone=True)

projection = Table(
    "rung_projection",
    metadata,
    Column("seq", BigInteger),
    *_columns(Text, "event_id fingerprint halted"),
)
events = Table(
    "events",
    metadata,
    _key("seq", BigInteger),
    *_columns(Text, "event_id type subject source"),
    Column("task_id", Text, index=True),
    *_columns(Text, "causation_id traceparent"),
    Column("time", Time),
    Column("data", postgresql.JSONB),
)
tasks = Table(
    "tasks",
    metadata,
    _key("task_id"),
    Column("key", Text, index=True),
    *_columns(
        Text, "label batch_id client objective task_type priority repo outcome cause reason review"
    ),
    *_columns(Text, "review_note forked_from conversation_id"),
    *_columns(Boolean, "imported has_patch"),
    *_columns(Time, "submitted_at ended_at"),
)
batches = Table(
    "batches",
    metadata,
    _key("batch_id"),
    Column("paused", Boolean),
    Column("max_tokens", BigInteger),
    *_columns(Time, "deadline submitted_at finished_at"),
)
batch_tasks = Table(
    "batch_tasks",
    metadata,
    _key("batch_id"),
    _key("task_id"),
    Column("position", Integer),
)
steps = Table(
    "steps",
    metadata,
    _key("task_id"),
    _key("step_id"),
    *_columns(Text, "action role"),
    *_columns(Integer, "attempts won_by"),
    Column("finished_at", Time),
)
llm_calls = Table(
    "llm_calls",
    metadata,
    _key("work_id"),
    Column("task_id", Text, index=True),
    *_columns(Text, "step_id role"),
    *_columns(Integer, "attempt rung"),
    *_columns(BigInteger, "input_tokens cached_tokens output_tokens"),
    Column("estimated", Boolean),
    *_columns(Text, "status finish_reason error host"),
    *_columns(Double, "duration_s busy_s"),
    *_columns(Time, "dispatched_at finished_at"),
)
charges = Table(
    "charges",
    metadata,
    _key("work_id"),
    _key("lease", BigInteger),
    *_columns(Text, "role client"),
    Column("requests", Integer),
    Column("tokens", BigInteger),
    Column("reserved_at", Time),
)
checks = Table(
    "checks",
    metadata,
    _key("work_id"),
    Column("task_id", Text, index=True),
    *_columns(Text, "purpose step_id"),
    Column("attempt", Integer),
)
verdicts = Table(
    "verdicts",
    metadata,
    _key("work_id"),
    _key("gate"),
    *_columns(Text, "status summary host"),
    Column("reused", Boolean),
    Column("duration_s", Double),
    Column("finished_at", Time),
)
model_loads = Table(
    "model_loads",
    metadata,
    _key("seq", BigInteger),
    *_columns(Text, "task_id role model file sha256 host server"),
    *_columns(Text, "flags notes"),
    *_columns(Integer, "context_length threads slots ram_mb vram_mb"),
    Column("duration_s", Double),
    Column("loaded_at", Time),
)
model_unloads = Table(
    "model_unloads",
    metadata,
    _key("seq", BigInteger),
    *_columns(Text, "model file sha256 host cause"),
    Column("calls", Integer),
    *_columns(Double, "resident_s duration_s"),
    Column("unloaded_at", Time),
)
tries = Table(
    "tries",
    metadata,
    _key("task_id"),
    _key("step_id"),
    _key("attempt", Integer),
    *_columns(Text, "role model kind"),
    Column("passed", Boolean),
    Column("seconds", Double),
)
conversations = Table(
    "conversations",
    metadata,
    _key("conversation_id"),
    Column("client", Text),
    *_columns(Time, "updated_at forgotten_at"),
)
messages = Table(
    "messages",
    metadata,
    _key("seq", BigInteger),
    _key("position", Integer),
    *_columns(Text, "conversation_id role"),
    Column("size", BigInteger),
    Column("added_at", Time),
)
explorations = Table(
    "explorations",
    metadata,
    _key("exploration_id"),
    *_columns(Text, "title client cause reason"),
    *_columns(Time, "started_at ended_at"),
)
insights = Table(
    "insights",
    metadata,
    _key("exploration_id"),
    _key("insight_id"),
    Column("thread", Integer),
    *_columns(Text, "text finding verdict original_exploration_id original_insight_id"),
    Column("disputed", Boolean),
)
votes = Table(
    "votes",
    metadata,
    _key("exploration_id"),
    _key("insight_id"),
    _key("round", Integer),
    _key("seat", Integer),
    *_columns(Text, "role vote reason"),
)
datasets = Table(
    "datasets",
    metadata,
    _key("dataset_id"),
    *_columns(postgresql.JSONB, "sources counts left_out"),
    Column("built_at", Time),
)
training_runs = Table(
    "training_runs",
    metadata,
    _key("run_id"),
    *_columns(Text, "goal occasion dataset_id outcome reason"),
    *_columns(Time, "started_at ended_at"),
)
losses = Table(
    "losses",
    metadata,
    _key("task_id"),
    _key("step", Integer),
    Column("loss", Double),
    Column("skipped", Integer),
    Column("device", Text),
)
checkpoints = Table(
    "checkpoints",
    metadata,
    _key("checkpoint_id"),
    *_columns(Integer, "phase step"),
    *_columns(Text, "use base parent_id task_id run_id dataset_id sha256 state_sha256"),
    Column("saved_at", Time),
)
evaluations = Table(
    "evaluations",
    metadata,
    _key("seq", BigInteger),
    _key("metric"),
    _key("rival"),
    *_columns(Text, "checkpoint_id run_id dataset_id verdict"),
    Column("deciding", Boolean),
    Column("pairs", Integer),
    *_columns(Double, "value rival_value tokens rival_tokens t p effect low high power"),
    Column("finished_at", Time),
)
canary_set = Table(
    "canary_set",
    metadata,
    _key("run_id"),
    Column("checkpoint_id", Text),
    Column("value", Double),
    Column("has_dropped", Boolean),
    Column("finished_at", Time),
)
rollouts = Table(
    "rollouts",
    metadata,
    _key("seq", BigInteger),
    *_columns(Text, "checkpoint_id use reason"),
    Column("percent", Integer),
    Column("started_at", Time),
)
task_checkpoints = Table(
    "task_checkpoints",
    metadata,
    _key("task_id"),
    _key("use"),
    *_columns(Text, "checkpoint_id trial"),
    Column("percent", Integer),
)

VIEWS = {
    "gate_results": """
        SELECT work_id, task_id, purpose, step_id, attempt, gate, status,
               status = 'passed' AS passed, summary, reused, host, duration_s, finished_at
        FROM checks JOIN verdicts USING (work_id)
    """,
    "quota_usage": """
        SELECT role, client, per, date_trunc(per, reserved_at, 'UTC') AS window_start,
               sum(requests) AS requests, sum(tokens)::bigint AS tokens
        FROM charges CROSS JOIN (VALUES ('minute'), ('hour'), ('day')) AS periods (per)
        GROUP BY 1, 2, 3, 4
    """,
}


def definitions() -> list[str]:
    """The statements that create everything but the indexes."""
    tables = [_sql(CreateTable(table)) for table in metadata.sorted_tables]
    return [*tables, *(f"CREATE VIEW {name} AS {sql}" for name, sql in VIEWS.items())]


def indexes() -> list[str]:
    return sorted(_sql(CreateIndex(i)) for table in metadata.sorted_tables for i in table.indexes)


def fingerprint() -> str:
    return hashlib.sha256("".join([*definitions(), *indexes()]).encode()).hexdigest()


def _sql(statement: CreateTable | CreateIndex) -> str:
    return str(statement.compile(dialect=postgresql.dialect()))
