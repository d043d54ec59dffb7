"""The consumer that keeps the tables up to date, and rebuilds them."""

import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any

from sqlalchemy import Table, func, inspect, select
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from ..events.envelope import Record
from ..events.log import Log
from ..events.loop import Diverged, Position, consume
from ..schemas.errors import Unavailable
from . import tables
from .queries import open_database
from .rows import Row, rows_of

IDLE_CHECK_S = 1

_WRITER_LOCK = int.from_bytes(b"rung")


class Projector:
    def __init__(self, log: Log, database_url: str) -> None:
        self._log = log
        self._seq = 0
        self._checked_at = 0.0
        self._engine: AsyncEngine = create_async_engine(
            "postgresql+psycopg://",
            async_creator=lambda: open_database(database_url),
            pool_pre_ping=True,
        )

    async def run(self) -> None:
        try:
            await consume(self._log, self)
        except Diverged as error:
            async with self._writing() as database:
                unless_rebuilt = tables.projection.c.event_id == error.position.id
                halt = tables.projection.update().where(unless_rebuilt).values(halted=str(error))
                await database.execute(halt)
            raise
        finally:
            await self._engine.dispose()

    async def start(self) -> Position:
        async with self._writing() as database:
            if not await _is_current(database):
                await _recreate(database)
            stored = (await database.execute(select(tables.projection))).one()
        self._seq = stored.seq
        return Position(stored.seq, stored.event_id)

    async def handle(self, batch: list[Record]) -> None:
        # Also when idle: a crash of Postgres can take back its last commits.
        if batch or time.monotonic() - self._checked_at > IDLE_CHECK_S:
            async with self._writing() as database:
                await _project(database, batch, after=self._seq)
            self._seq = batch[-1].seq if batch else self._seq
            self._checked_at = time.monotonic()

    async def rebuild(self) -> int:
        """Replace every table in one transaction, and return the number of events."""
        count = 0
        try:
            async with self._writing() as database, aclosing(self._log.follow(0)) as batches:
                await _recreate(database)
                while batch := await anext(batches):
                    await _project(database, batch, after=0)
                    count += len(batch)
        finally:
            await self._engine.dispose()
        return count

    @asynccontextmanager
    async def _writing(self) -> AsyncIterator[AsyncConnection]:
        async with self._engine.begin() as database:
            await database.execute(select(func.pg_advisory_xact_lock(_WRITER_LOCK)))
            yield database


async def _project(database: AsyncConnection, batch: list[Record], after: int) -> None:
    """Write the rows and the position together, so that no event counts twice or never."""
    position = (await database.execute(select(tables.projection.c.seq))).scalar_one()
    if position < after:
        raise Unavailable(f"the tables are at sequence {position}, behind {after}")
    # A rebuild may have gone past this batch already.
    fresh = [record for record in batch if record.seq > position]
    if not fresh:
        return
    for (table, columns), rows in _grouped(fresh).items():
        upsert = insert(table)
        changes = {name: upsert.excluded[name] for name in columns}
        await database.execute(upsert.on_conflict_do_update(table.primary_key, set_=changes), rows)
    moved = tables.projection.update().values(seq=fresh[-1].seq, event_id=fresh[-1].id, halted=None)
    await database.execute(moved)


def _grouped(batch: list[Record]) -> dict[tuple[Table, frozenset[str]], list[Row]]:
    """One merged row for each key, grouped so that each group is one statement."""
    merged: dict[tuple[Table, tuple[Any, ...]], Row] = defaultdict(dict)
    for record in batch:
        for table, row in rows_of(record):
            merged[table, tuple(row[column.name] for column in table.primary_key)] |= row
    groups: dict[tuple[Table, frozenset[str]], list[Row]] = defaultdict(list)
    for (table, _), row in merged.items():
        groups[table, frozenset(row)].append(row)
    return groups


async def _existing(database: AsyncConnection) -> set[str]:
    tables_there = await database.run_sync(lambda sync: inspect(sync).get_table_names())
    views_there = await database.run_sync(lambda sync: inspect(sync).get_view_names())
    return {*tables_there, *views_there} & {*tables.metadata.tables, *tables.VIEWS}


async def _is_current(database: AsyncConnection) -> bool:
    if await _existing(database) != {*tables.metadata.tables, *tables.VIEWS}:
        return False
    return await database.scalar(select(tables.projection.c.fingerprint)) == tables.fingerprint()


async def _recreate(database: AsyncConnection) -> None:
    existing = await _existing(database)
    if existing and tables.projection.name not in existing:
        raise Unavailable(
            f"the database has a table {min(existing)!r} that rung did not make; "
            "point RUNG_DATABASE_URL at a database of rung's own"
        )
    drops = [f"DROP VIEW IF EXISTS {name} CASCADE" for name in tables.VIEWS]
    drops += [f"DROP TABLE IF EXISTS {name} CASCADE" for name in tables.metadata.tables]
    for statement in [*drops, *tables.definitions()]:
        await database.exec_driver_sql(statement)
    start = {"seq": 0, "event_id": "", "fingerprint": tables.fingerprint()}
    await database.execute(tables.projection.insert().values(start))
