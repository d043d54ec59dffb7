"""Write and read one JetStream stream.

Reading uses direct gets and the stream's republished copies, never a JetStream consumer. So a
reader keeps no state on the server, and needs no right that could make the server deliver
messages to a subject of its choice.
"""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass

import msgspec
from nats.aio.msg import Msg

from ..schemas.errors import Unavailable
from .connection import Connection

BATCH = 500
IDLE_POLL_S = 0.5

_WRONG_LAST_SEQUENCE = (10071, 10164)


class Conflict(Exception):
    """The subject has moved past the sequence that the writer expected."""


@dataclass(frozen=True)
class Layout:
    """A stream stores `<prefix>.>` and republishes what it stored as `<mirror>.>`."""

    name: str
    prefix: str
    mirror: str = ""


@dataclass(frozen=True)
class Stored:
    seq: int
    subject: str
    headers: dict[str, str]
    body: bytes


class Stream:
    def __init__(self, connection: Connection, layout: Layout) -> None:
        self._connection = connection
        self._layout = layout

    async def write(
        self, subject: str, body: bytes, headers: dict[str, str], expected: int | None = None
    ) -> int:
        if expected is not None:
            headers = headers | {"Nats-Expected-Last-Subject-Sequence": str(expected)}
        reply = await self._connection.request(f"{self._layout.prefix}.{subject}", body, headers)
        ack = msgspec.json.decode(reply.data)
        if not (error := ack.get("error")):
            return ack["seq"]
        if error.get("err_code") in _WRONG_LAST_SEQUENCE:
            raise Conflict(f"{subject}: expected sequence {expected}; {error['description']}")
        raise Unavailable(f"NATS refused a write to {self._layout.name}: {error['description']}")

    async def at(self, seq: int) -> Stored | None:
        return await self._get(seq=seq)

    async def last(self, subject: str = ">") -> Stored | None:
        return await self._get(last_by_subj=f"{self._layout.prefix}.{subject}")

    async def read(self, after: int, subject: str = ">", limit: int = BATCH) -> list[Stored]:
        found: list[Stored] = []
        pattern = f"{self._layout.prefix}.{subject}"
        while len(found) < limit:
            # Unfiltered, the next sequences are known: ask for more at once the further we get.
            ahead = min(len(found), limit - len(found)) if subject == ">" else 0
            asks = [self._get(seq=after + 1 + i, next_by_subj=pattern) for i in range(ahead or 1)]
            for message in await asyncio.gather(*asks):
                if message is None:
                    return found
                if message.seq > after:
                    found.append(message)
                    after = message.seq
        return found

    async def follow(self, after: int, subject: str = ">") -> AsyncGenerator[list[Stored]]:
        """Every message past `after`, in order and once. An empty batch marks an idle moment."""
        pushed: deque[Stored] = deque(maxlen=BATCH)
        arrived = asyncio.Event()

        async def receive(message: Msg) -> None:
            pushed.append(self._stored(message))
            arrived.set()

        mirror = f"{self._layout.mirror}.{subject}"
        subscription = await self._connection.nats.subscribe(mirror, cb=receive)
        try:
            while True:
                arrived.clear()
                # Republished copies can be lost, so they count only while they leave no gap.
                batch = _take_run(pushed, after) or await self.read(after, subject)
                yield batch
                if batch:
                    after = batch[-1].seq
                else:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(arrived.wait(), IDLE_POLL_S)
        finally:
            if not self._connection.nats.is_closed:
                await subscription.unsubscribe()

    async def _get(self, **query: int | str) -> Stored | None:
        api = f"$JS.API.DIRECT.GET.{self._layout.name}"
        reply = await self._connection.request(api, msgspec.json.encode(query))
        headers = reply.headers or {}
        if "Nats-Sequence" in headers:
            return self._stored(reply)
        if headers.get("Status") == "404":
            return None
        raise Unavailable(f"NATS cannot read {self._layout.name}: {headers.get('Description')}")

    def _stored(self, message: Msg) -> Stored:
        headers = message.headers or {}
        subject = headers["Nats-Subject"].removeprefix(f"{self._layout.prefix}.")
        return Stored(int(headers["Nats-Sequence"]), subject, headers, message.data)


def _take_run(pushed: deque[Stored], after: int) -> list[Stored]:
    run: list[Stored] = []
    while pushed and pushed[0].seq <= after + len(run) + 1:
        message = pushed.popleft()
        if message.seq == after + len(run) + 1:
            run.append(message)
    return run
