"""Give each call the slot that knows its prompt, so that a prompt is read only once."""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx
import msgspec

from .chat import SILENCE_S

Request = dict[str, Any]


@dataclass
class _Shared:
    """A prompt that several running calls may have."""

    calls: int = 0
    is_saved: bool = False
    reading: asyncio.Lock = field(default_factory=asyncio.Lock)


class Slots:
    """The server cannot copy between slots, but it can save one to `folder` and restore that."""

    def __init__(self, http: httpx.AsyncClient, count: int, folder: Path) -> None:
        self._http = http
        self._folder = folder
        self._any_free = asyncio.Semaphore(count)
        # The free slots, longest unused first, each with the prompt that it had.
        self._free = dict.fromkeys(range(count), "")
        self._shared: dict[str, _Shared] = {}

    @asynccontextmanager
    async def taken_for(self, request: Request, is_shared: bool) -> AsyncIterator[Request]:
        """Gives the request as it is to be sent."""
        # A repair goes on from the first two messages.
        opening = msgspec.json.encode(request["messages"][:2])
        prompt = hashlib.sha256(opening).hexdigest()
        async with self._any_free:
            slot = min(self._free, key=lambda slot: self._free[slot] != prompt)
            is_known = self._free.pop(slot) == prompt
            request = request | {"id_slot": slot}
            shared = self._shared.setdefault(prompt, _Shared())
            shared.calls += 1
            try:
                if is_shared:
                    await self._share(request, prompt, shared, is_known)
                yield request
            finally:
                self._free[slot] = prompt
                shared.calls -= 1
                if not shared.calls:
                    del self._shared[prompt]
                    self._delete_what_nobody_needs()

    def _delete_what_nobody_needs(self) -> None:
        """The server may finish saving after the call that asked for it was withdrawn."""
        for file in self._folder.glob("*.slot"):
            if file.stem not in self._shared:
                file.unlink(missing_ok=True)

    async def _share(self, request: Request, prompt: str, shared: _Shared, is_known: bool) -> None:
        """If any of this fails, the call reads the prompt itself, and reports its own errors."""

        async def slot(action: str) -> bool:
            url = f"../slots/{request['id_slot']}?action={action}"
            return (await self._http.post(url, json={"filename": f"{prompt}.slot"})).is_success

        with suppress(httpx.HTTPError, TimeoutError):
            async with asyncio.timeout(SILENCE_S), shared.reading:
                if not shared.is_saved:
                    await self._http.post("chat/completions", json=request | {"max_tokens": 1})
                    shared.is_saved = await slot("save")
                    return
            if not is_known:
                await asyncio.wait_for(slot("restore"), SILENCE_S)
