"""The queries behind the web page. Each gives a screenful, however long the log is."""

from datetime import timedelta
from typing import Any

from ..events.task import RETRY_KEY
from .queries import Queries, Rows

PAGE_ROWS = 50
BATCHES_SHOWN = 20
# How far back a chart looks, and the time that one of its bars stands for.
WINDOWS = {
    "hour": (timedelta(hours=1), timedelta(minutes=2)),
    "day": (timedelta(days=1), timedelta(hours=1)),
    "week": (timedelta(days=7), timedelta(hours=6)),
    "month": (timedelta(days=30), timedelta(days=1)),
}
# Unless told, a chart takes the shortest window that holds this many of the newest tasks.
TASKS_CHARTED = 200

# As in `rung report`, a task that was retried counts as its newest try.
_MEMBERS = f"""
    tried (batch_id, position, task_id) AS (
        SELECT batch_id, position, task_id FROM batch_tasks WHERE batch_id = ANY (%(batches)s)
        UNION ALL
        SELECT tried.batch_id, position, tasks.task_id
        FROM tried JOIN tasks ON key = '{RETRY_KEY}' || tried.task_id
    ), members AS (
        SELECT * FROM tried WHERE NOT EXISTS (
            SELECT FROM tasks WHERE key = '{RETRY_KEY}' || tried.task_id)
    )"""
_STATE = """coalesce(outcome, CASE WHEN EXISTS (
    SELECT FROM llm_calls c WHERE c.task_id = tasks.task_id AND status <> 'waiting'
) THEN 'running' ELSE 'not started' END)"""
_KIND = f"""CASE WHEN imported THEN 'imported' WHEN forked_from IS NOT NULL THEN 'fork'
                 WHEN starts_with(key, '{RETRY_KEY}') THEN 'retry' END"""
_AWAITS_REVIEW = "(has_patch AND review IS NULL AND task_type NOT IN ('check', 'rebuild'))"


async def tasks(
    queries: Queries, batch_id: str | None, state: str | None, search: str, page: int
) -> dict[str, Any]:
    """The newest first, or a batch's in their order. `state` may also be `review`."""
    source = "tasks JOIN members USING (task_id)" if batch_id else "tasks"
    order = "position" if batch_id else "submitted_at DESC, task_id"
    wanted = {"batches": [batch_id], "state": state, "search": search, "skip": page * PAGE_ROWS}
    found = f"""WITH RECURSIVE {_MEMBERS}, found AS (
        SELECT tasks.*, {"position" if batch_id else "0"} AS position,
               {_STATE} AS state, {_AWAITS_REVIEW} AS awaits_review
        FROM {source}
        WHERE %(search)s = '' OR starts_with(task_id, lower(%(search)s)) OR key = %(search)s
              OR starts_with(tasks.batch_id, lower(%(search)s))
              OR strpos(lower(objective), lower(%(search)s)) > 0)"""
    counts = await queries.sql(
        f"""{found} SELECT state, count(*), count(*) FILTER (WHERE awaits_review) AS review
            FROM found GROUP BY 1""",
        wanted,
    )
    rows = await queries.sql(
        f"""{found}, shown AS (
                SELECT * FROM found WHERE %(state)s::text IS NULL OR state = %(state)s
                                          OR (%(state)s = 'review' AND awaits_review)
                ORDER BY {order} LIMIT {PAGE_ROWS} OFFSET %(skip)s)
            SELECT task_id, batch_id, left(objective, 300) AS objective, task_type, state, cause,
                   review, submitted_at, ended_at, calls, role, {_KIND} AS kind
            FROM shown, LATERAL (
                SELECT count(*) AS calls, (array_agg(role ORDER BY dispatched_at DESC))[1] AS role
                FROM llm_calls WHERE task_id = shown.task_id AND status = 'responded') AS called
            ORDER BY {order}""",
        wanted,
    )
    by_state = {row["state"]: row["count"] for row in counts}
    to_review = sum(row["review"] for row in counts)
    return {"rows": rows, "counts": by_state, "to_review": to_review, "page_rows": PAGE_ROWS}


