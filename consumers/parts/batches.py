"""Look up a batch in the log."""

from ...events.batches import BatchSubmitted
from ...events.log import Log, batch_subject


async def tasks_of_batch(log: Log, id: str) -> list[str]:
    """None if the id is not that of a batch."""
    events = [record.event for record in await log.read(batch_subject(id))]
    return next((e.task_ids for e in reversed(events) if isinstance(e, BatchSubmitted)), [])
