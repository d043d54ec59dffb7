"""Datasets, evaluations, rebuilds and rollouts, as lines and tables for people."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

import click

from ...events.checkpoints import Checkpoint, name_of
from ...events.training import DatasetBuilt, EvaluationFinished, Syllabus
from ..training.page import row_of
from .output import SHORT_ID, one_line, print_table, say

MAX_TROUBLES = 20

Row = dict[str, Any]


def say_dataset(built: DatasetBuilt, troubles: list[str]) -> None:
    say_left_out(built.left_out, troubles)
    for part, title in (("training", "To train on"), ("held_out", "Held out")):
        counts = (
            built.counts[f"{part}_{it}"] for it in ("projects", "units", "functions", "documented")
        )
        say(
            f"{title}: "
            + "{:,} projects, {:,} tested units, {:,} functions ({:,} documented)".format(*counts)
        )
    if not built.counts["held_out_projects"]:
        say("Nothing can be evaluated yet. One project in four is held out, so add more of them.")


def say_left_out(counts: Mapping[str, int], troubles: list[str]) -> None:
    for trouble in troubles[:MAX_TROUBLES]:
        say(one_line(trouble, 400))
    for reason, count in counts.items():
        say(f"Left out: {count:,} {reason}")


def say_writer(syllabus: Syllabus, writer: Checkpoint | None) -> None:
    if writer:
        say(f"Requirements by checkpoint {writer.checkpoint_id[:SHORT_ID]}.")
    else:
        say(f"Requirements by {syllabus.writer.base}, untrained. `rung train` improves on that.")


def print_evaluation(evaluation: EvaluationFinished) -> None:
    checkpoint = evaluation.checkpoint
    title = f"The {name_of(checkpoint.use)} {checkpoint.checkpoint_id[:SHORT_ID]}"
    click.echo(f"\n{one_line(title)}: {evaluation.verdict}; {evaluation.reason}.")
    print_table([*map(row_of, evaluation.comparisons)])


def print_rebuilds(rows: list[Row], orchestra: list[str]) -> None:
    def cell(score: Row | None) -> str:
        return f"{score['pass_rate']:4.0%} {score['task_id'][:SHORT_ID]}" if score else "left out"

    print_table(
        [
            {"unit": row["unit"], "tests": row["tests"]}
            | {role: cell(row["rebuilds"].get(role)) for role in orchestra}
            | {"reward": None if row["reward"] is None else f"{row['reward']:.2f}"}
            for row in rows
        ]
    )
    rate = fmean(row["pass_rate"] for row in rows if row["rebuilds"])
    click.echo(f"Pass rate: {rate:.0%}. `rung show ID --full` has a rebuild's prompt and reply.")


def print_rollouts(rows: list[Row]) -> None:
    if not rows:
        return say("No checkpoint has been rolled out.")
    return print_table(
        [
            {
                "checkpoint": row["checkpoint_id"][:SHORT_ID],
                "use": row["use"],
                "share": f"{row['percent']}%" if row["percent"] else "rolled back",
                "passed with it": f"{row['passed']} of {row['tasks']}",
                "without": f"{row['others_passed']} of {row['others']}",
                "why": row["reason"],
            }
            for row in rows
        ],
        width=100,
    )
