"""The inbox: what clients say waits here, durably, until intake has answered it in the log."""

import hashlib
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

import msgspec

from ..schemas.errors import BadInput
from .connection import Connection
from .stream import Layout, Stored, Stream
from .trace import current_traceparent

INBOX = Layout("RUNG_INBOX", "rung.inbox", mirror="rung.received")

# NATS closes a connection that sends more than 1 MiB, headers included.
MAX_LETTER_BYTES = 1000 * 2**10


@dataclass(frozen=True)
class Letter:
    """A message in the inbox. `kind` is the last part of its subject, such as `task`."""

    seq: int
    id: str
    kind: str
    body: bytes
    traceparent: str | None


def task_id_for(key: str | None, letter_id: str) -> str:
    """The same for a repeated key, and for a letter that is handled twice."""
    return _digest(f"key {key}" if key else f"letter {letter_id}")


def batch_id_for(task_ids: list[str]) -> str:
    """The same tasks are the same batch."""
    return _digest(f"batch {sorted(task_ids)}")


class Inbox:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._stream = Stream(connection, INBOX)

    async def post(self, kind: str, content: object) -> str:
        """Store a letter, and return its id."""
        body = msgspec.json.encode(content)
        if len(body) > MAX_LETTER_BYTES:
            raise BadInput(f"the {kind} is larger than the limit of {MAX_LETTER_BYTES:,} bytes")
        headers = {"Nats-Msg-Id": str(uuid.uuid4())}
        if traceparent := current_traceparent():
            headers["traceparent"] = traceparent
        await self._stream.write(kind, body, headers)
        return _digest(headers["Nats-Msg-Id"])

    async def follow(self, after: int) -> AsyncGenerator[list[Letter]]:
        async with aclosing(self._stream.follow(after)) as batches:
            async for batch in batches:
                yield [_letter(message) for message in batch]

    async def id_at(self, seq: int) -> str | None:
        message = await self._stream.at(seq)
        return _letter(message).id if message else None

    async def discard_before(self, letter: Letter) -> None:
        """Drop earlier letters. This one stays, as the proof of intake's position."""
        request = msgspec.json.encode({"seq": letter.seq})
        await self.connection.request(f"$JS.API.STREAM.PURGE.{INBOX.name}", request)


def _letter(message: Stored) -> Letter:
    headers = message.headers
    identity = headers.get("Nats-Msg-Id") or f"{message.seq} {headers['Nats-Time-Stamp']}"
    return Letter(
        message.seq, _digest(identity), message.subject, message.body, headers.get("traceparent")
    )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:20]
