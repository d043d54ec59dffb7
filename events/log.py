"""The log: one stream of typed events, with one subject for each aggregate."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

import msgspec

from . import catalog
from .base import Blob, Event
from .blobs import Blobs
from .connection import Connection
from .envelope import Record, headers_for
from .stream import Conflict, Layout, Stored, Stream

LOG = Layout("RUNG_LOG", "rung.append", mirror="rung.log")
SCHEDULER_SUBJECT = "scheduler"

MAX_BODY_BYTES = 64 * 2**10


def task_subject(task_id: str) -> str:
    return f"task.{task_id}"


def rejection_subject(task_id: str) -> str:
    return f"rejection.{task_id}"


def batch_subject(batch_id: str) -> str:
    return f"batch.{batch_id}"


def review_subject(task_id: str) -> str:
    return f"review.{task_id}"


class Log:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.blobs = Blobs(connection)
        self._stream = Stream(connection, LOG)

    async def append(
        self, subject: str, event: Event, *, expected: int, cause: str | None = None
    ) -> Record:
        """Append if `expected` is still the subject's last sequence (0 if none), or conflict."""
        headers = headers_for(event, source=self.connection.name, subject=subject, cause=cause)
        body = msgspec.json.encode(event)
        if len(body) > MAX_BODY_BYTES:
            blob = await self.blobs.put(body)
            headers["ce-dataref"] = f"rung-blob:{blob.sha256}"
            body = msgspec.json.encode(blob)
        try:
            seq = await self._stream.write(subject, body, headers, expected)
        except Conflict:
            # The winner may be this same append, repeated because its answer got lost.
            winner = await self._stream.read(expected, subject, limit=1)
            if not winner or winner[0].headers.get("ce-id") != headers["ce-id"]:
                raise
            seq = winner[0].seq
        return Record(seq, subject, headers, event)

    async def read(self, subject: str = ">", after: int = 0) -> list[Record]:
        return await self._decode(await self._stream.read(after, subject, limit=2**63))

    async def last(self, subject: str = ">") -> Record | None:
        message = await self._stream.last(subject)
        return await self._record(message) if message else None

    async def id_at(self, seq: int) -> str | None:
        message = await self._stream.at(seq)
        return message.headers.get("ce-id", "") if message else None

    async def follow(self, after: int, subject: str = ">") -> AsyncGenerator[list[Record]]:
        """Every event past `after`, in batches. An empty one means that nothing more is stored."""
        async with aclosing(self._stream.follow(after, subject)) as batches:
            async for batch in batches:
                yield await self._decode(batch)

    async def _decode(self, messages: list[Stored]) -> list[Record]:
        return [await self._record(message) for message in messages]

    async def _record(self, message: Stored) -> Record:
        body = message.body
        if "ce-dataref" in message.headers:
            body = await self.blobs.get(msgspec.json.decode(body, type=Blob))
        event = catalog.decode(message.headers.get("ce-type", ""), body)
        return Record(message.seq, message.subject, message.headers, event)
