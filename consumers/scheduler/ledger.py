"""What each role and each client has used, in fixed UTC windows."""

from typing import NamedTuple

from msgspec import Struct

from ...events.scheduling import Period, Quota

PERIOD_S: dict[Period, int] = {"minute": 60, "hour": 3600, "day": 86_400}
# Another scheduler's clock may still be in a window that has just ended here.
KEPT_AFTER_S = 300


class Use(NamedTuple):
    requests: int = 0
    tokens: int = 0

    def plus(self, other: "Use") -> "Use":
        return Use(self.requests + other.requests, self.tokens + other.tokens)

    def fits(self, quota: Quota) -> bool:
        return self.requests <= (quota.requests or self.requests) and self.tokens <= (
            quota.tokens or self.tokens
        )


def accounts_of(role: str, client: str) -> list[str]:
    return [f"role {role}", f"client {client}"] if role else []


def window_end(per: Period, at: float) -> int:
    return (int(at) // PERIOD_S[per] + 1) * PERIOD_S[per]


class Ledger(Struct):
    """All periods are kept for every account, so a new quota knows what was used before it."""

    # By the end of the window, its period and the account.
    windows: dict[int, dict[Period, dict[str, Use]]] = {}

    def charge(self, accounts: list[str], at: float, use: Use) -> None:
        for per in PERIOD_S:
            window = self.windows.setdefault(window_end(per, at), {}).setdefault(per, {})
            for account in accounts:
                window[account] = use.plus(window.get(account, Use()))

    def used(self, account: str, per: Period, at: float) -> Use:
        return self.windows.get(window_end(per, at), {}).get(per, {}).get(account, Use())

    def has_room(self, account: str, quota: Quota, at: float, use: Use) -> bool:
        return self.used(account, quota.per, at).plus(use).fits(quota)

    def forget_before(self, at: float) -> None:
        self.windows = {end: w for end, w in self.windows.items() if end > at - KEPT_AFTER_S}
