"""Old blobs, compressed, in one SQLite file. The coordinator hands them to whoever misses one."""

import asyncio
import logging
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager

from nats.aio.msg import Msg

from ..consumers.parts.files import write_private
from ..events.blobs import ARCHIVE_PREFIX
from ..events.connection import Connection
from ..events.stream import Stored
from ..schemas.errors import RungError, Unavailable
from ..schemas.stack import folder_in, read_stack_settings
from .home import Home

logger = logging.getLogger(__name__)

# Another coordinator may have what this one lacks, and its answer must come first.
NO_AFTER_S = 0.5


class Archive:
    def __init__(self, home: Home) -> None:
        self.file = folder_in(home.root, read_stack_settings(home.root).archive) / "blobs.sqlite"
        # Where the archive was when blobs last went into it.
        self._note = home.root / "archived-in"

    def check_in_place(self) -> None:
        if self._note.exists() and not self.file.exists():
            raise Unavailable(
                f"the archive of old blobs is not at {self.file}",
                fix=f"it was at {self._note.read_text()}; mount or move it",
            )

    def add(self, chunks: list[Stored]) -> None:
        """They are on the disk, and have been read back, when this returns. The first stays."""
        self.check_in_place()
        if not self.file.exists():
            write_private(self.file, b"")
        with self._open() as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS chunks (name TEXT PRIMARY KEY, data BLOB)")
            insert = "INSERT OR IGNORE INTO chunks VALUES (?, ?)"
            new = [
                c
                for c in chunks
                if database.execute(insert, [c.subject, zlib.compress(c.body)]).rowcount
            ]
        if any(self.get(chunk.subject) != chunk.body for chunk in new):
            raise Unavailable(f"{self.file} does not give back what went in")
        write_private(self._note, bytes(self.file))

    def get(self, name: str) -> bytes | None:
        if not self.file.exists():
            return None
        with self._open() as database:
            row = database.execute("SELECT data FROM chunks WHERE name = ?", [name]).fetchone()
        return row and zlib.decompress(row[0])

    def names(self) -> set[str]:
        if not self.file.exists():
            return set()
        with self._open() as database:
            return {name for (name,) in database.execute("SELECT name FROM chunks")}

    def chunks(self) -> Iterator[Stored]:
        self.check_in_place()
        if self.file.exists():
            with self._open() as database:
                for name, data in database.execute("SELECT name, data FROM chunks"):
                    yield Stored(0, name, {}, zlib.decompress(data))

    def drop(self, sha256: str) -> None:
        if self.file.exists():
            with self._open() as database, database:
                database.execute("DELETE FROM chunks WHERE name GLOB ?", [f"{sha256}.*"])

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.file, timeout=60)) as database:
                yield database
        except (sqlite3.Error, zlib.error) as error:
            raise Unavailable(f"{self.file}: {error}") from None


async def serve(home: Home, connection: Connection) -> None:
    async def answer(question: Msg) -> None:
        name, data = question.subject.removeprefix(f"{ARCHIVE_PREFIX}."), None
        try:
            data = await asyncio.to_thread(lambda: Archive(home).get(name))
        except RungError as error:
            logger.error("%s", error)
        await asyncio.sleep(0 if data else NO_AFTER_S)
        await question.respond(data or b"")

    await connection.nats.subscribe(f"{ARCHIVE_PREFIX}.>", cb=answer)
