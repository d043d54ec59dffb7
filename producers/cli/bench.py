"""The command that measures rung."""

import click

from .output import json_option, print_json, print_table, say


@click.group()
def bench() -> None:
    """Measure rung on this machine, in a home that is deleted afterwards."""


@bench.command()
@click.option("--tasks", type=click.IntRange(1, 50_000), default=500, show_default=True)
@click.option("--rounds", type=click.IntRange(1, 99), default=3, show_default=True)
@json_option
def overhead(tasks: int, rounds: int, as_json: bool) -> None:
    """Time durable steps that do nothing, beside DBOS and LangGraph."""
    from ...ops.benchmarks.overhead import PEERS, measure

    figures = measure(tasks, rounds, say)
    if as_json:
        return print_json(figures)
    print_table(
        [
            {"system": name, "steps/s": row["steps_per_s"], "one task, ms": row["one_task_ms"]}
            for name in ("rung", *PEERS)
            if (row := figures[name])
        ]
    )
    memory = figures["idle_memory_mb"]
    click.echo(f"\nThe idle stack takes {memory} MB, and an fsync takes {figures['fsync_ms']} ms.")
    return None


COMMANDS = [bench]
