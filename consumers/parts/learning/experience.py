"""Follow the log, and tally the tries of the tasks that end."""

import asyncio
import copy
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from ....events.envelope import Record
from ....events.log import Log
from ....events.loop import Position, position_of
from ....events.pinned import TryKind
from ....events.task import TaskEnded, Try
from ..bookmarks import Bookmark
from .odds import Arm, Tally, freshness

BOOKMARK = "experience.json"

# By role, model and kind of try.
Tallies = dict[str, dict[str, dict[TryKind, Tally]]]


def with_freshness(tries: Iterable[Try]) -> Iterator[tuple[Try, float]]:
    """`tries` are one task's, in their order."""
    before: dict[str, list[Arm]] = defaultdict(list)
    for tried in tries:
        arm = Arm(tried.role, tried.kind)
        yield tried, freshness(arm, before[tried.step_id])
        before[tried.step_id].append(arm)


class Experience:
    def __init__(self, log: Log, bookmarks: Path) -> None:
        self._log = log
        self._bookmark = Bookmark(log, bookmarks / BOOKMARK, Tallies)
        self._position = Position()
        self._tallies: Tallies = {}
        self._moved = asyncio.Event()

    async def start(self) -> Position:
        self._position, self._tallies = await self._bookmark.load() or (Position(), {})
        return self._position

    async def handle(self, batch: list[Record]) -> None:
        for record in batch:
            if isinstance(ending := record.event, TaskEnded):
                for tried, fresh in with_freshness(ending.tries):
                    models = self._tallies.setdefault(tried.role, {})
                    kinds = models.setdefault(ending.models.get(tried.role, ""), {})
                    kinds.setdefault(tried.kind, Tally()).add(fresh, tried.passed, tried.seconds)
        self._position = position_of(batch[-1]) if batch else self._position
        self._moved.set()
        await self._bookmark.save_now_and_then(self._position, lambda: self._tallies)

    async def so_far(self) -> Tallies:
        """Of every task that has ended by now."""
        end = position_of(await self._log.last())
        while self._position.seq < end.seq:
            self._moved.clear()
            await self._moved.wait()
        return copy.deepcopy(self._tallies)
