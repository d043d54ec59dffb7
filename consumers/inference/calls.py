"""The trade of calling models."""

import asyncio
import base64
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import msgspec

from ...events.base import Need, Spent, WorkResult
from ...events.blobs import Blobs
from ...events.calls import Cause, LlmFailed, LlmResponded, Message, StepDispatched
from ...events.live import Tokens
from ...events.scheduling import WorkDeferred
from ...schemas.errors import Unavailable
from ..parts.jobs import Job
from ..parts.prompts.deltas import prompt_of
from ..parts.prompts.tokens import MESSAGE_TOKENS, count_tokens
from .chat import Chat, Passing, TooLong
from .local import LocalModels
from .remote import check_reachable, client_for


class Calls:
    def __init__(self, local: LocalModels, api_key: Callable[[str], str | None]) -> None:
        self._local = local
        self._api_key = api_key
        self._unsupported: dict[Need, set[str]] = defaultdict(set)

    async def check(self, need: Need) -> None:
        if need.kind == "local":
            self._local.check(need)
        else:
            check_reachable(need, need.api_key_env and self._api_key(need.api_key_env))

    async def perform(self, job: Job) -> None:
        call = job.request
        assert isinstance(call, StepDispatched)
        calls = [event for event in job.events if isinstance(event, StepDispatched)]
        messages = await prompt_of(calls[: calls.index(call) + 1], job.log.blobs)
        try:
            async with self.chat(job, call) as chat:
                result = await self._call(job, call, messages, chat)
        except Passing as fault:
            result = _deferred(job, fault, "nothing")
        await job.record(result)

    def failure(self, job: Job, reason: str) -> WorkResult:
        return _failed(job, "environment", reason, "nothing", time.monotonic())

    @asynccontextmanager
    async def chat(self, job: Job, call: StepDispatched) -> AsyncIterator[Chat]:
        async def show(text: str) -> None:
            await job.show(Tokens(job.work_id, text[-4096:]))

        model = job.task.roles[call.role].model
        key = model.api_key_env and self._api_key(model.api_key_env)
        server = client_for(model, key) if model.url else self._local.serving(job, call.role)
        async with server as http:
            yield Chat(http, show, self._unsupported[call.need])

    async def _call(
        self, job: Job, call: StepDispatched, messages: list[Message], chat: Chat
    ) -> WorkResult:
        request, started = await _request(job, call, messages), time.monotonic()
        try:
            async with asyncio.timeout(call.timeout_s):
                reply = await chat.complete(request)
        except TimeoutError:
            if chat.spent == "nothing":
                return _deferred(job, Passing(f"{call.need.place} takes no connection"), "nothing")
            reason = f"no full reply within the step's {call.timeout_s} s"
            return _failed(job, "model", reason, "all", started)
        except Passing as fault:
            return _deferred(job, fault, chat.spent)
        except TooLong as error:
            reason = f"{error}; set `context_length` in the registry"
            return _failed(job, "input", reason, chat.spent, started)
        except Unavailable as error:
            return _failed(job, "environment", str(error), chat.spent, started)
        duration_s = round(time.monotonic() - started, 3)

        async def count(text: str) -> int:
            is_local = call.need.kind == "local"
            return await self._local.count_tokens(text) if is_local else count_tokens(text)

        return LlmResponded(
            task_id=job.task_id,
            work_id=job.work_id,
            text=await job.log.blobs.keep(reply.text.encode()),
            finish_reason=reply.finish_reason,
            input_tokens=reply.input_tokens
            or sum([await count(m.content) + MESSAGE_TOKENS for m in messages]),
            output_tokens=reply.output_tokens or await count(reply.text),
            estimated=not (reply.input_tokens and reply.output_tokens),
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


def _failed(job: Job, cause: Cause, reason: str, spent: Spent, started: float) -> LlmFailed:
    return LlmFailed(
        task_id=job.task_id,
        work_id=job.work_id,
        cause=cause,
        reason=reason,
        spent=spent,
        duration_s=round(time.monotonic() - started, 3),
    )


def _deferred(job: Job, fault: Passing, spent: Spent) -> WorkDeferred:
    return WorkDeferred(
        task_id=job.task_id,
        work_id=job.work_id,
        reason=str(fault),
        spent=spent,
        throttled=fault.throttled,
        retry_after_s=fault.retry_after_s,
    )
