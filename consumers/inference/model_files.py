"""Find a model's GGUF file, or have a child process fetch it once."""

from asyncio.subprocess import PIPE
from collections.abc import Awaitable, Callable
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
        if not Path(model.path).is_file():  # noqa: ASYNC240
            raise Unavailable(f"{model.path} is not a file; correct `path` in the registry")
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
    # llama.cpp finds the other parts of a split file by the first one's name.
    return target.readlink() if target.is_symlink() else target
