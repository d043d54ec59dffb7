"""A consumer's state, cached in a file with its position so that a restart reads only the tail."""

import asyncio
import time
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from ...events.log import Log
from ...events.loop import Position, agrees
from .files import write_private

SAVE_EVERY_S = 5

State = TypeVar("State")

_DECODER = msgspec.json.Decoder(tuple[Position, msgspec.Raw])


class Bookmark(Generic[State]):
    def __init__(self, log: Log, path: Path, kind: type[State]) -> None:
        self._log = log
        self._path = path
        self._kind = kind
        self._saved = Position()
        self._saved_at = time.monotonic()

    async def load(self) -> tuple[Position, State] | None:
        """Nothing if the file is missing, unreadable or about another log."""
        try:
            position, raw = _DECODER.decode(self._path.read_bytes())
            state = msgspec.json.decode(raw, type=self._kind)
        except (OSError, msgspec.DecodeError):
            return None
        return (position, state) if await agrees(self._log, position) else None

    async def save_now_and_then(self, position: Position, state: State) -> None:
        if position != self._saved and time.monotonic() - self._saved_at > SAVE_EVERY_S:
            self._saved, self._saved_at = position, time.monotonic()
            data = msgspec.json.encode((position, state))
            await asyncio.to_thread(write_private, self._path, data)
