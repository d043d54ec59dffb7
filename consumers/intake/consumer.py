"""Answer each letter exactly once, however often it is read."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from msgspec import Struct

from ...events.aggregate import history
from ...events.base import Blob, Event
from ...events.batches import BatchSubmitted, ReviewGiven
from ...events.inbox import Inbox, Letter, batch_id_for, task_id_for
from ...events.log import Log, batch_subject, rejection_subject, review_subject, task_subject
from ...events.loop import Position
from ...events.task import CancelRequested, TaskEnded, TaskRejected
from ...events.trace import span
from ...schemas.errors import BadInput, RungError, Unavailable
from ...schemas.letters import MAX_BATCH_TASKS, Cancel, Review, by_line
from ...schemas.reading import parse_json
from ...schemas.registry import Registry
from ..parts.setups import Setups
from .pinning import pin
from .requests import Requests

logger = logging.getLogger(__name__)

MAX_REASON_CHARACTERS = 30_000


class _Batch(Struct, forbid_unknown_fields=True):
    """Its tasks, or a blob that holds them with their line numbers."""

    tasks: list[dict[str, Any]] = []
    lines: Blob | None = None


class Intake:
    def __init__(
        self, log: Log, inbox: Inbox, setups: Setups, registry: Callable[[], Registry]
    ) -> None:
        self._log = log
        self._inbox = inbox
        self._requests = lambda: Requests(log, setups, registry)

    async def start(self) -> Position:
        return Position()

    async def handle(self, batch: list[Letter]) -> None:
        for letter in batch:
            with span("intake", letter.traceparent):
                await self._answer(letter)
        if batch:
            await self._inbox.discard_before(batch[-1])

    async def _answer(self, letter: Letter) -> None:
        answers = {
            "task": self._task,
            "batch": self._batch,
            "cancel": self._cancel,
            "review": self._review,
        }
        key = None
        try:
            if letter.kind not in answers:
                raise BadInput(f"the inbox has no subject {letter.kind[:80]!r}")
            content = parse_json(letter.body, letter.kind)
            key = _key_in(content)
            if not await self._has_answered(rejection_subject(task_id_for(key, letter.id)), letter):
                await answers[letter.kind](content, letter)
        except RungError as error:
            await self._reject(letter, key, error)
        except Exception as error:
            # One letter must not hold up the others.
            logger.exception("cannot answer a letter")
            await self._reject(letter, key, Unavailable(repr(error), "see `rung logs intake`"))

    async def _task(self, content: dict[str, Any], letter: Letter) -> None:
        request = await self._requests().read(content)
        task_id = task_id_for(request.task.key, letter.id)
        await self._begin(
            task_subject(task_id), lambda: pin(task_id, request.task.key, request), letter
        )
        logger.info("submitted", extra={"task_id": task_id})

    async def _batch(self, content: dict[str, Any], letter: Letter) -> None:
        """All lines are checked before the first is appended. A crash repeats the rest."""
        try:
            batch = msgspec.convert(content, _Batch)
            lines = list(enumerate(batch.tasks, 1))
            if batch.lines:
                lines = msgspec.json.decode(
                    await self._log.blobs.get(batch.lines), type=list[tuple[int, dict[str, Any]]]
                )
        except msgspec.DecodeError as error:
            raise BadInput(f"batch: {error}") from None
        if not 0 < len(lines) <= MAX_BATCH_TASKS:
            raise BadInput(f"batch: it must have 1 to {MAX_BATCH_TASKS:,} tasks")
        tasks, problems = await self._requests().expand(lines)
        if problems:
            raise by_line(problems, "batch")
        task_ids = [task.task_id for task in tasks]
        batch_id = batch_id_for(task_ids)
        for task in tasks:
            with span("intake", parent=None):  # Each task is a trace of its own.
                await self._begin(
                    task_subject(task.task_id),
                    msgspec.structs.replace(task, batch_id=batch_id),
                    letter,
                )
        await self._once(
            batch_subject(batch_id), BatchSubmitted(batch_id=batch_id, task_ids=task_ids), letter
        )

    async def _cancel(self, content: dict[str, Any], letter: Letter) -> None:
        id = Cancel.parse(content, "cancel").task_id
        last = await self._log.last(batch_subject(id))
        batch = last and last.event
        for task_id in batch.task_ids if isinstance(batch, BatchSubmitted) else [id]:
            await self._cancel_task(task_id, letter)

    async def _cancel_task(self, task_id: str, letter: Letter) -> None:
        async def unless_over(events: list[Event]) -> Event | None:
            if not events:
                raise BadInput(f"cancel: there is no task {task_id}")
            over = any(isinstance(event, CancelRequested | TaskEnded) for event in events)
            return None if over else CancelRequested(task_id)

        await history(self._log, task_subject(task_id)).transact(unless_over, cause=letter.id)

    async def _review(self, content: dict[str, Any], letter: Letter) -> None:
        review = Review.parse(content, "review")
        last = await self._log.last(task_subject(review.task_id))
        if not (last and isinstance(last.event, TaskEnded) and last.event.patch):
            raise BadInput(f"review: task {review.task_id} has no patch")
        await self._once(review_subject(review.task_id), ReviewGiven(**review.model_dump()), letter)

    async def _reject(self, letter: Letter, key: str | None, error: RungError) -> None:
        task_id, reason = task_id_for(key, letter.id), str(error)[:MAX_REASON_CHARACTERS]
        cause = "input" if isinstance(error, BadInput) else "environment"
        rejection = TaskRejected(task_id=task_id, key=key, reason=reason, cause=cause)
        await self._once(rejection_subject(task_id), rejection, letter)
        logger.info("rejected: %s", reason, extra={"task_id": task_id})

    async def _begin(
        self, subject: str, first: Event | Callable[[], Awaitable[Event]], letter: Letter
    ) -> None:
        """Append a subject's first event, unless it has one."""

        async def unless_known(events: list[Event]) -> Event | None:
            return None if events else first if isinstance(first, Event) else await first()

        await history(self._log, subject).transact(unless_known, cause=letter.id)

    async def _once(self, subject: str, event: Event, letter: Letter) -> None:
        """Append, unless this letter has caused an event there already."""

        async def unless_answered(_: list[Event]) -> Event | None:
            return None if await self._has_answered(subject, letter) else event

        await history(self._log, subject).transact(unless_answered, cause=letter.id)

    async def _has_answered(self, subject: str, letter: Letter) -> bool:
        return any(record.cause == letter.id for record in await self._log.read(subject))


def _key_in(content: dict[str, Any]) -> str | None:
    """The key as the schema would read it, so that a rejection can be found by it too."""
    key = content.get("key")
    return str(key).strip()[:500] or None if isinstance(key, str | int | float) else None
