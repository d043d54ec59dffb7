"""A snapshot is a manifest over packs. A pack is a tar archive, which the sandbox unpacks as is."""

import io
import tarfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, Protocol, TypeVar

import msgspec
from msgspec import Struct

from ....events.base import Blob
from ....events.blobs import Blobs

PACK_BYTES = 2**20
FILES_PER_PACK = 64

# A fixed time keeps equal files in equal packs.
SNAPSHOT_TIME = 946_684_800

Kind = Literal["file", "executable", "link"]


@dataclass(frozen=True)
class File:
    """The content of a link is its target. A hidden file reaches the sandbox, but no model."""

    path: str
    content: bytes
    kind: Kind = "file"
    hidden: bool = False


class Entry(Struct, frozen=True, array_like=True, gc=False):
    kind: Kind
    pack: int
    offset: int
    size: int


class Manifest(Struct, frozen=True):
    packs: list[Blob] = []
    files: dict[str, Entry] = {}
    # Python files that git ignores, so that a failing import of one can be explained.
    left_out: list[str] = []


class Named(Protocol):
    @property
    def path(self) -> str: ...


Item = TypeVar("Item", bound=Named)


async def store(blobs: Blobs, files: Iterable[File], onto: Manifest | None = None) -> Blob:
    """Store files that come in the order of their paths, alone or on top of a snapshot."""
    manifest = Manifest(list(onto.packs), dict(onto.files), onto.left_out) if onto else Manifest()
    for group in groups(files, lambda file: len(file.content)):
        await add_pack(blobs, manifest, group)
    return await blobs.put(msgspec.json.encode(manifest))


def text_files(sources: dict[str, str]) -> list[File]:
    return [File(path, text.encode()) for path, text in sorted(sources.items())]


def groups(items: Iterable[Item], size_of: Callable[[Item], int]) -> Iterator[list[Item]]:
    """Cut where a path's hash says so. A change then alters its own pack and leaves the rest."""
    group: list[Item] = []
    size = 0
    for item in items:
        group.append(item)
        size += size_of(item)
        if size >= PACK_BYTES or zlib.crc32(ascii(item.path).encode()) % FILES_PER_PACK == 0:
            yield group
            group, size = [], 0
    if group:
        yield group


async def add_pack(blobs: Blobs, manifest: Manifest, files: Iterable[File]) -> None:
    pack = bytearray()
    for file in files:
        header, body = tar_member(file, SNAPSHOT_TIME)
        if not file.hidden and file.path.isprintable():
            size = 0 if file.kind == "link" else len(file.content)
            manifest.files[file.path] = Entry(
                file.kind, len(manifest.packs), len(pack) + len(header), size
            )
        pack += header + body
    manifest.packs.append(await blobs.put(bytes(pack)))


def tar_member(file: File, modified: int) -> tuple[bytes, bytes]:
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
