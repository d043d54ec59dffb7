"""Share a server's time among the calls that it works on at once."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Meter:
    def __init__(self) -> None:
        self._running = 0
        self._at = 0.0
        # What a call that had run since the start would have been charged.
        self._each_s = 0.0

    @contextmanager
    def running(self) -> Iterator[Callable[[], float]]:
        """Gives a function that tells the call's share, once the block has ended."""
        start = end = self._count(1)
        try:
            yield lambda: end - start
        finally:
            end = self._count(-1)

    def _count(self, change: int) -> float:
        now = time.monotonic()
        self._each_s += (now - self._at) / self._running if self._running else 0
        self._at, self._running = now, self._running + change
        return self._each_s
