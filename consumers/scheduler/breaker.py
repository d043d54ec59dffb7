"""A server that keeps failing is asked less and less often, one call at a time."""

from msgspec import Struct

FIRST_WAIT_S = 0.5
LONGEST_WAIT_S = 60
# While nobody asks, as when the stack is down, a server does not count as down.
FORGOTTEN_AFTER_S = 2 * LONGEST_WAIT_S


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
        if at - self.last_at > FORGOTTEN_AFTER_S:
            self.since = at
        self.last_at, self.seq, self.reason, self.throttled = at, seq, reason, throttled
        self.failures += 1

    def next_try_at(self, patience_s: float) -> float:
        doubled_s = FIRST_WAIT_S * 2 ** min(self.failures - 1, 10)
        return self.last_at + min(doubled_s, LONGEST_WAIT_S, patience_s / 4)

    def down_for_s(self, wanted_since: float, now: float) -> float:
        """As far as recent failures have shown."""
        is_recent = now - self.last_at <= FORGOTTEN_AFTER_S
        return self.last_at - max(self.since, wanted_since) if is_recent else 0
