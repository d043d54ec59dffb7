"""One run in a file: a zip of `run.json` with its events, and of `blobs/<sha256>`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from ..consumers.dispatcher.recalling import history_of
from ..consumers.parts.conversations.chains import chain_to
from ..consumers.parts.snapshots.tree import Tree
from ..events.base import Blob, Need
from ..events.blobs import Blobs
from ..events.checkpoints import Checkpoint
from ..events.envelope import Record
from ..events.log import Log
from ..events.task import TaskEnded, TaskSubmitted
from ..ops import zips
from ..schemas.errors import BadInput

FORMAT = 1
RUN_ENTRY = "run.json"
KIND = "an exported run"

_Header = Annotated[str, Meta(pattern=r"\A[\w./:+-]{1,128}\Z")]


class Exported(Struct):
    """Of a structured CloudEvent, what does not depend on its home."""

    id: _Header
    source: _Header
    type: _Header
    time: _Header
    causationid: _Header
    data: msgspec.Raw
    traceparent: _Header | None = None


class Run(Struct):
    format: int
    events: list[Exported]


def entry_of(blob: Blob) -> str:
    return f"blobs/{blob.sha256}"


async def export(log: Log, task_id: str, file: Path) -> dict[str, Any]:
    history = await history_of(log, task_id)
    if not isinstance(history[-1].event, TaskEnded):
        raise BadInput(f"task {task_id} has not ended", fix="wait for it, or cancel it")
    if isinstance(task := history[0].event, TaskSubmitted) and task.job:
        raise BadInput(f"task {task_id} is a trainer's job", fix="`rung backup` keeps checkpoints")
    _check_replaceable(file, history[0])
    blobs = await blobs_of(history, log.blobs)
    with zips.drafted(file) as zipped:
        events = [record.structured() for record in history]
        zipped.writestr(RUN_ENTRY, msgspec.json.encode({"format": FORMAT, "events": events}))
        for blob in {it.sha256: it for it in blobs}.values():
            zipped.writestr(entry_of(blob), await log.blobs.get(blob))
    return {"file": str(file), "task_id": task_id, "events": len(history), "blobs": len(blobs)}


async def blobs_of(history: list[Record], blobs: Blobs) -> list[Blob]:
    """Those that the events name, the snapshot's packs and a relay's messages, but no set-up."""
    task = history[0].event
    assert isinstance(task, TaskSubmitted)
    packs = (await Tree.open(blobs, task.snapshot)).manifest.packs
    messages = await chain_to(task.turn, blobs) if task.relay else {}
    named = _blobs_in([record.event for record in history])
    return [*dict.fromkeys([*named, *packs, *messages])]


def _blobs_in(value: object) -> Iterator[Blob]:
    match value:
        case Blob():
            yield value
        case Checkpoint() | Need():  # Weights have learnt from other projects too.
            pass
        case Struct():
            yield from _blobs_in(msgspec.structs.astuple(value))
        case dict():
            yield from _blobs_in([*value.values()])
        case list() | tuple():
            yield from (blob for item in value for blob in _blobs_in(item))


def _check_replaceable(file: Path, first: Record) -> None:
    if file.exists() and not (file.is_file() and not file.stat().st_size):
        try:
            with zips.reading(file, KIND) as zipped:
                if first.id.encode() not in zipped.open(RUN_ENTRY).read(1000):
                    raise KeyError(first.id)
        except BadInput:
            raise BadInput(f"{file} holds something else", fix="choose another name") from None
