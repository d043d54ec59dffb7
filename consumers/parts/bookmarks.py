"""A consumer's state, cached in a file with its position so that a restart reads only the tail."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from ...events.loop import Position, Source, agrees
from .files import write_private

SAVE_EVERY_S = 5

State = TypeVar("State")

_DECODER = msgspec.json.Decoder(tuple[Position, msgspec.Raw])


def read_bookmark(path: Path, kind: type[State]) -> tuple[Position, State] | None:
    """Nothing if the file is missing or unreadable."""
    try:
        position, raw = _DECODER.decode(path.read_bytes())
        return position, msgspec.json.decode(raw, type=kind)
    except (OSError, msgspec.DecodeError):
        return None


class Bookmark(Generic[State]):
    def __init__(
        self, source: Source[Any], path: Path, kind: type[State], save_every_s: float = SAVE_EVERY_S
    ) -> None:
        self._source = source
        self._path = path
        self._kind = kind
        self._save_every_s = save_every_s
        self._saved = Position()
        self._saved_at = time.monotonic()

    def read(self) -> tuple[Position, State] | None:
        return read_bookmark(self._path, self._kind)

    async def load(self) -> tuple[Position, State] | None:
        """As `read`, and nothing if it is about another log."""
        marked = self.read()
        return marked if marked and await agrees(self._source, marked[0]) else None

    async def save(self, position: Position, state: State) -> None:
        self._saved, self._saved_at = position, time.monotonic()
        data = msgspec.json.encode((position, state))
        with suppress(OSError):  # On a full disk, the older one still holds.
            await asyncio.to_thread(write_private, self._path, data)

    async def save_now_and_then(self, position: Position, state: Callable[[], State]) -> None:
        if position != self._saved and time.monotonic() - self._saved_at > self._save_every_s:
            await self.save(position, state())
