"""A worker that reads the log late."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from histories import call, joined, reply, submitted

from rung.consumers.parts.worker import Worker
from rung.events.connection import connect
from rung.events.log import SCHEDULER_SUBJECT, Log, host_subject, task_subject
from rung.events.scheduling import Assignment, WorkAssigned
from rung.events.streams import create_streams


class CutOff(Log):
    """It hears nothing until it is mended, and then one event at a time."""

    def __init__(self, connection):
        super().__init__(connection)
        self.mended = asyncio.Event()

    async def follow(self, after):
        await self.mended.wait()
        async for batch in super().follow(after):
            for record in batch:
                yield [record]
                await asyncio.sleep(0.01)


class Noting:
    def __init__(self):
        self.begun = asyncio.Queue()

    async def perform(self, job):
        self.begun.put_nowait(job.task_id)


async def test_a_worker_that_was_cut_off_begins_only_the_work_that_is_still_open(plain_nats):
    async with connect(plain_nats, "test") as connection:
        await create_streams(connection)
        log, host, trade = CutOff(connection), joined("late"), Noting()
        running = asyncio.create_task(Worker(log, host, {"url": trade}, []).run())
        while not await log.last(host_subject(host.name)):
            pass
        for task_id in ("done", "open"):
            await log.add(task_subject(task_id), submitted(task_id=task_id))
            await log.add(task_subject(task_id), call(task_id, f"{task_id}/call"))
            given = [Assignment(f"{task_id}/call", task_id, host.worker)]
            long_ago = datetime.now(UTC) - timedelta(seconds=30)
            await log.add(SCHEDULER_SUBJECT, WorkAssigned(long_ago, given))
        await log.add(task_subject("done"), reply("done", "done/call"))

        log.mended.set()
        first = await asyncio.wait_for(trade.begun.get(), 30)
        running.cancel()
        with suppress(asyncio.CancelledError):
            await running
    assert (first, trade.begun.empty()) == ("open", True)
