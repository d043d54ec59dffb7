"""The chance that a try passes. This is pure.

Easy steps pass early, so each failure makes it likelier that a step is hard. The chance of a try is
that of a first try times its `freshness`. Summing freshness instead of counting tries also makes up
for large models seeing only what small ones could not do.
"""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from ....events.pinned import Estimate, TryKind

# How much a failure says about the next try. See docs/ladder.md.
SAME_ARM = 1.5
SAME_ROLE = 0.9
OTHER_ROLE = 0.5
# A guess counts as this many first tries.
GUESS_WEIGHT = 2
# Each try lessens the weight of those before it, so that about the last thousand count.
KEPT = 0.999
MIN_SECONDS = 0.001


class Arm(NamedTuple):
    role: str
    kind: TryKind


def freshness(arm: Arm, failures: Iterable[Arm]) -> float:
    telling = (
        SAME_ARM if failed == arm else SAME_ROLE if failed.role == arm.role else OTHER_ROLE
        for failed in failures
    )
    return 1 / (1 + sum(telling))


class Tally(Struct, array_like=True):
    tries: float = 0
    freshness: float = 0
    passes: float = 0
    seconds: float = 0

    def add(self, freshness: float, passed: bool, seconds: float, kept: float = KEPT) -> None:
        self.tries = self.tries * kept + 1
        self.freshness = self.freshness * kept + freshness
        self.passes = self.passes * kept + passed
        self.seconds = self.seconds * kept + seconds


def estimates(guesses: dict[Arm, Estimate], tallies: dict[Arm, Tally]) -> dict[Arm, Estimate]:
    """An arm without a record is as much slower than its guess as the others are."""
    seconds = {
        arm: max(tallies[arm].seconds / tallies[arm].tries, MIN_SECONDS)
        for arm in guesses
        if arm in tallies
    }
    slowness = (
        sum(seconds.values()) / sum(guesses[arm].seconds for arm in seconds) if seconds else 1
    )
    found: dict[Arm, Estimate] = {}
    for arm, guess in guesses.items():
        tally = tallies.get(arm, Tally())
        chance = (tally.passes + GUESS_WEIGHT * guess.chance) / (tally.freshness + GUESS_WEIGHT)
        cost_s = seconds.get(arm, guess.seconds * slowness)
        found[arm] = Estimate(_short(min(chance, 1)), _short(cost_s), round(tally.tries))
    return found


def _short(number: float) -> float:
    return float(f"{number:.3g}")
