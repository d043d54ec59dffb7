"""Follow the log and the heartbeats, and say what `decide` finds due."""

import logging
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from ...events import live
from ...events.envelope import Record
from ...events.log import SCHEDULER_SUBJECT, Log
from ...events.loop import Position, position_of
from ...events.stream import Conflict
from ...events.trace import span
from ..parts.bookmarks import Bookmark
from .board import Board, decide, evolve

logger = logging.getLogger(__name__)

LEASE_S = 15


class Scheduler:
    def __init__(self, log: Log, bookmark: Path) -> None:
        self._log = log
        self._bookmark = Bookmark(log, bookmark, Board)
        self._board = Board()
        self._last: Record | None = None
        self._position = Position()
        # It stays silent until it has read this far: the log's end, or its own last word.
        self._silent_until = 0
        self._heard: dict[str, tuple[live.Heartbeat, float]] = {}
        self._listening_since = self._awake_at = time.monotonic()

    async def start(self) -> Position:
        self._position, self._board = await self._bookmark.load() or (Position(), Board())
        self._silent_until = position_of(await self._log.last()).seq
        decoder = msgspec.json.Decoder(live.Heartbeat)
        await live.listen(self._log.connection, live.HEARTBEAT_SUBJECT, decoder, self._hear)
        return self._position

    async def handle(self, batch: list[Record]) -> None:
        for record in batch:
            evolve(self._board, record)
            self._last, self._position = record, position_of(record)
        if self._position.seq >= self._silent_until:
            await self._speak()
        await self._bookmark.save_now_and_then(self._position, self._board)

    async def _hear(self, heartbeat: live.Heartbeat) -> None:
        self._heard[heartbeat.name] = heartbeat, time.monotonic()

    async def _speak(self) -> None:
        now = time.monotonic()
        # Silence proves nothing about a worker if this process could not hear.
        if now - self._awake_at > LEASE_S / 3:
            self._listening_since = now
        self._awake_at = now
        workers = [beat for beat, at in self._heard.values() if now - at < LEASE_S]
        lost = {worker for worker in self._board.leases.values() if self._is_lost(worker, now)}
        if event := decide(self._board, workers, lost):
            logger.info("%s", event)
            last = self._last
            # After a conflict, the other scheduler's event is on its way through the loop.
            with span("schedule", last and last.traceparent), suppress(Conflict):
                record = await self._log.append(
                    SCHEDULER_SUBJECT, event, expected=self._board.spoke_at, cause=last and last.id
                )
                self._silent_until = record.seq

    def _is_lost(self, worker_id: str, now: float) -> bool:
        beat, heard_at = self._heard.get(worker_id.rpartition("/")[0], (None, 0))
        was_restarted = beat is not None and beat.id != worker_id
        return was_restarted or now - max(heard_at, self._listening_since) > LEASE_S
