"""Commands about submitted tasks: list, show, wait and cancel."""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from .connected import with_client
from .output import json_option, print_json, print_table, say

if TYPE_CHECKING:
    from ..client import Client

id_argument = click.argument("prefix", metavar="ID")


@click.command("list")
@click.option("--limit", type=click.IntRange(1, 10**9), help="Only the newest ones.")
@json_option
def list_tasks(limit: int | None, as_json: bool) -> None:
    """List tasks, the newest last."""

    async def action(client: "Client") -> None:
        async with client.queries() as queries:
            rows = await queries.tasks(limit)
        if as_json:
            return print_json(rows)
        if not rows:
            return say("No tasks yet. Try `rung demo`.")
        return print_table(
            [
                {
                    "id": row["task_id"],
                    "batch": (row["batch_id"] or "")[:8],
                    "submitted": f"{row['submitted_at'].astimezone():%Y-%m-%d %H:%M}",
                    "outcome": row["outcome"] or "(running)",
                    "objective": row["objective"],
                }
                for row in rows
            ]
        )

    with_client(action)


@click.command()
@id_argument
@click.option("--full", is_flag=True, help="Also give each exact prompt, reply and gate output.")
@json_option
def show(prefix: str, full: bool, as_json: bool) -> None:
    """Show what happened to a task."""
    from ..summaries import details_of
    from .endings import print_ending
    from .transcript import print_transcript

    async def action(client: "Client") -> None:
        task = await client.task(await client.resolve(prefix))
        if as_json:
            return print_json(await details_of(task, client.log.blobs, full))
        await print_transcript(client.log, task.spec.task_id, full)
        return await print_ending(client, task)

    with_client(action)


@click.command()
@id_argument
@click.option(
    "--timeout",
    "timeout_s",
    type=click.FloatRange(0, 10**9),
    metavar="SECONDS",
    help="Stop waiting after this long, with exit status 1.",
)
@json_option
def wait(prefix: str, timeout_s: float | None, as_json: bool) -> None:
    """Follow a task, a batch, an exploration or a run of training until it ends."""
    import asyncio

    from ..documents import Edition
    from .batch_output import conclude_batch, follow_batch
    from .endings import conclude, follow
    from .exploration_output import follow_exploration
    from .run_progress import follow_run

    async def action(client: "Client") -> int:
        selection = await client.select(prefix, or_exploration=True)
        id = selection.batch_id or selection.task_ids[0]
        if selection.is_a_run:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout_s):
                    return await follow_run(client, id, as_json)
            if as_json:
                print_json({"run_id": id, "outcome": None})
            return 1
        if selection.is_an_exploration:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout_s):
                    return await follow_exploration(client, id, None, as_json)
            if as_json:
                print_json((await Edition.read(client.log, id)).as_data())
            return 1
        following = follow_batch(client, selection) if selection.batch_id else follow(client, id)
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await following
        if selection.batch_id:
            return await conclude_batch(client, selection, as_json)
        return await conclude(client, await client.task(id), as_json)

    sys.exit(with_client(action))


@click.command()
@id_argument
@json_option
def cancel(prefix: str, as_json: bool) -> None:
    """Stop a task, an exploration, a run of training, or all unfinished tasks of a batch."""
    from ...consumers.coach.register import end_run
    from ...events.training import TrainingEnded
    from ..documents import Edition
    from ..reports import UNFINISHED, standings
    from ..summaries import result_of
    from .batch_output import conclude_batch, follow_batch
    from .exploration_output import follow_exploration
    from .run_progress import follow_run

    async def action(client: "Client") -> None:
        selection = await client.select(prefix, or_exploration=True)
        id = selection.batch_id or selection.task_ids[0]
        if selection.is_a_run:
            await end_run(client.log, TrainingEnded(id, outcome="cancelled", reason="on request"))
            await follow_run(client, id, as_json)
            return
        if not (selection.is_an_exploration and (await Edition.read(client.log, id)).is_finished):
            await client.cancel(id)
        if selection.is_an_exploration:
            await follow_exploration(client, id, None, as_json)
            return
        if selection.batch_id:
            for task in await standings(client, selection):
                if task["try"] > 1 and task["state"] in UNFINISHED:
                    await client.cancel(task["task_id"])
            await follow_batch(client, selection)
            await conclude_batch(client, selection, as_json)
            return
        await client.until_ended(id)
        result = await result_of(await client.task(id), client.log.blobs)
        print_json(result) if as_json else click.echo(f"Task {id} has ended {result['outcome']}.")

    with_client(action)


COMMANDS = [list_tasks, show, wait, cancel]
