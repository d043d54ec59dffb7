"""The OpenAI chat protocol, as far as rung speaks it."""

import asyncio
import re
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
import msgspec
from msgspec import Struct

from ...events.base import Spent
from ...schemas.errors import Unavailable

TIMEOUT = httpx.Timeout(connect=10, read=None, write=60, pool=None)
# Across a cut cable, the kernel would go on trying, and deliver a call after its work has moved on.
DELIVERY_MS = 10_000
# A CPU can take many minutes over a long prompt before the first token.
SILENCE_S = 1800
MAX_RETRY_AFTER_S = 86_400
MAX_STREAM_BYTES = 64 * 2**20
MAX_REPLY_CHARACTERS = 2**20

# Servers differ in the options that they take, and they name the one that they do not.
_OPTIONAL = ("stream_options", "seed", "response_format", "stream")
_TOO_LONG = re.compile(r"context.{0,20}(length|size|window)|too many tokens", re.IGNORECASE)


class _Part(Struct):
    content: str | None = None


class _Choice(Struct):
    delta: _Part | None = None
    message: _Part | None = None
    finish_reason: str | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


@dataclass(frozen=True)
class Reply:
    """A count is None if the server gave none that can be true."""

    text: str
    finish_reason: str
    input_tokens: int | None
    output_tokens: int | None


class TooLong(Unavailable):
    """The server's window is smaller than the prompt."""


class Passing(Unavailable):
    """A fault that may be gone in a while. A `throttled` server asks for fewer calls."""

    throttled: bool = False
    retry_after_s: float | None = None


class _Broken(Exception):
    pass


class _Rejected(Exception):
    pass


@dataclass
class Chat:
    """One call. `spent` says how far it has come.

    `unsupported` holds the options that this server has refused, and gains those that it refuses.
    """

    http: httpx.AsyncClient
    on_text: Callable[[str], Awaitable[None]]
    unsupported: set[str] = field(default_factory=set)
    spent: Spent = "nothing"

    async def complete(self, request: dict[str, Any]) -> Reply:
        request = request | {"stream": True, "stream_options": {"include_usage": True}}
        url = self.http.base_url
        while True:
            request = {k: v for k, v in request.items() if not k.startswith((*self.unsupported,))}
            try:
                async with asyncio.timeout(SILENCE_S) as silence:
                    return await self._ask(request, silence)
            except TimeoutError:
                raise Unavailable(f"{url} was silent for {SILENCE_S} s") from None
            except _Rejected as error:
                if not (
                    name := next((n for n in _OPTIONAL if n in request and n in str(error)), None)
                ):
                    kind = TooLong if _TOO_LONG.search(str(error)) else Unavailable
                    raise kind(f"{url} refused the call: {self._quote(error)}") from None
                self.unsupported.add(name)
            except (_Broken, httpx.RequestError) as error:
                raise self._passing(error) from None

    async def _ask(self, request: dict[str, Any], silence: asyncio.Timeout) -> Reply:
        text, finish_reason, usage = "", None, _Usage()
        trace = {"trace": self._note_progress}
        async with self.http.stream(
            "POST", "chat/completions", json=request, extensions=trace
        ) as response:
            if not response.is_success:
                self.spent, status = "request", response.status_code
                said = f"HTTP {status}: {await anext(response.aiter_text(2**16), '')}"
                if status not in (408, 429) and not response.is_server_error:
                    raise _Rejected(said)
                fault = self._passing(said)
                fault.throttled, fault.retry_after_s = status == 429, _retry_after_s(response)
                raise fault
            async for chunk in _chunks(response):
                silence.reschedule(asyncio.get_running_loop().time() + SILENCE_S)
                if chunk is None:
                    finish_reason = finish_reason or "stop"
                    break
                if chunk.error:
                    raise _Broken(f"an error inside the reply: {chunk.error}")
                usage = chunk.usage or usage
                for choice in (chunk.choices or [])[:1]:
                    finish_reason = choice.finish_reason or finish_reason
                    if (part := choice.delta or choice.message) and part.content:
                        text += part.content
                        await self.on_text(part.content)
                if len(text) > MAX_REPLY_CHARACTERS:
                    finish_reason = "length"
                    break
        if finish_reason in (None, "error"):
            raise _Broken("the reply broke off before its end")
        counts = [
            n if n and 0 < n < 2**31 else None
            for n in (usage.prompt_tokens, usage.completion_tokens)
        ]
        return Reply(text, finish_reason[:100], *counts)

    async def _note_progress(self, event: str, about: dict[str, Any]) -> None:
        if event.endswith("connect_tcp.complete"):
            connection = about["return_value"].get_extra_info("socket")
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, DELIVERY_MS)
        elif event.endswith("send_request_body.complete"):
            self.spent = "all"

    def _passing(self, error: Exception | str) -> Passing:
        return Passing(f"{self.http.base_url} gave no answer: {self._quote(error)}")

    def _quote(self, error: Exception | str) -> str:
        """Servers repeat a key that they refuse."""
        key = self.http.headers.get("Authorization", "").removeprefix("Bearer ")
        said = str(error) or type(error).__name__
        return (said.replace(key, "[key]") if key else said)[:500]


def _retry_after_s(response: httpx.Response) -> float | None:
    """The header gives seconds or a date."""
    said, wait_s = response.headers.get("Retry-After", ""), 0
    with suppress(ValueError, OverflowError):
        is_seconds = said.replace(".", "").isdecimal()
        wait_s = (
            float(said) if is_seconds else parsedate_to_datetime(said).timestamp() - time.time()
        )
    return min(wait_s, MAX_RETRY_AFTER_S) if wait_s > 0 else None


async def _chunks(response: httpx.Response) -> AsyncIterator[_Chunk | None]:
    """The parts of a reply, streamed or not, and None for a proper end."""
    if "text/event-stream" not in response.headers.get("content-type", ""):
        whole = _decode(b"\n".join([line async for line in _lines(response)]))
        if not (whole.choices or whole.error):
            raise _Broken("the reply has no choices")
        yield whole
        yield None
        return
    async for line in _lines(response):
        name, _, value = line.partition(b":")
        if name == b"error":
            yield _Chunk(error=value.decode(errors="replace"))
        elif name == b"data" and value.strip():
            yield None if value.strip() == b"[DONE]" else _decode(value)


async def _lines(response: httpx.Response) -> AsyncIterator[bytes]:
    # httpx's own `aiter_lines` also splits at U+2028, which JSON may hold unescaped.
    rest, size = bytearray(), 0
    async for data in response.aiter_bytes():
        if (size := size + len(data)) > MAX_STREAM_BYTES:
            raise _Rejected(f"the reply is over {MAX_STREAM_BYTES // 2**20} MiB")
        rest += data
        if b"\n" in data:
            *lines, rest = rest.split(b"\n")
            for line in lines:
                yield bytes(line)
    yield bytes(rest)


def _decode(data: bytes) -> _Chunk:
    try:
        return msgspec.json.decode(data, type=_Chunk)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise _Broken(f"not the OpenAI protocol: {error}") from None
