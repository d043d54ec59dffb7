"""A worker takes the work that the scheduler assigns to it, and records each result once."""

import asyncio
import logging
import socket
import uuid
from typing import Protocol

from ...events import live
from ...events.aggregate import history
from ...events.base import Event, TaskEvent, Withdrawal, WorkRequest, WorkResult
from ...events.envelope import Record
from ...events.log import Log, task_subject
from ...events.loop import Position, consume, position_of
from ...events.scheduling import Assignment, WorkAssigned
from ...events.task import TaskSubmitted
from ...events.trace import span
from ...schemas.errors import RungError

logger = logging.getLogger(__name__)

HEARTBEAT_S = 0.5
HOST = socket.gethostname()


class Job:
    """One piece of assigned work, with the history of the task that owns it."""

    def __init__(self, log: Log, assignment: Assignment) -> None:
        self.log = log
        self.work_id = assignment.work_id
        self.task_id = assignment.task_id
        self._history = history(log, task_subject(assignment.task_id))
        self._cause: Record | None = None

    @property
    def events(self) -> list[Event]:
        return self._history.state

    @property
    def task(self) -> TaskSubmitted:
        return next(event for event in self.events if isinstance(event, TaskSubmitted))

    @property
    def request(self) -> WorkRequest:
        return next(e for e in self.events if isinstance(e, WorkRequest) and self._is_about(e))

    @property
    def results(self) -> list[WorkResult]:
        return [e for e in self.events if isinstance(e, WorkResult) and self._is_about(e)]

    @property
    def settled(self) -> bool:
        withdrawn = (self.work_id in e.withdrawn for e in self.events if isinstance(e, Withdrawal))
        return any(withdrawn) or any(result.completes_work for result in self.results)

    async def load(self) -> str | None:
        """Read the history, and return the trace context of the request."""
        records = await self._history.refresh()
        self._cause = next(record for record in records if record.event is self.request)
        return self._cause.traceparent

    async def record(self, event: TaskEvent) -> None:
        """Append, unless the work was withdrawn or another worker got there first."""

        async def unless_late(events: list[Event]) -> Event | None:
            parts = {result.part for result in self.results}
            beaten = isinstance(event, WorkResult) and event.part in parts
            return None if self.settled or beaten or events[-1] is event else event

        await self._history.transact(unless_late, cause=self._cause and self._cause.id)

    async def show(self, progress: live.Tokens | live.Activity) -> None:
        await live.announce(self.log.connection, live.live_subject(self.task_id), progress)

    def _is_about(self, event: WorkRequest | WorkResult) -> bool:
        return event.work_id == self.work_id


class Trade(Protocol):
    """A kind of work."""

    kind: str
    slots: int

    async def perform(self, job: Job) -> None:
        """Do the work and record its results."""
        ...

    def failure(self, job: Job, reason: str) -> WorkResult:
        """The result that says that the work could not be done here."""
        ...


class Worker:
    def __init__(self, log: Log, trade: Trade, name: str) -> None:
        self._log = log
        self._trade = trade
        self._heartbeat = live.Heartbeat(
            f"{name}/{uuid.uuid4().hex[:8]}", name, trade.kind, trade.slots
        )
        self._group = asyncio.TaskGroup()
        self._running: dict[str, asyncio.Task[None]] = {}

    async def run(self) -> None:
        async with self._group:
            await consume(self._log, self)

    async def start(self) -> Position:
        # Nothing is assigned to this id before its first heartbeat, so the past is of no concern.
        end = position_of(await self._log.last())
        self._group.create_task(self._beat())
        return end

    async def handle(self, batch: list[Record]) -> None:
        for record in batch:
            match record.event:
                case WorkAssigned(assignments=assignments):
                    for assignment in assignments:
                        self._take(assignment)
                case Withdrawal(withdrawn=work_ids):
                    for work_id in self._running.keys() & work_ids:
                        self._running[work_id].cancel()

    def _take(self, assignment: Assignment) -> None:
        work_id = assignment.work_id
        if assignment.worker == self._heartbeat.id and work_id not in self._running:
            self._running[work_id] = self._group.create_task(self._do(Job(self._log, assignment)))
            self._running[work_id].add_done_callback(lambda _: self._running.pop(work_id))

    async def _do(self, job: Job) -> None:
        parent = await job.load()
        if job.settled:
            return
        logger.info("started", extra={"work_id": job.work_id})
        with span(f"perform {self._trade.kind}", parent):
            try:
                await self._trade.perform(job)
            except RungError as error:
                logger.warning("%s", error, extra={"work_id": job.work_id})
                await job.record(self._trade.failure(job, str(error)))
            except Exception as error:
                logger.exception("failed", extra={"work_id": job.work_id})
                reason = f"{error!r}; see `rung logs {self._log.connection.name}`"
                await job.record(self._trade.failure(job, reason))

    async def _beat(self) -> None:
        while True:
            await live.announce(self._log.connection, live.HEARTBEAT_SUBJECT, self._heartbeat)
            await asyncio.sleep(HEARTBEAT_S)
