"""A snapshot is a manifest over packs. A pack is a tar archive, which the sandbox unpacks as is."""

import asyncio
import io
import tarfile
import time
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, Self

import msgspec
from msgspec import Struct

from ....events.base import Blob, Edits
from ....events.blobs import Blobs

PACK_BYTES = 2**20
FILES_PER_PACK = 64

# A fixed time keeps equal files in equal packs. Edits are newer, so that `make` sees them.
_SNAPSHOT_TIME = 946_684_800

Kind = Literal["file", "executable", "link"]


@dataclass(frozen=True)
class File:
    """The content of a link is its target."""

    path: str
    content: bytes
    kind: Kind = "file"


class Entry(Struct, frozen=True, array_like=True):
    kind: Kind
    pack: int
    offset: int
    size: int


class Manifest(Struct, frozen=True):
    packs: list[Blob]
    files: dict[str, Entry]


async def store(blobs: Blobs, files: Iterable[File]) -> Blob:
    """Store files that come in the order of their paths."""
    manifest = Manifest([], {})
    for group in _groups(files):
        pack = bytearray()
        for file in group:
            header, body = _member(file, _SNAPSHOT_TIME)
            # A name that is not text reaches the sandbox, but no model.
            if file.path.isprintable():
                size = 0 if file.kind == "link" else len(file.content)
                place = (len(manifest.packs), len(pack) + len(header), size)
                manifest.files[file.path] = Entry(file.kind, *place)
            pack += header + body
        manifest.packs.append(await blobs.put(bytes(pack)))
    return await blobs.put(msgspec.json.encode(manifest))


def text_files(sources: dict[str, str]) -> list[File]:
    return [File(path, text.encode()) for path, text in sorted(sources.items())]


def _groups(files: Iterable[File]) -> Iterator[list[File]]:
    """Cut where a path's hash says so. A change then alters its own pack and leaves the rest."""
    group: list[File] = []
    size = 0
    for file in files:
        group.append(file)
        size += len(file.content)
        if size >= PACK_BYTES or zlib.crc32(ascii(file.path).encode()) % FILES_PER_PACK == 0:
            yield group
            group, size = [], 0
    if group:
        yield group


def _member(file: File, modified: int) -> tuple[bytes, bytes]:
    info = tarfile.TarInfo(file.path)
    info.mtime = modified
    info.mode = 0o644 if file.kind == "file" else 0o755
    if file.kind == "link":
        info.type = tarfile.SYMTYPE
        info.linkname = file.content.decode(errors="surrogateescape")
        return info.tobuf(), b""
    info.size = len(file.content)
    return info.tobuf(), file.content + bytes(-info.size % tarfile.BLOCKSIZE)


def files_in(archive: bytes) -> dict[str, bytes]:
    """The regular files of a tar archive, read in memory."""
    if not archive:
        return {}
    with tarfile.open(fileobj=io.BytesIO(archive), mode="r:") as tar:
        return {m.name: archive[m.offset_data : m.offset_data + m.size] for m in tar if m.isreg()}


@dataclass(frozen=True)
class Tree:
    """A snapshot with edits on top."""

    blobs: Blobs
    manifest: Manifest
    edits: Edits

    @classmethod
    async def open(cls, blobs: Blobs, snapshot: Blob) -> Self:
        data = await blobs.get(snapshot)
        return cls(blobs, await asyncio.to_thread(msgspec.json.decode, data, type=Manifest), {})

    def edited(self, edits: Edits) -> "Tree":
        return Tree(self.blobs, self.manifest, self.edits | edits)

    @property
    def paths(self) -> list[str]:
        return sorted({*self.manifest.files, *self.edits})

    def __contains__(self, path: str) -> bool:
        return path in self.edits or path in self.manifest.files

    def is_link(self, path: str) -> bool:
        return path in self.manifest.files and self.manifest.files[path].kind == "link"

    async def read(self, path: str) -> bytes | None:
        if path in self.edits:
            return await self.blobs.get(self.edits[path])
        return await self.original(path)

    async def original(self, path: str) -> bytes | None:
        entry = self.manifest.files.get(path)
        if entry is None or entry.kind == "link":
            return None
        pack = await self.blobs.get(self.manifest.packs[entry.pack])
        return pack[entry.offset : entry.offset + entry.size]

    async def packs(self) -> list[bytes]:
        return [await self.blobs.get(pack) for pack in self.manifest.packs]

    async def edits_pack(self) -> bytes:
        pack = bytearray()
        for path, blob in self.edits.items():
            kind = self.manifest.files[path].kind if path in self.manifest.files else "file"
            pack += b"".join(
                _member(File(path, await self.blobs.get(blob), kind), int(time.time()))
            )
        return bytes(pack)
