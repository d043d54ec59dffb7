"""The OpenAI chat protocol, as far as rung speaks it."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import httpx
import msgspec
from msgspec import Struct

from ...schemas.errors import Unavailable

TIMEOUT = httpx.Timeout(connect=10, read=None, write=60, pool=None)
# A CPU can take many minutes over a long prompt before the first token.
SILENCE_S = 1800
RETRY_WAITS_S = (0.5, 1, 2)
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


class _Passing(Exception):
    """A fault that may be gone in a moment."""


class _Rejected(Exception):
    pass


@dataclass
class Chat:
    """One call. `fault` is the last thing that went wrong with the server, while it lasts."""

    http: httpx.AsyncClient
    on_text: Callable[[str], Awaitable[None]]
    fault: str | None = None

    async def complete(self, request: dict[str, Any]) -> Reply:
        request = request | {"stream": True, "stream_options": {"include_usage": True}}
        waits, url = iter(RETRY_WAITS_S), self.http.base_url
        while True:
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
                request = {k: v for k, v in request.items() if not k.startswith(name)}
            except (_Passing, httpx.RequestError) as error:
                self.fault = f"{url} gave no answer: {self._quote(error)}"
                if (wait := next(waits, None)) is None:
                    raise Unavailable(self.fault) from None
                await asyncio.sleep(wait)

    async def _ask(self, request: dict[str, Any], silence: asyncio.Timeout) -> Reply:
        text, finish_reason, usage = "", None, _Usage()
        self.fault = self.fault or f"{self.http.base_url} takes no connection"
        trace = {"trace": self._note_progress}
        async with self.http.stream(
            "POST", "chat/completions", json=request, extensions=trace
        ) as response:
            if not response.is_success:
                passing = response.status_code in (408, 429) or response.is_server_error
                body = await anext(response.aiter_text(2**16), "")
                raise (_Passing if passing else _Rejected)(f"HTTP {response.status_code}: {body}")
            async for chunk in _chunks(response):
                silence.reschedule(asyncio.get_running_loop().time() + SILENCE_S)
                if chunk is None:
                    finish_reason = finish_reason or "stop"
                    break
                if chunk.error:
                    raise _Passing(f"an error inside the reply: {chunk.error}")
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
            raise _Passing("the reply broke off before its end")
        counts = [
            n if n and 0 < n < 2**31 else None
            for n in (usage.prompt_tokens, usage.completion_tokens)
        ]
        return Reply(text, finish_reason[:100], *counts)

    async def _note_progress(self, event: str, _: object) -> None:
        if event.endswith("send_request_body.complete"):
            self.fault = None

    def _quote(self, error: Exception) -> str:
        """Servers repeat a key that they refuse."""
        key = self.http.headers.get("Authorization", "").removeprefix("Bearer ")
        said = str(error) or type(error).__name__
        return (said.replace(key, "[key]") if key else said)[:500]


async def _chunks(response: httpx.Response) -> AsyncIterator[_Chunk | None]:
    """The parts of a reply, streamed or not, and None for a proper end."""
    if "text/event-stream" not in response.headers.get("content-type", ""):
        whole = _decode(b"\n".join([line async for line in _lines(response)]))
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
        raise _Passing(f"not the OpenAI protocol: {error}") from None
