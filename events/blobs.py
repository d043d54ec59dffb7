"""Bytes that are too large for an event, addressed by their hash and checked against it."""

import hashlib
import re
from contextlib import suppress

from ..schemas.errors import Unavailable
from .base import Blob, Text
from .connection import Connection
from .stream import Conflict, Layout, Stream

BLOBS = Layout("RUNG_BLOBS", "rung.blob")

# Whoever keeps the blobs that `rung gc` has moved out of the stream answers here.
ARCHIVE_PREFIX = "rung.archive"
ARCHIVE_PATIENCE_S = 60

CHUNK_BYTES = 512 * 2**10
INLINE_BYTES = 16 * 2**10
CACHE_BYTES = 32 * 2**20


def address(data: bytes) -> Blob:
    return Blob(hashlib.sha256(data).hexdigest(), len(data))


class Blobs:
    """Blobs on a named shelf are never archived, and clients cannot put any there."""

    def __init__(self, connection: Connection, shelf: str = "") -> None:
        self._connection = connection
        self._shelf = f"{shelf}." if shelf else ""
        self._stream = Stream(connection, BLOBS)
        self._recent: dict[Blob, bytes] = {}
        self._recent_bytes = 0

    async def put(self, data: bytes) -> Blob:
        blob = address(data)
        chunks = [] if blob in self._recent else chunks_of(blob)
        # Chunks are written in order, so the last one proves that all are there.
        is_there = len(chunks) > 1 and await self._stream.only(self._shelf + chunks[-1])
        if not is_there:
            for index, subject in enumerate(chunks):
                chunk = data[index * CHUNK_BYTES : (index + 1) * CHUNK_BYTES]
                with suppress(Conflict):
                    await self._stream.write(self._shelf + subject, chunk, {}, expected=0)
        self._remember(blob, data)
        return blob

    async def get(self, blob: Blob) -> bytes:
        data = self._recent.get(blob)
        if data is None:
            data = b"".join([await self._chunk(subject) for subject in chunks_of(blob)])
            # Once a blob is archived, anyone can store other bytes under its address.
            if address(data) != blob:
                data = b"".join([await self._archived(subject) for subject in chunks_of(blob)])
            if address(data) != blob:
                raise Unavailable(f"blob {blob.sha256} is damaged: its bytes have another hash")
        self._remember(blob, data)
        return data

    async def keep(self, data: bytes) -> Text:
        """The data itself if it is short text, and otherwise a blob."""
        if len(data) <= INLINE_BYTES:
            with suppress(UnicodeDecodeError):
                return data.decode()
        return await self.put(data)

    async def bytes_of(self, text: Text) -> bytes:
        return text.encode() if isinstance(text, str) else await self.get(text)

    async def text_of(self, text: Text) -> str:
        return (await self.bytes_of(text)).decode(errors="replace")

    async def _chunk(self, subject: str) -> bytes:
        stored = await self._stream.only(self._shelf + subject)
        if data := stored.body if stored else await self._archived(subject):
            return data
        raise Unavailable(f"blob {subject[:64]} is missing from the store and its archive")

    async def _archived(self, subject: str) -> bytes:
        if self._shelf:
            return b""
        asked = f"{ARCHIVE_PREFIX}.{subject}"
        return (await self._connection.request(asked, b"", patience_s=ARCHIVE_PATIENCE_S)).data

    def _remember(self, blob: Blob, data: bytes) -> None:
        if self._recent.pop(blob, None) is None:
            self._recent_bytes += blob.size
        self._recent[blob] = data
        while self._recent_bytes > CACHE_BYTES:
            self._recent_bytes -= len(self._recent.pop(next(iter(self._recent))))


def chunks_of(blob: Blob) -> list[str]:
    # A client can name a blob, and its name becomes part of a subject.
    if not re.fullmatch(r"[0-9a-f]{64}", blob.sha256) or not 0 <= blob.size <= 2**36:
        raise Unavailable(f"{blob.sha256[:80]!r} is not the address of a blob")
    return [f"{blob.sha256}.{index}" for index in range(-(-blob.size // CHUNK_BYTES))]
