"""The one client behind every front end: submit, follow, cancel and look up tasks."""

import asyncio
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from ..consumers.dispatcher.state import Task, evolve
from ..consumers.parts.batches import tasks_of_batch
from ..events.batches import BatchSubmitted
from ..events.connection import connect
from ..events.envelope import Record
from ..events.inbox import Inbox, batch_id_for, task_id_for
from ..events.live import ASK_PREFIX
from ..events.log import Log, batch_subject, rejection_subject, review_subject, task_subject
from ..events.loop import position_of
from ..events.stream import moment
from ..events.task import TaskEnded, TaskRejected
from ..ops import stack
from ..ops.access import Access
from ..ops.home import Home
from ..ops.plan import Plan
from ..schemas.errors import BadInput, Unavailable

if TYPE_CHECKING:
    from ..projections.queries import Queries

PATIENCE_S = 30
INTAKE_TIMEOUT_S = 900
WATCH_STACK_S = 1

Letter = dict[str, Any]


@dataclass(frozen=True)
class Receipt:
    """`is_new` is false if the task's key was known, so that the earlier task stands."""

    task_id: str
    is_new: bool


@dataclass(frozen=True)
class Selection:
    """What an id stands for: one task, or a batch and its tasks."""

    task_ids: list[str]
    batch_id: str | None = None


@dataclass(frozen=True)
class Client:
    home: Home
    plan: Plan
    log: Log
    # Whose quotas its tasks count against.
    name: str

    async def submit(self, letter: Letter) -> Receipt:
        """Post a task, and wait for intake's answer."""
        letter_id = await self._post("task", letter)
        task_id = task_id_for(letter.get("key"), letter_id)
        first = await self._answer(task_subject(task_id), letter_id, task_id, any_cause=True)
        return Receipt(task_id, is_new=first.cause == letter_id)

    async def submit_batch(self, lines: list[tuple[int, Letter]], **limits: object) -> Selection:
        """Post numbered tasks, each with a key, as one letter."""
        task_ids = list(dict.fromkeys(task_id_for(letter["key"], "") for _, letter in lines))
        batch_id, blob = (
            batch_id_for(task_ids),
            await self.log.blobs.put(msgspec.json.encode(lines)),
        )
        await self._say("batch", {"lines": blob} | limits, batch_subject(batch_id), BatchSubmitted)
        return Selection(task_ids, batch_id)

    async def cancel(self, id: str) -> None:
        await self._post("cancel", {"task_id": id})

    async def review(self, task_id: str, verdict: Literal["accepted", "rejected"]) -> None:
        await self._say("review", {"task_id": task_id, "verdict": verdict}, review_subject(task_id))

    async def steer(
        self, wish: Literal["pause", "resume", "limit"], batch_id: str, **limits: object
    ) -> None:
        await self._say(wish, {"batch_id": batch_id} | limits, batch_subject(batch_id))

    async def ask(self, question: Literal["top", "why"], id: str = "") -> dict[str, Any]:
        """Ask the scheduler."""
        answer = await self.log.connection.request(
            f"{ASK_PREFIX}.{question}",
            id.encode(),
            passing=lambda reply: None if reply.data else "the scheduler is behind the log",
        )
        return msgspec.json.decode(answer.data)

    async def follow(self, task_id: str) -> AsyncGenerator[Record]:
        """A task's events, from its first to its last."""
        async with aclosing(self.log.follow_subject(task_subject(task_id))) as batches:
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

    async def select(self, prefix: str) -> Selection:
        """The one task or batch whose id starts with `prefix`."""
        ids = [prefix]
        if not (re.fullmatch("[0-9a-f]{20}", prefix) and await self.log.last(task_subject(prefix))):
            async with self.queries() as queries:
                ids = await queries.ids(prefix) if prefix.isalnum() else []
        if len(ids) > 1:
            raise BadInput(f"{prefix} fits several ids: {', '.join(ids)}", fix="give more of it")
        if not ids:
            raise BadInput(f"no id starts with {prefix!r}", fix="see `rung list`")
        task_ids = await tasks_of_batch(self.log, ids[0])
        return Selection(task_ids, ids[0]) if task_ids else Selection(ids)

    async def resolve(self, prefix: str) -> str:
        """The one task whose id starts with `prefix`."""
        selection = await self.select(prefix)
        if selection.batch_id:
            raise BadInput(f"{prefix} is a batch", fix=f"`rung report {prefix}` lists its tasks")
        return selection.task_ids[0]

    @asynccontextmanager
    async def queries(self) -> AsyncIterator["Queries"]:
        """The tables, once they hold everything that the log holds now."""
        from ..projections.queries import reading

        end = position_of(await self.log.last())
        async with reading(self.plan.database.client) as queries:
            await queries.caught_up(end.seq)
            yield queries

    async def _post(self, kind: str, content: object) -> str:
        return await Inbox(self.log.connection).post(kind, content, self.name)

    async def _say(self, kind: str, content: object, subject: str, last: type = object) -> None:
        """Post a letter, and wait for its event. `last` tells that from those before it."""
        letter_id = await self._post(kind, content)
        await self._answer(subject, letter_id, task_id_for(None, letter_id), kind=last)

    async def _answer(
        self,
        subject: str,
        letter_id: str,
        rejected_as: str,
        any_cause: bool = False,
        kind: type = object,
    ) -> Record:
        """Wait for the event that a letter causes on a subject, or raise its rejection."""
        deadline, rejection = time.monotonic() + INTAKE_TIMEOUT_S, rejection_subject(rejected_as)
        async with self.log.stream.watching(subject, rejection) as arrived:
            while time.monotonic() < deadline:
                for record in await self.log.read(subject):
                    if any_cause or (record.cause == letter_id and isinstance(record.event, kind)):
                        return record
                for record in await self.log.read(rejection):
                    if record.cause == letter_id and isinstance(
                        event := record.event, TaskRejected
                    ):
                        raise (BadInput if event.cause == "input" else Unavailable)(event.reason)
                await moment(arrived)
        raise Unavailable("the message still waits in the inbox", fix="see `rung logs coordinator`")


@asynccontextmanager
async def open_client(home: Home, plan: Plan) -> AsyncIterator[Client]:
    """Connect to a running stack, and keep it running for as long as the block lasts."""

    async def watch_stack() -> None:
        while True:
            await asyncio.sleep(WATCH_STACK_S)
            await asyncio.to_thread(stack.revive, home)

    async with connect(plan.nats.coordinator, "client", PATIENCE_S) as connection:
        try:
            async with asyncio.TaskGroup() as group:
                watcher = group.create_task(watch_stack())
                yield Client(home, plan, Log(connection), Access.of(home).client())
                watcher.cancel()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from errors.exceptions[0].__cause__
