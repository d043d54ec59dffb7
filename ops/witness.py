"""Remember how far the log has come, to notice if it comes back shorter or as another one."""

import logging
from contextlib import suppress

from ..consumers.parts.bookmarks import Bookmark
from ..consumers.parts.files import write_private
from ..events.envelope import Record
from ..events.log import Log
from ..events.loop import Diverged, Position, agrees, consume, position_of
from .home import Home

logger = logging.getLogger(__name__)

SAVE_EVERY_S = 1
GATHER_S = 0.2


class Witness:
    def __init__(self, home: Home, log: Log) -> None:
        self._home = home
        self._log = log
        self._bookmark = Bookmark(log, home.root / "witness.json", type(None), SAVE_EVERY_S)
        self._position = Position()

    async def look(self) -> None:
        """Before anything is appended, which would reuse the sequences of lost events."""
        seen, _ = self._bookmark.read() or (Position(), None)
        self._position = position_of(await self._log.last())
        if not await agrees(self._log, seen):
            self._report(f"{Diverged(seen).problem}, and it now ends at {self._position.seq}")
            await self._bookmark.save(self._position, None)

    async def run(self) -> None:
        try:
            await consume(self._log, self, GATHER_S)
        finally:
            await self._bookmark.save(self._position, None)

    async def start(self) -> Position:
        return self._position

    async def handle(self, batch: list[Record]) -> None:
        if batch and batch[0].seq > self._position.seq + 1:
            self._report(f"the log has lost events {self._position.seq + 1} to {batch[0].seq - 1}")
        if batch:
            self._position = position_of(batch[-1])
        await self._bookmark.save_now_and_then(self._position, lambda: None)

    def _report(self, problem: str) -> None:
        logger.error("%s", problem)
        with suppress(OSError):
            write_private(self._home.damage, problem.encode())
