"""The OpenAI chat protocol, as far as rung speaks it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import httpx
import msgspec
from msgspec import Struct

from ...schemas.errors import Unavailable

# A CPU can take many minutes over a long prompt before the first token.
TIMEOUT = httpx.Timeout(connect=10, read=1800, write=60, pool=None)
RETRY_WAITS_S = (0.5, 1, 2)
MAX_REPLY_BYTES = 4 * 2**20

OnText = Callable[[str], Awaitable[None]]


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
    """The counts are None if the server gave none."""

    text: str
    finish_reason: str
    input_tokens: int | None
    output_tokens: int | None


class _Passing(Exception):
    """A fault that may be gone in a moment."""


class _Rejected(Exception):
    pass


async def complete(http: httpx.AsyncClient, request: dict[str, Any], on_text: OnText) -> Reply:
    request = request | {"stream": True, "stream_options": {"include_usage": True}}
    waits = iter(RETRY_WAITS_S)
    while True:
        try:
            return await _ask(http, request, on_text)
        except _Rejected as error:
            # Servers differ in the options that they take, and they name the one that they do not.
            optional = ("stream_options", "seed", "stream")
            if not (name := next((n for n in optional if n in request and n in str(error)), None)):
                raise Unavailable(f"{http.base_url} refused the call: {error}") from None
            request = {k: v for k, v in request.items() if not k.startswith(name)}
        except (_Passing, httpx.RequestError) as error:
            if isinstance(error, httpx.ReadTimeout) or (wait := next(waits, None)) is None:
                problem = str(error) or type(error).__name__
                raise Unavailable(f"{http.base_url} gave no answer: {problem}") from None
            await asyncio.sleep(wait)


async def _ask(http: httpx.AsyncClient, request: dict[str, Any], on_text: OnText) -> Reply:
    parts: list[str] = []
    size, finish_reason, usage = 0, None, _Usage()
    async with http.stream("POST", "chat/completions", json=request) as response:
        if not response.is_success:
            body = await anext(response.aiter_text(), "")
            passing = response.status_code in (408, 429) or response.is_server_error
            raise (_Passing if passing else _Rejected)(f"HTTP {response.status_code}: {body[:500]}")
        async for chunk in _chunks(response):
            if chunk is None:
                finish_reason = finish_reason or "stop"
                continue
            if chunk.error:
                raise _Passing(f"an error inside the reply: {str(chunk.error)[:500]}")
            usage = chunk.usage or usage
            for choice in (chunk.choices or [])[:1]:
                finish_reason = choice.finish_reason or finish_reason
                if (part := choice.delta or choice.message) and part.content:
                    parts.append(part.content)
                    size += len(part.content)
                    await on_text(part.content)
            if size > MAX_REPLY_BYTES:
                finish_reason = "length"
                break
    if finish_reason in (None, "error"):
        raise _Passing("the reply broke off before its end")
    return Reply("".join(parts), finish_reason, usage.prompt_tokens, usage.completion_tokens)


async def _chunks(response: httpx.Response) -> AsyncIterator[_Chunk | None]:
    """The parts of a reply, streamed or not, and None for a proper end."""
    if "text/event-stream" not in response.headers.get("content-type", ""):
        whole = _decode(await response.aread())
        if not (whole.choices or whole.error):
            raise _Passing("the reply has no choices")
        yield whole
        yield None
        return
    async for line in _lines(response):
        field, _, value = line.partition(b":")
        if field == b"error":
            yield _Chunk(error=value.decode(errors="replace"))
        elif field == b"data" and value.strip():
            yield None if value.strip() == b"[DONE]" else _decode(value)


async def _lines(response: httpx.Response) -> AsyncIterator[bytes]:
    # httpx's own `aiter_lines` also splits at U+2028, which JSON may hold unescaped.
    rest = b""
    async for data in response.aiter_bytes():
        *lines, rest = (rest + data).split(b"\n")
        for line in lines:
            yield line
    yield rest


def _decode(data: bytes) -> _Chunk:
    try:
        return msgspec.json.decode(data, type=_Chunk)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise _Passing(f"not the OpenAI protocol: {error}") from None
