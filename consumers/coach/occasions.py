"""When a run is due that nobody has asked for. This is pure."""

from datetime import datetime, timedelta

from ...events.checkpoints import WRITER
from ...events.training import CanarySetScored, Goal, Occasion
from ...schemas.training import Continuous
from .register import Register, Run


def last_training(register: Register) -> Run | None:
    """Later runs go on with its dataset. There are none before a person has seen one through."""
    runs = [run for run in register.runs.values() if run.start.rolls_out]
    return next((it for it in runs[::-1] if it.ending and it.ending.outcome == "done"), None)


def due(
    register: Register, work: list[int], wanted: Continuous, now: datetime
) -> tuple[Goal, Occasion] | None:
    """`work` has the sequence of each verified or accepted task."""
    runs = [*register.runs.values()]
    if not (wanted.enabled and last_training(register)) or any(not run.ending for run in runs):
        return None
    # From the last try, so that one that fails is not repeated at once.
    tried = [run for run in runs if run.start.rolls_out][-1]
    watches = [run for run in runs[runs.index(tried) :] if run.start.goal == "watch"]

    def has_passed(hours: float, since: Run) -> bool:
        return now - since.records[-1].time >= timedelta(hours=hours)

    if any(it.has_dropped for run in watches for it in run.said(CanarySetScored)):
        return "train", "canary set"
    if sum(seq > tried.records[0].seq for seq in work) >= wanted.after_tasks:
        return "train", "new work"
    if has_passed(wanted.every_hours, tried) and max(work, default=0) > register.learnt_until:
        return "train", "schedule"
    has_a_set = WRITER in register.newest() and any(
        it.rates for it in register.said(CanarySetScored)
    )
    if has_a_set and has_passed(wanted.canary_set_every_hours, [tried, *watches][-1]):
        return "watch", "schedule"
    return None
