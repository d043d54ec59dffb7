"""The trade of calling models."""

import asyncio
import base64
import time
from collections.abc import Callable
from typing import Any

import httpx
import msgspec

from ...events.base import WorkResult
from ...events.blobs import Blobs
from ...events.calls import Cause, LlmFailed, LlmResponded, Message, StepDispatched
from ...events.live import Tokens
from ...schemas.errors import Unavailable
from ..parts.prompts.tokens import MESSAGE_TOKENS, count_tokens
from ..parts.worker import HOST, Job
from .chat import Chat, TooLong
from .local import LocalModels
from .remote import client_for


class Calls:
    kind = "calls"
    # The scheduler holds each pool to its own slots. This bounds all of them together.
    slots = 256

    def __init__(self, local: LocalModels, api_key: Callable[[str], str | None]) -> None:
        self._local = local
        self._api_key = api_key

    async def perform(self, job: Job) -> None:
        call = job.request
        assert isinstance(call, StepDispatched)
        model = job.task.roles[call.role].model
        if model.url:
            async with client_for(
                model, model.api_key_env and self._api_key(model.api_key_env)
            ) as http:
                result = await self._call(job, call, http)
        else:
            result = await self._local.serve(
                job, call.role, lambda http: self._call(job, call, http)
            )
        await job.record(result)

    def failure(self, job: Job, reason: str) -> WorkResult:
        return _failed(job, "environment", reason, time.monotonic())

    async def _call(self, job: Job, call: StepDispatched, http: httpx.AsyncClient) -> WorkResult:
        model = job.task.roles[call.role].model
        messages = msgspec.json.decode(await job.log.blobs.get(call.prompt), type=list[Message])
        request = await _request(job, call, messages)
        chat = Chat(http, lambda text: job.show(Tokens(job.work_id, text[-4096:])))
        started = time.monotonic()
        try:
            async with asyncio.timeout(call.timeout_s):
                reply = await chat.complete(request)
        except TimeoutError:
            if chat.fault:
                raise Unavailable(chat.fault) from None
            return _failed(
                job, "model", f"no full reply within the step's {call.timeout_s} s", started
            )
        except TooLong as error:
            return _failed(job, "input", f"{error}; set `context_length` in the registry", started)
        duration_s = round(time.monotonic() - started, 3)

        async def count(text: str) -> int:
            return count_tokens(text) if model.url else await self._local.count_tokens(text)

        return LlmResponded(
            task_id=job.task_id,
            work_id=job.work_id,
            text=await job.log.blobs.keep(reply.text.encode()),
            finish_reason=reply.finish_reason,
            input_tokens=reply.input_tokens
            or sum([await count(m.content) + MESSAGE_TOKENS for m in messages]),
            output_tokens=reply.output_tokens or await count(reply.text),
            estimated=not (reply.input_tokens and reply.output_tokens),
            host=HOST,
            duration_s=duration_s,
        )


async def _request(job: Job, call: StepDispatched, messages: list[Message]) -> dict[str, Any]:
    model, blobs = job.task.roles[call.role].model, job.log.blobs
    request = {
        "model": model.name,
        "messages": [{"role": m.role, "content": await _content(m, blobs)} for m in messages],
        "max_tokens": call.max_tokens,
        "temperature": call.temperature,
        "seed": call.seed,
    }
    if call.schema:
        schema = msgspec.json.decode(await blobs.get(call.schema))
        standard = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
        # llama-cpp-python's server has its own spelling.
        request["response_format"] = (
            standard if model.url else {"type": "json_object", "schema": schema}
        )
    return request


async def _content(message: Message, blobs: Blobs) -> str | list[dict[str, Any]]:
    parts: list[dict[str, Any]] = []
    for image in message.images:
        data = base64.b64encode(await blobs.get(image.content)).decode()
        parts.append(
            {"type": "image_url", "image_url": {"url": f"data:{image.media_type};base64,{data}"}}
        )
    return [*parts, {"type": "text", "text": message.content}] if parts else message.content


def _failed(job: Job, cause: Cause, reason: str, started: float) -> LlmFailed:
    return LlmFailed(
        task_id=job.task_id,
        work_id=job.work_id,
        cause=cause,
        reason=reason,
        host=HOST,
        duration_s=round(time.monotonic() - started, 3),
    )
