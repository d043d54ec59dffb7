"""`stats` and `whatif`: ladders compared on the user's own tasks."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Self

from ..consumers.intake.guesses import smallest_first
from ..consumers.intake.ladders import Ladders
from ..consumers.parts.learning.whatif import (
    Forecast,
    Tried,
    as_it_went,
    first_chance,
    forecast,
    tallies_of,
)
from ..consumers.parts.machine import MACHINE
from ..projections.queries import Rows
from ..schemas.documents import parse_task
from ..schemas.errors import BadInput
from ..schemas.fields import suggest
from ..schemas.registry import Registry

MAX_ATTEMPTS = 256

Row = dict[str, Any]


@dataclass(frozen=True)
class Step:
    """A rung of a ladder that is asked about."""

    role: str
    model: str
    attempts: int


@dataclass(frozen=True)
class History:
    """A task with several steps is left out: a step that it never reached has no record."""

    tasks: list[list[Tried]]
    left_out: int
    # The model that played each role last.
    models: dict[str, str]

    @classmethod
    def of(cls, tries: Rows) -> Self:
        by_task: dict[str, Rows] = defaultdict(list)
        for row in tries:
            by_task[row["task_id"]].append(row)
        simple = [rows for rows in by_task.values() if len({r["step_id"] for r in rows}) == 1]
        tasks = [[Tried(r["model"], r["passed"], r["seconds"]) for r in rows] for rows in simple]
        return cls(tasks, len(by_task) - len(simple), {r["role"]: r["model"] for r in tries})

    def typed_ladder(self, words: list[str], registry: Registry) -> list[Step]:
        """Such as `small:4 large:2`. A role means its model in the registry, or else in the log."""
        ladders, ladder = _ladders(registry), list[Step]()
        for word in re.split(r"[\s,]+", " ".join(words).strip(", ")):
            role, _, attempts = word.replace("=", ":").partition(":")
            if role not in {*registry.roles, *self.models}:
                known = sorted({*registry.roles, *self.models})
                raise BadInput(f"there is no file or role {role!r}{suggest(role, known)}")
            if not re.fullmatch(r"\d{0,3}", attempts) or not 0 < int(attempts or 1) <= MAX_ATTEMPTS:
                raise BadInput(f"{word}: expected ROLE:ATTEMPTS, with 1 to {MAX_ATTEMPTS} attempts")
            model = ladders.identity(role) if role in registry.roles else self.models[role]
            ladder.append(Step(role, model, int(attempts or 1)))
        return ladder

    def actual(self) -> Row:
        return self._row("as it ran", as_it_went(self.tasks))

    def what_if(self, ladder: list[Step]) -> Row:
        """Without a record of each of its models there are only the bounds."""
        name = " ".join(f"{step.role}:{step.attempts}" for step in ladder)
        known = tallies_of(self.tasks)
        unknown = [*dict.fromkeys(step.role for step in ladder if step.model not in known)]
        row = self._row(name, forecast(self.tasks, [(it.model, it.attempts) for it in ladder]))
        blank = dict.fromkeys(("solved", "seconds", "solved_per_hour")) if unknown else {}
        return row | blank | {"never_tried": unknown}

    def by_model(self) -> Rows:
        roles = {model: role for role, model in self.models.items()}
        return [
            {
                "role": roles.get(model),
                "model": model,
                "tries": round(tally.tries),
                "passed": round(tally.passes),
                "first_try_chance": round(first_chance(tally), 2),
                "seconds_per_try": round(tally.seconds / tally.tries, 2),
            }
            for model, tally in tallies_of(self.tasks).items()
        ]

    def _row(self, name: str, it: Forecast) -> Row:
        return {
            "ladder": name,
            "solved": round(it.solved, 1),
            "at_least": it.at_least,
            "at_most": it.at_most,
            "seconds": round(it.seconds, 1),
            "solved_per_hour": round(3600 * it.solved / it.seconds, 1) if it.seconds else None,
            "support": round(it.decided / len(self.tasks), 2) if self.tasks else 0,
            "never_tried": [],
        }


def ladder_of(registry: Registry) -> list[Step]:
    ladders = _ladders(registry)
    return [Step(r.role, ladders.identity(r.role), r.attempts) for r in ladders.for_step(None)]


def ends_of(registry: Registry) -> tuple[Step, Step]:
    """The smallest and the largest of its ladder."""
    steps = {step.role: step for step in ladder_of(registry)}
    names = smallest_first([*steps], registry.roles)
    return steps[names[0]], steps[names[-1]]


def _ladders(registry: Registry) -> Ladders:
    without_hints = registry.model_copy(update={"routing_hints": []})
    return Ladders(without_hints, parse_task({"objective": "any"}, ""), MACHINE)
