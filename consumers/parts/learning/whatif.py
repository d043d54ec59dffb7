"""How another ladder would have done on the recorded tasks. This is pure.

A try that the record holds counts as it went. Any other passes by the odds of its model.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from .odds import Arm, Tally, freshness


class Tried(NamedTuple):
    model: str
    passed: bool
    seconds: float


@dataclass
class Forecast:
    """The record alone proves `at_least`, and rules out more than `at_most`.

    `decided` counts the tasks on which it holds every try that the ladder would make.
    """

    solved: float = 0
    seconds: float = 0
    at_least: int = 0
    at_most: int = 0
    decided: int = 0


def tallies_of(tasks: list[list[Tried]]) -> dict[str, Tally]:
    tallies: dict[str, Tally] = defaultdict(Tally)
    for tries in tasks:
        for index, tried in enumerate(tries):
            fresh = freshness(_arm(tried.model), (_arm(it.model) for it in tries[:index]))
            tallies[tried.model].add(fresh, tried.passed, tried.seconds, kept=1)
    return dict(tallies)


def first_chance(tally: Tally) -> float:
    """A short record proves neither never nor always."""
    return min((tally.passes + 0.5) / (tally.freshness + 1), 1)


def as_it_went(tasks: list[list[Tried]]) -> Forecast:
    solved = sum(any(tried.passed for tried in tries) for tries in tasks)
    seconds = sum(tried.seconds for tries in tasks for tried in tries)
    return Forecast(solved, seconds, solved, solved, len(tasks))


def forecast(tasks: list[list[Tried]], ladder: list[tuple[str, int]]) -> Forecast:
    """`ladder` has models with their attempts. One without any record neither passes nor costs."""
    total, tallies = Forecast(), tallies_of(tasks)
    for tries in tasks:
        unused, known_failures = list(tries), [_arm(it.model) for it in tries if not it.passed]
        # The chance that the task is still open, and whether that rests on the record alone.
        open, is_decided, is_proven = 1.0, True, False
        for model in (model for model, attempts in ladder for _ in range(attempts)):
            if tried := next((it for it in unused if it.model == model), None):
                unused.remove(tried)
                chance, seconds, is_proven = float(tried.passed), tried.seconds, tried.passed
            else:
                tally, is_decided = tallies.get(model), False
                chance = (
                    first_chance(tally) * freshness(_arm(model), known_failures) if tally else 0
                )
                seconds = tally.seconds / tally.tries if tally else 0
                known_failures.append(_arm(model))
            total.seconds += open * seconds
            open *= 1 - chance
            if is_proven:
                break
        total.solved += 1 - open
        total.at_least += is_proven
        total.at_most += is_proven or not is_decided
        total.decided += is_decided
    return total


def _arm(model: str) -> Arm:
    return Arm(model, "sample")
