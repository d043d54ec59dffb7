"""The program that runs one consumer, with the connections and programs that it needs.

A new consumer is one function here. Each imports its own package, so that it loads no other's.
"""

import logging
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path

from ..consumers.parts.processes import run_until_terminated
from ..consumers.parts.worker import HOST, Worker
from ..events.connection import connect
from ..events.log import Log
from ..events.loop import consume
from ..schemas.errors import RungError
from . import keys, logs, programs, telemetry
from .home import Home, cache_folder
from .plan import read_plan


async def intake(home: Home, log: Log) -> None:
    from ..consumers.intake.consumer import Intake
    from ..consumers.parts.setups import Setups
    from ..events.inbox import Inbox
    from .starter import registry_at

    inbox, registry = Inbox(log.connection), Path(read_plan(home).registry)
    await consume(
        inbox,
        Intake(log, inbox, Setups(home.folder("setups")), lambda: registry_at(home, registry)),
    )


async def dispatcher(home: Home, log: Log) -> None:
    from ..consumers.dispatcher.consumer import Dispatcher

    await consume(log, Dispatcher(log, home.folder("bookmarks") / "dispatcher.json"))


async def scheduler(home: Home, log: Log) -> None:
    from ..consumers.scheduler.consumer import Scheduler

    await consume(log, Scheduler(log, home.folder("bookmarks") / "scheduler.json"))


async def inference(home: Home, log: Log) -> None:
    from ..consumers.inference.calls import Calls
    from ..consumers.inference.local import LocalModels

    local = LocalModels(cache_folder("models"), home.run)
    try:
        await Worker(
            log, Calls(local, lambda name: keys.recall(home, name)), _name(home, log)
        ).run()
    finally:
        await local.unload()


async def gates(home: Home, log: Log) -> None:
    from ..consumers.gates.checks import Checks

    await Worker(log, Checks(programs.find_soon), _name(home, log)).run()


async def projector(home: Home, log: Log) -> None:
    from ..projections.projector import Projector

    await Projector(log, read_plan(home).database.stack).run()


CONSUMERS: dict[str, Callable[[Home, Log], Awaitable[None]]] = {
    run.__name__: run for run in (intake, dispatcher, scheduler, inference, gates, projector)
}


def _name(home: Home, log: Log) -> str:
    """The same after a restart, and different for two homes that share a log."""
    return f"{HOST}/{home.root.stat().st_ino:x}/{log.connection.name}"


async def serve(name: str) -> None:
    home = Home.from_environment()
    async with connect(read_plan(home).nats.stack, name) as connection:
        await CONSUMERS[name](home, Log(connection))


def main(name: str) -> None:
    logs.log_as_json()
    telemetry.set_up(name)
    try:
        run_until_terminated(serve(name))
    except Exception as error:
        logging.error("%s", error, exc_info=not isinstance(error, RungError))
        sys.exit(1)


if __name__ == "__main__":
    main(sys.argv[1])