async def batches(queries: Queries, batch_id: str | None) -> Rows:
    """The one, or else the newest, each with how many of its tasks are in which state."""
    rows = await queries.sql(
        f"""SELECT batch_id, paused, submitted_at, finished_at FROM batches
            WHERE submitted_at IS NOT NULL AND batch_id = coalesce(%s, batch_id)
            ORDER BY submitted_at DESC LIMIT {BATCHES_SHOWN}""",
        [batch_id],
    )
    counts = await queries.sql(
        f"""WITH RECURSIVE {_MEMBERS}
            SELECT members.batch_id, {_STATE} AS state, count(*)
            FROM members JOIN tasks USING (task_id) GROUP BY 1, 2""",
        {"batches": [row["batch_id"] for row in rows]},
    )
    for row in rows:
        own = (it for it in counts if it["batch_id"] == row["batch_id"])
        row["counts"] = {it["state"]: it["count"] for it in own}
    return rows


async def surroundings(queries: Queries, task_id: str) -> dict[str, Any]:
    """Its verdict, the next patch that has none, and its forks and other tries."""
    (row,) = await queries.sql(
        f"""SELECT review, review_note,
                (SELECT task_id FROM tasks
                 WHERE batch_id IS NOT DISTINCT FROM own.batch_id AND task_id <> own.task_id
                       AND {_AWAITS_REVIEW}
                 ORDER BY submitted_at < own.submitted_at, submitted_at LIMIT 1) AS next_to_review,
                ARRAY(SELECT task_id FROM tasks WHERE forked_from = own.task_id
                      ORDER BY submitted_at) AS forks,
                (SELECT task_id FROM tasks WHERE key = '{RETRY_KEY}' || own.task_id) AS retried_as,
                substring(key FROM '^{RETRY_KEY}([0-9a-f]{{20}})$') AS retry_of
            FROM tasks own WHERE task_id = %s""",
        [task_id],
    )
    return row


async def trend(queries: Queries, window: str | None) -> dict[str, Any]:
    """By tries: the tasks of a batch that pass end first, so a rate of tasks would flatter it."""
    span, bar = WINDOWS[window := window or await _fitting_window(queries)]
    bars = await queries.sql(
        """WITH bars AS (
               SELECT generate_series(date_bin(%(bar)s, now() - %(span)s, 'epoch'), now(), %(bar)s)
                      AS at
           ), tried AS (
               SELECT date_bin(%(bar)s, finished_at, 'epoch') AS at, count(*) AS tries,
                      sum(passed::int) AS passed, sum(seconds) AS seconds
               FROM tries JOIN llm_calls USING (task_id, step_id, attempt)
               WHERE finished_at >= now() - %(span)s GROUP BY 1
           ), ended AS (
               SELECT date_bin(%(bar)s, ended_at, 'epoch') AS at, count(*) AS verified FROM tasks
               WHERE outcome = 'verified' AND ended_at >= now() - %(span)s
                     AND EXISTS (SELECT FROM tries WHERE task_id = tasks.task_id) GROUP BY 1)
           SELECT at, coalesce(tries, 0) AS tries, coalesce(passed, 0) AS passed,
                  coalesce(seconds, 0) AS seconds, coalesce(verified, 0) AS verified
           FROM bars LEFT JOIN tried USING (at) LEFT JOIN ended USING (at) ORDER BY at""",
        {"span": span, "bar": bar},
    )
    return {"window": window, "windows": [*WINDOWS], "bars": bars}


async def _fitting_window(queries: Queries) -> str:
    (row,) = await queries.sql(
        f"""SELECT coalesce(now() - min(submitted_at), '0') AS age FROM (
                SELECT submitted_at FROM tasks WHERE task_type = 'code' AND NOT imported
                ORDER BY submitted_at DESC LIMIT {TASKS_CHARTED}) AS newest"""
    )
    fitting = (name for name, (span, _) in WINDOWS.items() if span >= row["age"])
    return next(fitting, "month")


async def roles(queries: Queries) -> Rows:
    """What each has done in this home."""
    return await queries.sql(
        """SELECT * FROM (
               SELECT role, count(*) AS calls,
                      sum(output_tokens)::float / nullif(sum(busy_s), 0) AS tokens_per_s
               FROM llm_calls JOIN tasks USING (task_id)
               WHERE status = 'responded' AND NOT imported GROUP BY 1) AS called
           FULL JOIN (SELECT role, count(*) AS tries, sum(passed::int) AS passed
                      FROM tries GROUP BY 1) AS tried USING (role)
           FULL JOIN (SELECT role, count(*) AS loads, avg(duration_s) AS load_s
                      FROM model_loads GROUP BY 1) AS loaded USING (role)"""
    )
