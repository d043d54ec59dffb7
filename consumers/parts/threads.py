"""Keep long computations off the event loop."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

# Below this, handing work to a thread takes longer than doing it.
SMALL_BYTES = 8192

T = TypeVar("T")


async def aside(size: int, compute: Callable[..., T], *arguments: Any) -> T:
    """`size` is that of the text that `compute` works through."""
    if size < SMALL_BYTES:
        return compute(*arguments)
    return await asyncio.to_thread(compute, *arguments)
