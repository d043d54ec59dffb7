"""The write side of the log: load, decide, append, and on a conflict do it again."""

from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from .base import Event
from .envelope import Record
from .log import Log
from .stream import Conflict

State = TypeVar("State")


class Aggregate(Generic[State]):
    """One subject's events, folded into a state."""

    def __init__(
        self, log: Log, subject: str, initial: State, evolve: Callable[[State, Event], State]
    ) -> None:
        self.state = initial
        self.last: Record | None = None
        self._log = log
        self._subject = subject
        self._evolve = evolve

    @property
    def seq(self) -> int:
        return self.last.seq if self.last else 0

    async def refresh(self) -> list[Record]:
        """Catch up, and return what was new."""
        records = await self._log.read(self._subject, after=self.seq)
        for record in records:
            self._apply(record)
        return records

    async def transact(
        self, decide: Callable[[State], Awaitable[Event | None]], cause: str | None = None
    ) -> None:
        """Append what `decide` asks for until it asks for nothing.

        Each event is decided on exactly the events that precede it, which is what replay checks.
        """
        await self.refresh()
        while (event := await decide(self.state)) is not None:
            try:
                because = cause or (self.last.id if self.last else None)
                self._apply(
                    await self._log.append(self._subject, event, expected=self.seq, cause=because)
                )
            except Conflict:
                await self.refresh()

    def _apply(self, record: Record) -> None:
        self.state = self._evolve(self.state, record.event)
        self.last = record


def history(log: Log, subject: str) -> Aggregate[list[Event]]:
    """An aggregate whose state is its events."""
    return Aggregate(log, subject, [], lambda events, event: [*events, event])
