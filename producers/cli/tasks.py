"""Commands about submitted tasks: list, show, wait, cancel, diff and apply."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...schemas.errors import BadInput, NoResult
from .connected import with_client
from .output import json_option, print_json, print_patch, print_table, printable, say

if TYPE_CHECKING:
    from ...consumers.dispatcher.state import Task
    from ..applying import Change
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
@click.option("--full", is_flag=True, help="Also print each prompt, reply and gate output.")
@json_option
def show(prefix: str, full: bool, as_json: bool) -> None:
    """Show what happened to a task."""
    from ..summaries import details_of
    from .endings import print_ending
    from .transcript import print_transcript

    async def action(client: "Client") -> None:
        task = await client.task(await client.resolve(prefix))
        if as_json:
            return print_json(await details_of(task, client.log.blobs))
        await print_transcript(client.log, task.spec.task_id, full)
        return await print_ending(client, task)

    with_client(action)


@click.command()
@id_argument
@json_option
def wait(prefix: str, as_json: bool) -> None:
    """Follow a task until it ends."""
    from .endings import see_through

    async def action(client: "Client") -> int:
        return await see_through(client, await client.resolve(prefix), as_json)

    sys.exit(with_client(action))


@click.command()
@id_argument
@json_option
def cancel(prefix: str, as_json: bool) -> None:
    """Stop a task."""
    from ..summaries import result_of

    async def action(client: "Client") -> None:
        task_id = await client.resolve(prefix)
        await client.cancel(task_id)
        async for _ in client.follow(task_id):
            pass
        result = await result_of(await client.task(task_id), client.log.blobs)
        print_json(result) if as_json else click.echo(f"{task_id}: {result['outcome']}")

    with_client(action)


@click.command()
@id_argument
@json_option
def diff(prefix: str, as_json: bool) -> None:
    """Print a task's patch."""
    from ..summaries import patch_text

    task, patch = with_client(lambda client: _patch(client, prefix))
    if as_json:
        print_json({"task_id": task.spec.task_id, "patch": patch_text(patch)})
    else:
        print_patch(patch)


@click.command()
@id_argument
@click.option(
    "--repo",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Where to apply it. By default, the task's own repository.",
)
@json_option
def apply(prefix: str, repo: Path | None, as_json: bool) -> None:
    """Apply a task's patch to the working tree."""
    from ..applying import changes_of, merged, read_file, write_files

    async def action(client: "Client") -> tuple["Task", list["Change"]]:
        task, _ = await _patch(client, prefix)
        return task, await changes_of(task, client.log.blobs)

    task, changes = with_client(action)
    repo = repo or (Path(task.spec.repo) if task.spec.repo else None)
    if not repo or not repo.is_dir():
        problem = f"{repo} is gone" if repo else "this task came without a repository"
        raise BadInput(problem, fix="say where to apply it with --repo")
    contents = merged(changes, partial(read_file, repo))
    write_files(repo, contents)
    changed, files = bool(contents), [change.path for change in changes]
    if as_json:
        print_json(
            {"task_id": task.spec.task_id, "repo": str(repo), "files": files, "changed": changed}
        )
    else:
        did = "Changed" if changed else "The patch is already applied to"
        click.echo(printable(f"{did} {', '.join(files)} in {repo}"))


async def _patch(client: "Client", prefix: str) -> tuple["Task", bytes]:
    task = await client.task(await client.resolve(prefix))
    if not task.ending or not task.ending.patch:
        state = f"it ended {task.ending.outcome}" if task.ending else "it has not ended yet"
        raise NoResult(f"task {task.spec.task_id} has no patch: {state}")
    return task, await client.log.blobs.bytes_of(task.ending.patch)


COMMANDS = [list_tasks, show, wait, cancel, diff, apply]
