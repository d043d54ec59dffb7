"""Commands that take a task in: run, demo and validate."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ...schemas.errors import BadInput
from .connected import with_client
from .output import json_option, print_json, say

if TYPE_CHECKING:
    from ..client import Client
    from ..submission import Submission

DEMO = Path(__file__).parents[1] / "demo"


@click.command()
@click.argument("what", metavar="OBJECTIVE|TASK_FILE")
@click.option("--repo", metavar="DIR", help="The project. By default, the current folder.")
@click.option("--file", "files", metavar="PATH", multiple=True, help="A file to change or create.")
@click.option("--test", "tests", metavar="PATH_OR_ID", multiple=True, help="Tests that must pass.")
@click.option("--gate", "gates", metavar="NAME", multiple=True, help="Run only these gates.")
@click.option("--python", metavar="EXE", help="The interpreter for the gates.")
@click.option("--key", help="Makes it safe to repeat: a known key returns its task.")
@click.option("--max-calls", type=click.IntRange(1), help="A budget of model calls.")
@click.option("--max-tokens", type=click.IntRange(1), help="A budget of tokens, in and out.")
@json_option
def run(what: str, as_json: bool, **options: Any) -> None:
    """Run a task and print its patch. Your files stay as they are."""
    from ...ops.home import Home
    from ...ops.starter import registry_at
    from ..submission import Submission
    from .task_arguments import task_from

    home = Home.from_environment()
    task, source = task_from(what, **options)
    registry = registry_at(home, home.registry)
    _submit_and_wait(lambda: Submission.of(task, registry, Path.cwd()), source, as_json)


@click.command()
@json_option
def demo(as_json: bool) -> None:
    """Have a small local model repair a sample project."""
    import shutil
    import tempfile

    from ...ops.home import Home
    from ...schemas.documents import parse_task
    from ...schemas.reading import read_document
    from ...schemas.registry import read_registry
    from ..submission import Submission

    project = Path(tempfile.mkdtemp(prefix="", dir=Home.from_environment().folder("demos")))
    for file in DEMO.glob("*.py"):
        shutil.copyfile(file, project / file.name)
    say(f"The sample project is in {project}. Its model is a download of 0.7 GB, the first time.")
    task = parse_task(read_document(DEMO / "task.yaml") | {"python": sys.executable}, "demo")
    registry = read_registry(DEMO / "registry.yaml")
    _submit_and_wait(lambda: Submission.of(task, registry, project), None, as_json)


def _submit_and_wait(
    prepare: "Callable[[], Submission]", source: str | None, as_json: bool
) -> None:
    from .endings import see_through

    task_id, posted = None, False

    async def submit(client: "Client") -> int:
        nonlocal task_id, posted
        letter = await submission.letter(client.home, client.log.blobs)
        posted = True
        receipt = await client.submit(letter)
        task_id = receipt.task_id
        if not receipt.is_new:
            say("This key is known, so its task stands and nothing new runs.")
        return await see_through(client, task_id, as_json)

    try:
        submission = prepare()
        sys.exit(with_client(submit))
    except BadInput as error:
        raise BadInput(f"{source}: {error}" if source else str(error)) from None
    except KeyboardInterrupt:
        if not task_id:
            say(
                "\nThe task is on its way; see `rung list`."
                if posted
                else "\nNothing was submitted."
            )
        raise


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@json_option
def validate(file: Path, as_json: bool) -> None:
    """Check a task, an ArchitectureIR or a registry."""
    from ...schemas.documents import parse_any
    from ...schemas.reading import read_document

    document = parse_any(read_document(file), str(file))
    kind = type(document).__name__
    if as_json:
        fields = document.model_dump(mode="json", by_alias=True, exclude_unset=True)
        print_json({"valid": True, "kind": kind, "document": fields})
    else:
        click.echo(f"{click.format_filename(file)}: a valid {kind}")


COMMANDS = [run, demo, validate]
