"""Run `decide` and `enact` for each task that the log has news of."""

import asyncio
import logging
from pathlib import Path

from ...events.aggregate import Aggregate
from ...events.base import Event, TaskEvent
from ...events.envelope import Record
from ...events.log import Log, task_subject
from ...events.loop import Position, position_of
from ...events.trace import span
from ...schemas.errors import RungError
from ..parts.bookmarks import Bookmark
from .decide import End, decide
from .enact import enact
from .state import Task, evolve

logger = logging.getLogger(__name__)

TASKS_AT_ONCE = 32


class Dispatcher:
    def __init__(self, log: Log, bookmark: Path) -> None:
        self._log = log
        self._bookmark = Bookmark(log, bookmark, type(None))
        self._position = Position()
        self._tasks: dict[str, Aggregate[Task | None]] = {}
        self._turns = asyncio.Semaphore(TASKS_AT_ONCE)

    async def start(self) -> Position:
        self._position, _ = await self._bookmark.load() or (Position(), None)
        return self._position

    async def handle(self, batch: list[Record]) -> None:
        news = {
            record.subject: record
            for record in batch
            if isinstance(record.event, TaskEvent)
            and record.subject == task_subject(record.event.task_id)
        }
        async with asyncio.TaskGroup() as group:
            for record in news.values():
                group.create_task(self._advance(record))
        if batch:
            self._position = position_of(batch[-1])
        await self._bookmark.save_now_and_then(self._position, None)

    async def _advance(self, news: Record) -> None:
        subject = news.subject
        task = self._tasks.setdefault(subject, Aggregate(self._log, subject, None, evolve))
        if news.seq > task.seq:
            async with self._turns:
                with span("dispatch", news.traceparent):
                    await task.transact(self._next_event)
        if not task.state or (task.state.ending and news.seq >= task.seq):
            del self._tasks[subject]

    async def _next_event(self, task: Task | None) -> Event | None:
        if not task:
            return None
        try:
            if not (decision := decide(task)):
                return None
            logger.info("%s", decision, extra={"task_id": task.spec.task_id})
            return await enact(task, decision, self._log.blobs)
        except Exception as error:
            # One task must not hold up the others.
            logger.exception("cannot go on", extra={"task_id": task.spec.task_id})
            reason = f"{error!r}; see `rung logs dispatcher`"
            end = End("environment", "rung", str(error) if isinstance(error, RungError) else reason)
            return await enact(task, end, self._log.blobs)
