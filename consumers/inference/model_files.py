"""Find a model's GGUF file, or have a child process fetch it once."""

import os
import time
from asyncio.subprocess import PIPE
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from ...events.live import Activity
from ...events.pinned import Model
from ...schemas.errors import Unavailable
from ..parts.processes import child, lines_of, python_module


def cached_path(model: Model, models: Path) -> Path:
    """Where a hub model's file is, or a link to it, once it is whole."""
    name = (model.filename or f"{model.quant}.gguf").replace("/", "--")
    return models / str(model.repo).replace("/", "--") / name


async def model_file(
    model: Model, models: Path, show: Callable[[Activity], Awaitable[None]]
) -> Path:
    if model.path:
        return Path(model.path)
    target = cached_path(model, models)
    if not target.exists():
        request = msgspec.json.encode(model).decode()
        command = python_module(f"{__package__}.hub", request, str(target))
        last = Activity("its process was killed")
        async with child(command, stdout=PIPE) as process:
            async for line in lines_of(process.stdout):
                await show(last := msgspec.json.decode(line, type=Activity))
            if await process.wait():
                raise Unavailable(f"cannot fetch {model.repo}: {last.doing}")
    with suppress(OSError):  # `rung gc` goes by this time, which not every disk keeps by itself.
        os.utime(target, (time.time(), target.stat().st_mtime))
    # llama.cpp finds the other parts of a split file by the first one's name.
    return target.readlink() if target.is_symlink() else target
