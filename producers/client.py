"""The one client behind every front end: submit, follow, cancel and look up tasks."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any

from ..consumers.dispatcher.state import Task, evolve
from ..events.connection import connect
from ..events.envelope import Record
from ..events.inbox import Inbox, task_id_for
from ..events.log import Log, rejection_subject, task_subject
from ..events.loop import position_of
from ..events.task import TaskEnded, TaskRejected
from ..ops import stack
from ..ops.home import Home
from ..ops.plan import Plan
from ..projections.queries import Queries, reading
from ..schemas.errors import BadInput, Unavailable

PATIENCE_S = 30
INTAKE_TIMEOUT_S = 120
POLL_S = 0.02
WATCH_STACK_S = 1


@dataclass(frozen=True)
class Receipt:
    """`is_new` is false if the task's key was known, so that the earlier task stands."""

    task_id: str
    is_new: bool


@dataclass(frozen=True)
class Client:
    home: Home
    plan: Plan
    log: Log

    async def submit(self, letter: dict[str, Any]) -> Receipt:
        """Post a task, and wait for intake's answer."""
        letter_id = await Inbox(self.log.connection).post("task", letter)
        task_id = task_id_for(letter.get("key"), letter_id)
        deadline = time.monotonic() + INTAKE_TIMEOUT_S
        while time.monotonic() < deadline:
            if records := await self.log.read(task_subject(task_id)):
                return Receipt(task_id, is_new=records[0].cause == letter_id)
            for record in await self.log.read(rejection_subject(task_id)):
                if record.cause == letter_id and isinstance(record.event, TaskRejected):
                    raise (BadInput if record.event.cause == "input" else Unavailable)(
                        record.event.reason
                    )
            await asyncio.sleep(POLL_S)
        raise Unavailable(f"task {task_id} waits in the inbox", fix="see `rung logs intake`")

    async def cancel(self, task_id: str) -> None:
        await Inbox(self.log.connection).post("cancel", {"task_id": task_id})

    async def follow(self, task_id: str) -> AsyncGenerator[Record]:
        """A task's events, from its first to its last."""
        async with aclosing(self.log.follow(0, task_subject(task_id))) as batches:
            async for batch in batches:
                for record in batch:
                    yield record
                    if isinstance(record.event, TaskEnded):
                        return

    async def task(self, task_id: str) -> Task:
        records = await self.log.read(task_subject(task_id))
        if task := reduce(evolve, (record.event for record in records), None):
            return task
        raise BadInput(f"there is no task {task_id}")

    async def resolve(self, prefix: str) -> str:
        """The one task id that starts with `prefix`."""
        async with self.queries() as queries:
            ids = await queries.task_ids(prefix) if prefix.isalnum() else []
        if len(ids) > 1:
            raise BadInput(
                f"{prefix} fits several tasks: {', '.join(ids)}", fix="give more of the id"
            )
        if not ids:
            raise BadInput(f"no task's id starts with {prefix!r}", fix="see `rung list`")
        return ids[0]

    @asynccontextmanager
    async def queries(self) -> AsyncIterator[Queries]:
        """The tables, once they hold everything that the log holds now."""
        end = position_of(await self.log.last())
        async with reading(self.plan.database.client) as queries:
            await queries.caught_up(end.seq)
            yield queries


@asynccontextmanager
async def open_client(home: Home, plan: Plan) -> AsyncIterator[Client]:
    """Connect to a running stack, and keep it running for as long as the block lasts."""

    async def watch_stack() -> None:
        while True:
            await asyncio.sleep(WATCH_STACK_S)
            await asyncio.to_thread(stack.revive, home)

    async with connect(plan.nats.client, "client", PATIENCE_S) as connection:
        try:
            async with asyncio.TaskGroup() as group:
                watcher = group.create_task(watch_stack())
                yield Client(home, plan, Log(connection))
                watcher.cancel()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from errors.exceptions[0].__cause__
