"""A server that keeps failing is asked less and less often, one call at a time."""

from msgspec import Struct

FIRST_WAIT_S = 0.5
LONGEST_WAIT_S = 60


class Breaker(Struct):
    """One is kept from a server's first failure to its next answer."""

    since: float
    last_at: float
    # The sequence of the last failure. Calls that began before it say nothing new.
    seq: int
    reason: str
    throttled: bool
    failures: int = 1

    def trip(self, at: float, seq: int, reason: str, throttled: bool) -> None:
        # While nobody asks, as when the stack is down, the server does not count as down.
        self.since += max(at - self.last_at - 2 * LONGEST_WAIT_S, 0)
        self.last_at, self.seq, self.reason, self.throttled = at, seq, reason, throttled
        self.failures += 1

    def next_try_at(self, patience_s: float) -> float:
        doubled_s = FIRST_WAIT_S * 2 ** min(self.failures - 1, 10)
        return self.last_at + min(doubled_s, LONGEST_WAIT_S, patience_s / 4)

    def down_for_s(self, wanted_since: float) -> float:
        """As far as failures have shown, which no clock can."""
        return self.last_at - max(self.since, wanted_since)
