"""Write a running system to one file, and read that file back.

A backup is a zip file. Its entries hold a stream's messages in MessagePack, or one of the home's
settings files, and `manifest.json` has the hash of each.
"""

import hashlib
import itertools
import re
import zipfile
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec import Struct

from ..events.blobs import BLOBS
from ..events.checkpoints import CheckpointSaved
from ..events.connection import Connection
from ..events.inbox import INBOX, identity_of
from ..events.log import LOG, Log
from ..events.loop import Position, agrees
from ..events.stream import Layout, Stored, Stream
from ..schemas.errors import BadInput
from ..schemas.stack import STACK_FILE
from . import zips
from .archive import Archive
from .home import Home

FORMAT = 1
ENTRY_BYTES = 4 * 2**20

_MANIFEST = "manifest.json"
# Without those of conversations, which may have been forgotten.
_BLOB = re.compile(rb'"sha256":"([0-9a-f]{64})","size":[1-9]\d*}')
_DECODER = msgspec.msgpack.Decoder(list[Stored])


class Manifest(Struct, kw_only=True):
    format: int = FORMAT
    made_at: datetime
    events: int = 0
    # Sequences that the log had lost. An empty event stands for each, so others keep theirs.
    lost: int = 0
    # Blobs that events name and that were not there.
    missing_blobs: int = 0
    last_event: Position = Position()
    sha256: dict[str, str] = {}

    def lacks_more_than(self, earlier: "Manifest") -> bool:
        return self.lost > earlier.lost or self.missing_blobs > earlier.missing_blobs


async def back_up(home: Home, connection: Connection, registry: Path, file: Path) -> Manifest:
    """Each part is read after those that refer to it, so the copy is whole though work goes on."""
    earlier, archive, named = _manifest_of(file), Archive(home), set[bytes]()
    droppable = set[bytes]()  # By `gc`.
    with zips.drafted(file) as zipped:
        writer = _Writer(zipped)
        async for letter in _messages(connection, INBOX):
            writer.add(INBOX, letter, {"Nats-Msg-Id": identity_of(letter)})
        async for event in _messages(connection, LOG):
            for seq in range(writer.manifest.events + 1, event.seq):
                writer.add(LOG, Stored(seq, "lost", {"ce-time": _time_of(event)}, b""))
                writer.manifest.lost += 1
            writer.add(LOG, event)
            writer.manifest.events = event.seq
            writer.manifest.last_event = Position(event.seq, event.headers.get("ce-id", ""))
            is_weights = event.headers.get("ce-type") == CheckpointSaved.TYPE
            (droppable if is_weights else named).update(_BLOB.findall(event.body))
        # The archive's chunk counts, since anyone can store other bytes under its address.
        archived = archive.names()
        async for chunk in _messages(connection, BLOBS):
            if chunk.subject not in archived:
                writer.add(BLOBS, chunk)
                named.discard(_sha256_of(chunk))
        for chunk in archive.chunks():
            writer.add(BLOBS, chunk)
            named.discard(_sha256_of(chunk))
        writer.manifest.missing_blobs = len(named - droppable)
        for name, path in (("registry.yaml", registry), (STACK_FILE, home.root / STACK_FILE)):
            if path.exists():
                writer.write(name, path.read_bytes())
        writer.finish()
        if earlier and (
            writer.manifest.lacks_more_than(earlier)
            or not await agrees(Log(connection), earlier.last_event)
        ):
            raise BadInput(f"{file} holds what this log does not", fix="choose another name")
    return writer.manifest


class Backup:
    def __init__(self, file: Path) -> None:
        self._file = file
        with zips.reading(file, "a backup") as zipped:
            self.manifest = msgspec.json.decode(zipped.read(_MANIFEST), type=Manifest)
            self.size = sum(entry.file_size for entry in zipped.infolist())
        if self.manifest.format > FORMAT:
            raise BadInput(f"{file} was written by a newer rung", fix="upgrade this one")

    def entries(self, prefix: str = "") -> Iterator[bytes]:
        """Those whose name starts so, each checked against its hash."""
        with zips.reading(self._file, "a backup") as zipped:
            for name, sha256 in self.manifest.sha256.items():
                if name.startswith(prefix):
                    if hashlib.sha256(data := zipped.read(name)).hexdigest() != sha256:
                        raise BadInput(f"{self._file} is damaged: {name} has another hash")
                    yield data

    def messages(self, layout: Layout) -> Iterator[Stored]:
        return itertools.chain.from_iterable(map(_DECODER.decode, self.entries(f"{layout.name}/")))


class _Writer:
    def __init__(self, zipped: zipfile.ZipFile) -> None:
        self.manifest = Manifest(made_at=datetime.now(UTC))
        self._zipped = zipped
        self._stream = ""
        self._messages: list[Stored] = []
        self._bytes = 0

    def add(self, layout: Layout, message: Stored, more: dict[str, str] | None = None) -> None:
        if layout.name != self._stream or self._bytes > ENTRY_BYTES:
            self._flush()
        kept = {k: v for k, v in message.headers.items() if k.startswith(("ce-", "traceparent"))}
        self._messages.append(
            Stored(message.seq, message.subject, kept | (more or {}), message.body)
        )
        self._stream, self._bytes = layout.name, self._bytes + len(message.body) + 500

    def write(self, name: str, data: bytes) -> None:
        self._zipped.writestr(name, data)
        self.manifest.sha256[name] = hashlib.sha256(data).hexdigest()

    def finish(self) -> None:
        self._flush()
        self._zipped.writestr(_MANIFEST, msgspec.json.encode(self.manifest))

    def _flush(self) -> None:
        if self._messages:
            name = f"{self._stream}/{len(self.manifest.sha256):06}"
            self.write(name, msgspec.msgpack.encode(self._messages))
        self._messages, self._bytes = [], 0


async def _messages(connection: Connection, layout: Layout) -> AsyncIterator[Stored]:
    stream = Stream(connection, layout)
    async with aclosing(stream.scan(0, await stream.end())) as batches:
        async for batch in batches:
            for message in batch:
                yield message


def _manifest_of(file: Path) -> Manifest | None:
    """That of the backup that is to be replaced."""
    if not file.exists() or (file.is_file() and not file.stat().st_size):
        return None
    try:
        return Backup(file).manifest
    except BadInput:
        raise BadInput(f"{file} exists and is not a backup", fix="choose another name") from None


def _time_of(event: Stored) -> str:
    return event.headers.get("ce-time") or event.headers["Nats-Time-Stamp"]


def _sha256_of(chunk: Stored) -> bytes:
    return chunk.subject.rpartition(".")[0].rpartition(".")[2].encode()
