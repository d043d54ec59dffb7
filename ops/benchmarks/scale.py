"""How rung does with a long queue, a long log and a long conversation.

python -m rung.ops.benchmarks.scale [--tasks 50000] [--events 1000000]
"""

import asyncio
import json
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import click

from ...events.batches import BatchFinished, BatchSubmitted
from ...events.blobs import BLOBS
from ...events.log import LOG, batch_subject
from ...projections.queries import reading
from ...schemas.stack import STACK_FILE
from .. import stack
from ..home import Home
from .rig import STEPS, Rig, instant_worker, rig_in, scratch_home

SHORT_QUEUE = 500
FIRST_STEPS = 25_000


def say(**figures: Any) -> None:
    click.echo(json.dumps({name: round(value, 2) for name, value in figures.items()}))


def command(*arguments: str) -> tuple[float, float]:
    """The seconds that `rung` takes, and its peak memory in MB."""
    started = time.perf_counter()
    words = [Path(sys.executable).with_name("rung"), *arguments]
    process, peak_kb = (
        subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL),
        0,
    )
    while process.poll() is None:
        # `ru_maxrss` would start from this process's own peak.
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            peak_kb = int(found[1])
        time.sleep(0.005 if time.perf_counter() < started + 5 else 0.05)
    if process.returncode:
        raise click.ClickException(f"rung {arguments[0]} failed")
    return time.perf_counter() - started, peak_kb * 1024 / 1e6


async def rows(rig: Rig, query: str, *parameters: object) -> list[dict[str, Any]]:
    last = await rig.log.last()
    async with reading(rig.plan.database.client) as queries:
        await queries.caught_up(last.seq if last else 0)
        return await queries.sql(query, parameters)


async def stored_bytes(rig: Rig) -> int:
    asks = (rig.log.connection.request(f"$JS.API.STREAM.INFO.{s.name}", b"") for s in (LOG, BLOBS))
    return sum([json.loads((await ask).data)["state"]["bytes"] for ask in asks])


async def conversation_bytes(rig: Rig, turns: int) -> int:
    """Each turn's prompt holds every earlier reply."""
    before = await stored_bytes(rig)
    await rig.task_s(turns)
    return await stored_bytes(rig) - before


async def steps_per_s(rig: Rig, tasks: int) -> tuple[float, float]:
    """Over the whole queue, and over its first steps. It all waits before the worker starts."""
    batch_id = await rig.submit(tasks)
    await rig.wait_for(batch_subject(batch_id), BatchSubmitted)
    calls = "FROM llm_calls JOIN tasks USING (task_id) WHERE batch_id = %s"
    while (await rows(rig, f"SELECT count(*) {calls}", batch_id))[0]["count"] < tasks:  # noqa: ASYNC110
        await asyncio.sleep(1)
    async with instant_worker():
        await rig.wait_for(batch_subject(batch_id), BatchFinished)
    steps = "FROM steps JOIN tasks USING (task_id) WHERE batch_id = %s"
    done = await rows(rig, f"SELECT finished_at AS at {steps} ORDER BY 1", batch_id)
    whole, first = (
        (len(some) - 1) / (some[-1]["at"] - some[0]["at"]).total_seconds()
        for some in (done, done[:FIRST_STEPS])
    )
    return whole, first


async def fill(home: Home, tasks: int, events: int) -> str:
    async with rig_in(home) as rig:
        async with instant_worker():
            short, long = [await conversation_bytes(rig, turns) for turns in (100, 200)]
        say(bytes_100_turns=short, bytes_200_turns=long, ratio=long / short)
        short, _ = await steps_per_s(rig, SHORT_QUEUE)
        say(queue=SHORT_QUEUE, steps_per_s=short)
        rebuild((await rows(rig, "SELECT count(*) FROM events"))[0]["count"])
        long, first = await steps_per_s(rig, tasks)
        say(queue=tasks, steps_per_s=long, ratio=long / short, first_steps_per_s=first)
        async with instant_worker():
            while (last := await rig.log.last()) and last.seq < events:
                await rig.batch_s(min(5000, (events - last.seq) // (3 * STEPS) + 1))
        rebuild((await rows(rig, "SELECT count(*) FROM events"))[0]["count"])
        return (await rows(rig, "SELECT task_id FROM tasks ORDER BY 1 LIMIT 1"))[0]["task_id"]


def rebuild(events: int) -> None:
    seconds, memory_mb = command("rebuild")
    say(events=events, rebuild_events_per_s=events / seconds, rebuild_memory_mb=memory_mb)


@click.command(help=__doc__)
@click.option("--tasks", default=50_000)
@click.option("--events", default=1_000_000)
def main(tasks: int, events: int) -> None:
    with scratch_home() as home:
        task_id = asyncio.run(fill(home, tasks, events))
        (home.root / STACK_FILE).unlink()
        stack.down(home)
        # `top` needs the servers, a scheduler that has caught up, and the tables.
        say(ready_s=command("top", "--once")[0])
        say(show_s=statistics.median(command("show", task_id[:8])[0] for _ in range(5)))


if __name__ == "__main__":
    main()
