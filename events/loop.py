"""The one loop that every consumer runs."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Protocol, TypeVar

from msgspec import Struct

from ..schemas.errors import Unavailable
from .connection import Connection

logger = logging.getLogger(__name__)

FULL_BATCH = 500
READY_LINE = "following from sequence"
DAMAGE_FIX = "restore a backup into an empty home, or accept the loss with `rung rebuild`"


class Position(Struct, frozen=True):
    """The last message that a consumer handled. Its id shows if the log was replaced since."""

    seq: int = 0
    id: str = ""


class Positioned(Protocol):
    @property
    def seq(self) -> int: ...
    @property
    def id(self) -> str: ...


Item = TypeVar("Item", bound=Positioned)


class Source(Protocol[Item]):
    connection: Connection

    async def holds(self, position: Position) -> bool:
        """Whether it is still the stream in which a consumer came this far."""
        ...

    def follow(self, after: int) -> AsyncGenerator[list[Item]]: ...


class Consumer(Protocol[Item]):
    async def start(self) -> Position:
        """Where to go on from."""
        ...

    async def handle(self, batch: list[Item]) -> None:
        """React, in a way that is safe to repeat. An empty batch comes at every idle moment."""
        ...


class Diverged(Unavailable):
    """The log no longer holds the event at which a consumer stopped."""

    def __init__(self, position: Position) -> None:
        super().__init__(
            f"the log no longer holds event {position.id} at sequence {position.seq}: "
            "it was truncated or replaced",
            fix=DAMAGE_FIX,
        )
        self.position = position


def position_of(item: Positioned | None) -> Position:
    return Position(item.seq, item.id) if item else Position()


async def agrees(source: Source[Item], position: Position) -> bool:
    return position.seq == 0 or await source.holds(position)


async def consume(source: Source[Item], consumer: Consumer[Item], gather_s: float = 0) -> None:
    """Run until cancelled. An error ends the process, and its restart is the recovery.

    A consumer in no hurry lets a trickle of messages gather for `gather_s`.
    """
    position = await consumer.start()
    logger.info("%s %d", READY_LINE, position.seq)
    checked_on: int | None = None
    async with aclosing(source.follow(position.seq)) as batches:
        async for batch in batches:
            # The server may have come back with a shorter or another log.
            if checked_on != (reconnects := source.connection.nats.stats["reconnects"]):
                if not await agrees(source, position):
                    raise Diverged(position)
                checked_on = reconnects
            await consumer.handle(batch)
            if batch:
                position = position_of(batch[-1])
                if gather_s and len(batch) < FULL_BATCH:
                    await asyncio.sleep(gather_s)
