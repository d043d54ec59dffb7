"""Look up a batch in the log, or wait for a task there."""

from ...events.batches import BatchSubmitted
from ...events.log import Log, batch_subject, task_subject
from ...events.stream import moment
from ...events.task import TaskEnded


async def tasks_of_batch(log: Log, id: str) -> list[str]:
    """None if the id is not that of a batch."""
    events = [record.event for record in await log.read(batch_subject(id))]
    return next((e.task_ids for e in reversed(events) if isinstance(e, BatchSubmitted)), [])


async def until_ended(log: Log, task_id: str) -> None:
    async with log.stream.watching(subject := task_subject(task_id)) as arrived:
        while not ((last := await log.last(subject)) and isinstance(last.event, TaskEnded)):
            await moment(arrived)
