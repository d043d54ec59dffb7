"""Bring a backup into empty streams, and check that they then hold it."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import aclosing, suppress
from pathlib import Path

from ..consumers.parts.files import write_private
from ..events.blobs import BLOBS, CHUNK_BYTES
from ..events.connection import Connection, connect
from ..events.inbox import INBOX
from ..events.log import LOG, Log
from ..events.stream import Conflict, Stored, Stream
from ..events.streams import create_streams
from ..schemas.errors import BadInput, Unavailable
from ..schemas.stack import STACK_FILE
from . import nats_server, stack
from .access import Access
from .backups import Backup
from .home import Home

# The old one may listen on a port, or prune a folder of backups, that is still in use.
RESTORED_SETTINGS = f"{STACK_FILE}.restored"
WRITES_AT_ONCE = 256


async def restore(home: Home, backup: Backup) -> None:
    for _ in backup.entries():  # A damaged file changes nothing.
        pass
    with stack.lock(home):
        store, urls = home.root / "nats", Access.of(home).nats_urls()
        if stack.processes(home) or (store.exists() and any(store.iterdir())):
            raise BadInput(f"{home.root} has a log already", fix="set RUNG_HOME to a new folder")
        if urls.is_local:
            await _fill_store(store, backup)
        else:
            async with connect(urls.for_setup(), "restore", patience_s=30) as connection:
                await create_streams(connection)
                await _fill(connection, backup)
        for name, path in (("registry.yaml", "registry.yaml"), (STACK_FILE, RESTORED_SETTINGS)):
            for data in backup.entries(name):
                if not (home.root / path).exists():
                    write_private(home.root / path, data)


async def try_restoring(backup: Backup, beside: Path) -> None:
    """Restore into a folder that is then deleted. It needs room for the log and the blobs."""
    with tempfile.TemporaryDirectory(dir=beside, prefix=".trial-") as folder:
        async with nats_server.loading(Path(folder)) as connection:
            await _fill(connection, backup)


async def _fill_store(store: Path, backup: Backup) -> None:
    draft = store.with_name("nats.new")
    shutil.rmtree(draft, ignore_errors=True)
    try:
        async with nats_server.loading(draft) as connection:
            await _fill(connection, backup)
        os.sync()
        draft.replace(store)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


async def _fill(connection: Connection, backup: Backup) -> None:
    """It goes on where an earlier try stopped, since nothing can be taken out of a log."""
    log, blobs = Stream(connection, LOG), Stream(connection, BLOBS)
    if (last := await log.last()) and _essence(last) not in map(_essence, backup.messages(LOG)):
        raise BadInput("the log on this NATS has other events", fix="restore into an empty one")
    for group in _groups(backup.messages(BLOBS)):
        await asyncio.gather(*(_write(blobs, chunk, {}, expected=0) for chunk in group))
    for group in _groups(backup.messages(LOG)):
        while group := [event for event in group if not last or event.seq > last.seq]:
            await asyncio.gather(
                *(_write(log, e, {"Nats-Expected-Last-Sequence": str(e.seq - 1)}) for e in group)
            )
            last = await log.last()
    for letter in backup.messages(INBOX):
        await _write(Stream(connection, INBOX), letter, {})
    await _compare(connection, backup)


async def _write(
    stream: Stream, message: Stored, more: dict[str, str], expected: int | None = None
) -> None:
    with suppress(Conflict):  # It is there already, or it is not yet its turn.
        await stream.write(message.subject, message.body, message.headers | more, expected)


async def _compare(connection: Connection, backup: Backup) -> None:
    log, originals, count = Log(connection), backup.messages(LOG), 0
    last = await log.stream.last()
    async with aclosing(log.stream.scan(0, last.seq if last else 0)) as batches:
        async for batch in batches:
            await log.decode(batch)  # This needs the body of each large event.
            for copy, original in zip(batch, originals, strict=False):
                count += _essence(copy) == _essence(original)
    if count != backup.manifest.events or count != (last.seq if last else 0):
        raise Unavailable(f"only {count} of {backup.manifest.events} events came back as they were")
    blobs = Stream(connection, BLOBS)
    for group in _groups(backup.messages(BLOBS)):
        copies = await asyncio.gather(*(blobs.only(chunk.subject) for chunk in group))
        for copy, chunk in zip(copies, group, strict=True):
            if not copy or copy.body != chunk.body:
                raise Unavailable(f"the blob {chunk.subject} did not come back as it was")


def _essence(event: Stored) -> tuple[object, ...]:
    headers = {name: value for name, value in event.headers.items() if name.startswith("ce-")}
    return event.seq, event.subject, event.body, headers


def _groups(messages: Iterator[Stored]) -> Iterator[list[Stored]]:
    group, size = list[Stored](), 0
    for message in messages:
        group.append(message)
        if len(group) == WRITES_AT_ONCE or (size := size + len(message.body)) > 8 * CHUNK_BYTES:
            yield group
            group, size = [], 0
    yield group
