"""Turn a batch of events into one statement, which carries all rows and the new position."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from operator import itemgetter
from typing import Any

import msgspec
from sqlalchemy import Table

from ..events.envelope import Record
from . import tables
from .rows import Row, event_row, rows_of

# The log keeps the true bytes, and Postgres has no NUL in text.
_NUL = re.compile(rb"(\\\\)|\\u0000")

Statement = tuple[bytes, list[Any]]


def statement_for(batch: list[Record]) -> Statement:
    groups = _grouped(batch)
    parts = [_insert(tables.events, frozenset(tables.events.columns.keys()))]
    parts += [_insert(table, columns) + _or_update(table, columns) for table, columns in groups]
    steps = ", ".join(f"part{number} AS ({part})" for number, part in enumerate(parts))
    moved = f"UPDATE {tables.projection.name} SET seq = %s, event_id = %s, halted = NULL"
    rows = [[event_row(record) for record in batch], *groups.values()]
    return f"WITH {steps} {moved}".encode(), [*map(_json, rows), batch[-1].seq, batch[-1].id]


def _grouped(batch: list[Record]) -> dict[tuple[Table, frozenset[str]], list[Row]]:
    """One merged row for each key, grouped by the columns that they set."""
    merged: dict[tuple[Table, Any], Row] = {}
    for record in batch:
        for table, row in rows_of(record):
            merged.setdefault((table, _key_of(table)(row)), row).update(row)
    groups: dict[tuple[Table, frozenset[str]], list[Row]] = defaultdict(list)
    for (table, _), row in merged.items():
        groups[table, frozenset(row)].append(row)
    return groups


@cache
def _key_of(table: Table) -> Callable[[Row], Any]:
    return itemgetter(*table.primary_key.columns.keys())


@cache
def _insert(table: Table, columns: frozenset[str]) -> str:
    names = ", ".join(f'"{name}"' for name in sorted(columns))
    source = f"jsonb_populate_recordset(NULL::{table.name}, %s::jsonb)"
    return f"INSERT INTO {table.name} ({names}) SELECT {names} FROM {source}"


@cache
def _or_update(table: Table, columns: frozenset[str]) -> str:
    key = table.primary_key.columns.keys()
    changes = ", ".join(f'"{name}" = excluded."{name}"' for name in sorted(columns - {*key}))
    return f" ON CONFLICT ({', '.join(key)}) DO UPDATE SET {changes}"


def _json(rows: list[Row]) -> str:
    data = msgspec.json.encode(rows)
    if rb"\u0000" in data:
        data = _NUL.sub(lambda found: found[1] or rb"\ufffd", data)
    return data.decode()
