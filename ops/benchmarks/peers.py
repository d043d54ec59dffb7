"""The same empty steps on DBOS and LangGraph, each in a process of its own.

It prints the seconds of many tasks at once, and of each task alone, as JSON.
"""

# The peers come with the extra `bench`, and may not be installed.
# pyright: reportMissingImports=false

import asyncio
import json
import os
import sys
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from itertools import pairwise
from typing import Any, TypedDict

STEPS = 5
POOL_SIZE = 20
# DBOS looks at its queue once a second unless it is told otherwise.
DBOS_POLL_S = 0.01

# Run this many tasks at once, to their end.
Run = Callable[[int], Awaitable[list[int]]]


@asynccontextmanager
async def dbos(url: str, through_queue: bool) -> AsyncIterator[Run]:
    """On threads, which it runs faster than coroutines."""
    from dbos import DBOS

    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR"})

    @DBOS.step()
    def step(done: int) -> int:
        return done + 1

    @DBOS.workflow()
    def task() -> int:
        done = 0
        for _ in range(STEPS):
            done = step(done)
        return done

    DBOS.launch()
    queue = await asyncio.to_thread(DBOS.register_queue, "tasks", polling_interval_sec=DBOS_POLL_S)
    start = partial(queue.enqueue if through_queue else DBOS.start_workflow, task)

    def run(count: int) -> list[int]:
        handles = [start() for _ in range(count)]
        return [handle.get_result(polling_interval_sec=DBOS_POLL_S) for handle in handles]

    yield partial(asyncio.to_thread, run)


class _State(TypedDict):
    done: int


@asynccontextmanager
async def langgraph(url: str) -> AsyncIterator[Run]:
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
    from langgraph.graph import END, START, StateGraph
    from psycopg.rows import dict_row
    from psycopg_pool import AsyncConnectionPool

    async def step(state: _State) -> _State:
        return {"done": state["done"] + 1}

    graph, names = StateGraph(_State), [f"step{number}" for number in range(STEPS)]
    for name in names:
        graph.add_node(name, step)
    for first, then in pairwise([START, *names, END]):
        graph.add_edge(first, then)
    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    pool: Any = AsyncConnectionPool(url, max_size=POOL_SIZE, kwargs=options, open=False)
    async with pool:
        await (saver := AsyncPostgresSaver(pool)).setup()
        compiled = graph.compile(checkpointer=saver)

        async def one() -> int:
            thread: Any = {"configurable": {"thread_id": uuid.uuid4().hex}}
            return (await compiled.ainvoke({"done": 0}, thread, durability="sync"))["done"]

        yield lambda count: asyncio.gather(*(one() for _ in range(count)))


async def _seconds(run: Run, count: int) -> float:
    started = time.perf_counter()
    if await run(count) != [STEPS] * count:
        sys.exit("some steps were not done")
    return time.perf_counter() - started


async def main(name: str, tasks: int, singles: int) -> None:
    url = os.environ["BENCH_DATABASE_URL"]
    async with langgraph(url) if name == "langgraph" else dbos(url, name == "dbos_queue") as run:
        await _seconds(run, min(tasks, 20))
        many = await _seconds(run, tasks)
        print(json.dumps([many, [await _seconds(run, 1) for _ in range(singles)]]), flush=True)
        os._exit(0)  # DBOS takes seconds to stop its threads.


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], *map(int, sys.argv[2:])))
