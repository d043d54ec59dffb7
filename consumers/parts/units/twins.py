"""Tell code that is nearly the same as other code, whatever its names."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable

from .degrading import renamed

LEAST_OVERLAP = 0.8
RUN_TOKENS = 4
# Two sets that overlap so much nearly always share one of their smallest hashes.
SKETCH = 4
# A run that this many have is an idiom, and no sign of a copy.
MAX_HOLDERS = 200


Print = frozenset[int]


class Twins:
    def __init__(self, prints: Iterable[Print] = ()) -> None:
        self._holders: defaultdict[int, list[Print]] = defaultdict(list)
        self._exact: set[Print] = set()
        for runs in prints:
            self.add(runs)

    def add(self, runs: Print) -> None:
        self._exact.add(runs)
        for run in sorted(runs)[:SKETCH]:
            if len(self._holders[run]) < MAX_HOLDERS:
                self._holders[run].append(runs)

    def __contains__(self, runs: Print) -> bool:
        others = (it for run in sorted(runs)[:SKETCH] for it in self._holders.get(run, []))
        return runs in self._exact or any(
            len(runs & other) >= LEAST_OVERLAP * len(runs | other) for other in others
        )


def print_of(code: str) -> Print:
    """The hashes of its runs of tokens."""
    # Without their numbers, one more variable does not rename all that follow.
    nameless = re.sub(r"\b[vf]\d+\b", "x", renamed(code, with_functions=True))
    tokens = re.findall(r"\w+|\S", nameless)
    starts = range(max(len(tokens) - RUN_TOKENS, 0) + 1)
    return frozenset(zlib.crc32(" ".join(tokens[at : at + RUN_TOKENS]).encode()) for at in starts)
