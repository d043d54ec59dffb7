"""Whether a checkpoint does clear harm, from the tasks of one stage. This is pure.

The arms are compared only within a stage, where they get the same mix of tasks. There are few
looks, and they share one chance of a false alarm, so looking early costs no certainty.
"""

from statistics import median

from msgspec import Struct

from ...events.rollouts import RolledBack, RolloutAdvanced
from ..parts.learning.rollouts import STAGES

# The chance, over a whole rollout, that a checkpoint which is as good is taken back.
FALSE_ALARMS = 0.04
# The shares of the least sample at which a stage is looked at early.
EARLY_LOOKS = (1 / 8, 1 / 4, 1 / 2)
MEASURES = 3
# Searching with checkpoints takes some time, so only more than this is harm.
SLOWER_BY, SLOWER_BY_S = 1.5, 10
# In full use there is no other arm. Then it goes if it fails in most of so many tasks.
LAST_TASKS = 20

_ALPHA = FALSE_ALARMS / ((len(STAGES) - 1) * (len(EARLY_LOOKS) + 1) * MEASURES)


class Observation(Struct, frozen=True, array_like=True):
    """One task. `broke` is an error of a checkpoint itself, and `erred` one of anything."""

    passed: bool
    erred: bool
    broke: bool
    seconds: float


class Stage(Struct):
    rollout: RolloutAdvanced
    canary: list[Observation] = []
    control: list[Observation] = []
    looks: int = 0

    def add(self, observation: Observation, is_canary: bool) -> None:
        (self.canary if is_canary else self.control).append(observation)
        if self.rollout.percent == STAGES[-1]:
            del self.canary[:-LAST_TASKS]

    def look(self) -> RolloutAdvanced | RolledBack | None:
        """Call this after each task."""
        rollout, least = self.rollout, self.rollout.least_sample
        if rollout.percent == STAGES[-1]:
            broken = sum(it.broke for it in self.canary)
            reason = f"it gave an error in {broken} of the last {len(self.canary)} tasks"
            return self._back(reason) if 2 * broken > LAST_TASKS else None
        size = min(len(self.canary), len(self.control))
        if (looks := sum(size >= share * least for share in (*EARLY_LOOKS, 1))) <= self.looks:
            return None
        self.looks = looks
        if harm := _harm(self.canary, self.control):
            return self._back(harm)
        if size < least:
            return None
        return RolloutAdvanced(
            checkpoint=rollout.checkpoint,
            percent=STAGES[STAGES.index(rollout.percent) + 1],
            least_sample=least,
            reason=f"no clear harm in {len(self.canary)} tasks, beside {len(self.control)} others",
        )

    def _back(self, reason: str) -> RolledBack:
        return RolledBack(checkpoint=self.rollout.checkpoint, reason=reason)


def _harm(canary: list[Observation], control: list[Observation]) -> str | None:
    """By Fisher's exact test for the two rates, and by Mann and Whitney's for the time."""
    from scipy import stats

    for what, is_bad in (
        ("gave an error", lambda it: it.erred),
        ("failed", lambda it: not it.passed),
    ):
        bad, others = sum(map(is_bad, canary)), sum(map(is_bad, control))
        if stats.hypergeom.sf(bad - 1, len(canary + control), bad + others, len(canary)) < _ALPHA:
            return f"{bad} of its {len(canary)} tasks {what}, and {others} of {len(control)} others"
    own, usual = ([it.seconds for it in arm] for arm in (canary, control))
    allowed = [SLOWER_BY * seconds + SLOWER_BY_S for seconds in usual]
    if stats.mannwhitneyu(own, allowed, alternative="greater", method="asymptotic")[1] < _ALPHA:
        return (
            f"its median task takes {median(own):.1f} s, and that of the others {median(usual):.1f}"
        )
    return None
