"""Compare a checkpoint with a rival, pair by pair. This is pure."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

from ...events.training import Comparison, Verdict

ALPHA = 0.05
# With fewer, differences that happen to be alike would look like certainty.
LEAST_PAIRS = 10

Pairs = Sequence[tuple[float, float]]


def compared(pairs: Pairs, **about: Any) -> Comparison:
    """A two-sided paired t-test. The effect is Cohen's d, and the power is that for this effect."""
    value, rival_value = map(fmean, zip(*pairs, strict=True)) if pairs else (None, None)
    test = _t_test([own - other for own, other in pairs]) if len(pairs) > 1 else {}
    return Comparison(pairs=len(pairs), value=value, rival_value=rival_value, **about, **test)


def verdict_on(comparisons: Sequence[Comparison]) -> tuple[Verdict, str]:
    """It must beat every deciding rival, so the chance of a false win stays below `ALPHA`."""
    deciding = [it for it in comparisons if it.deciding]
    if worse := [it.rival for it in deciding if lead_in(it) < 0]:
        return "worse", f"it does worse than {_listed(worse)}"
    if level := [it.rival for it in deciding if not lead_in(it)]:
        # Small models rebuild much from a name alone, so even noise may hold its own there.
        if any(it.metric == "loss" and lead_in(it) > 0 for it in comparisons):
            return "worse", "its loss is higher than that of its untrained base"
        return "not enough evidence", f"it does not clearly beat {_listed(level)}"
    return "better", f"it beats {_listed([it.rival for it in deciding])}"


def lead_in(comparison: Comparison) -> int:
    """1 if its value is clearly the higher, -1 if clearly the lower, and otherwise 0."""
    if comparison.pairs < LEAST_PAIRS or comparison.low is None or comparison.high is None:
        return 0
    return (comparison.low > 0) - (comparison.high < 0)


def _t_test(differences: list[float]) -> dict[str, Any]:
    from scipy import stats

    mean, spread, freedom = fmean(differences), stdev(differences), len(differences) - 1
    if spread < 1e-12:
        return {"p": float(abs(mean) < 1e-12), "low": round(mean, 12), "high": round(mean, 12)}
    error, critical = spread / math.sqrt(len(differences)), stats.t.isf(ALPHA / 2, freedom)
    t = mean / error
    test = {
        "t": t,
        "p": 2 * stats.t.sf(abs(t), freedom),
        "effect": mean / spread,
        "low": mean - critical * error,
        "high": mean + critical * error,
        "power": stats.nct.sf(critical, freedom, t) + stats.nct.sf(critical, freedom, -t),
    }
    return {name: float(it) for name, it in test.items()}


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
