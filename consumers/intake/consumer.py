"""Answer each letter exactly once, however often it is read."""

import asyncio
import logging
import sys
from collections.abc import Callable
from typing import Any

import msgspec

from ...events.aggregate import history
from ...events.base import Blob, Event
from ...events.inbox import Inbox, Letter, task_id_for
from ...events.log import Log, rejection_subject, task_subject
from ...events.loop import Position
from ...events.task import CancelRequested, TaskEnded, TaskRejected, TaskSubmitted
from ...events.trace import span
from ...schemas.documents import Task, parse_task
from ...schemas.errors import BadInput, RungError, Unavailable
from ...schemas.reading import parse_json
from ...schemas.registry import Registry
from ...schemas.task import Cancel
from ..parts.environments import probe
from ..parts.setups import Checkout, Setup, Setups
from ..parts.snapshots.store import Tree, store, text_files
from .pinning import pin

logger = logging.getLogger(__name__)


class Intake:
    def __init__(
        self, log: Log, inbox: Inbox, setups: Setups, registry: Callable[[], Registry]
    ) -> None:
        self._log = log
        self._inbox = inbox
        self._setups = setups
        self._registry = registry

    async def start(self) -> Position:
        return Position()

    async def handle(self, batch: list[Letter]) -> None:
        for letter in batch:
            with span("intake", letter.traceparent):
                await self._answer(letter)
        if batch:
            await self._inbox.discard_before(batch[-1])

    async def _answer(self, letter: Letter) -> None:
        key = None
        try:
            content = parse_json(letter.body, letter.kind)
            key = _key_in(content)
            task_id = task_id_for(key, letter.id)
            if await self._was_rejected(task_id, letter):
                return
            match letter.kind:
                case "task":
                    await self._submit(task_id, content, letter)
                case "cancel":
                    await self._cancel(Cancel.parse(content, "cancel").task_id, letter)
                case _:
                    raise BadInput(f"the inbox has no subject {letter.kind[:80]!r}")
        except RungError as error:
            await self._reject(letter, key, error)
        except Exception as error:
            # One letter must not hold up the others.
            logger.exception("cannot answer a letter")
            await self._reject(letter, key, Unavailable(repr(error), "see `rung logs intake`"))

    async def _submit(self, task_id: str, content: dict[str, Any], letter: Letter) -> None:
        checkout = content.pop("checkout", None)
        task = parse_task(content, "task")

        async def unless_known(events: list[Event]) -> Event | None:
            return None if events else await self._pin(task_id, task, checkout)

        await history(self._log, task_subject(task_id)).transact(unless_known, cause=letter.id)
        logger.info("submitted", extra={"task_id": task_id})

    async def _pin(self, task_id: str, task: Task, checkout: Any) -> TaskSubmitted:
        if task.repo or task.python:
            raise BadInput(
                "the inbox takes no local path: send `sources`, without `repo` or `python`"
            )
        try:
            snapshot, setup = await self._origin(task, checkout)
            tree = await Tree.open(self._log.blobs, snapshot)
        except msgspec.DecodeError as error:
            raise BadInput(f"checkout: {error}") from None
        return await pin(task_id, task, snapshot, tree, setup)

    async def _origin(self, task: Task, checkout: Any) -> tuple[Blob, Setup]:
        if checkout is not None:
            named = msgspec.convert(checkout, Checkout)
            return named.snapshot, self._setups.get(named.setup)
        environment = await asyncio.to_thread(probe, sys.executable)
        setup = Setup(None, environment, self._registry().model_dump(by_alias=True))
        return await store(self._log.blobs, text_files(task.sources or {})), setup

    async def _cancel(self, task_id: str, letter: Letter) -> None:
        async def unless_over(events: list[Event]) -> Event | None:
            if not events:
                raise BadInput(f"cancel: there is no task {task_id}")
            over = any(isinstance(event, CancelRequested | TaskEnded) for event in events)
            return None if over else CancelRequested(task_id)

        await history(self._log, task_subject(task_id)).transact(unless_over, cause=letter.id)

    async def _was_rejected(self, task_id: str, letter: Letter) -> bool:
        rejections = await self._log.read(rejection_subject(task_id))
        return any(record.cause == letter.id for record in rejections)

    async def _reject(self, letter: Letter, key: str | None, error: RungError) -> None:
        task_id, reason = task_id_for(key, letter.id), str(error)[:4000]
        cause = "input" if isinstance(error, BadInput) else "environment"

        async def once(_: list[Event]) -> Event | None:
            done = await self._was_rejected(task_id, letter)
            return (
                None if done else TaskRejected(task_id=task_id, key=key, reason=reason, cause=cause)
            )

        await history(self._log, rejection_subject(task_id)).transact(once, cause=letter.id)
        logger.info("rejected: %s", reason, extra={"task_id": task_id})


def _key_in(content: dict[str, Any]) -> str | None:
    """The key as the schema would read it, so that a rejection can be found by it too."""
    key = content.get("key")
    return str(key).strip()[:500] or None if isinstance(key, str | int | float) else None
