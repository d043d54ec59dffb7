"""Remember what commands gave on untouched snapshots, so that a batch has one baseline."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from weakref import WeakValueDictionary

from ..parts.sandbox.run import Ran

MAX_BYTES = 2**30
MAX_RUNS = 2000


class Memo:
    def __init__(self) -> None:
        self._runs: dict[str, Ran] = {}
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def recall(self, key: str, run: Callable[[], Awaitable[Ran]]) -> tuple[Ran, bool]:
        """The result, and whether it was known. Whoever asks meanwhile waits for it."""
        async with self._turns.setdefault(key, asyncio.Lock()):
            known = self._runs.pop(key, None)
            self._runs[key] = ran = known or await run()
            while len(self._runs) > 1 and (len(self._runs) > MAX_RUNS or self._bytes() > MAX_BYTES):
                del self._runs[next(iter(self._runs))]
        return ran, known is not None

    def forget(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._runs.pop(key, None)

    def _bytes(self) -> int:
        return sum(len(ran.output) + len(ran.collected) for ran in self._runs.values())
