"""The trade of calling models."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache
from urllib.parse import urlsplit

import httpx
import msgspec

from ...events.base import WorkResult
from ...events.calls import Cause, LlmFailed, LlmResponded, Message, StepDispatched
from ...events.live import Tokens
from ...events.pinned import Model
from ...schemas.errors import Unavailable
from ..parts.prompts.tokens import MESSAGE_TOKENS, count_tokens
from ..parts.worker import HOST, Job
from .chat import TIMEOUT, Reply, complete
from .local import LocalModels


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
        messages = msgspec.json.decode(await job.log.blobs.get(call.prompt), type=list[Message])
        request = {
            "model": model.name,
            "messages": msgspec.to_builtins(messages),
            "max_tokens": call.max_tokens,
            "temperature": call.temperature,
            "seed": call.seed,
        }
        async with (
            self._remote(model) if model.url else self._local.serving(job, call.role) as http
        ):
            started = time.monotonic()
            try:
                async with asyncio.timeout(call.timeout_s):
                    reply = await complete(
                        http, request, lambda text: job.show(Tokens(job.work_id, text[-4096:]))
                    )
            except TimeoutError:
                reason = f"no full reply within the step's {call.timeout_s} s"
                return await job.record(_failed(job, "model", reason, time.monotonic() - started))
            duration_s = time.monotonic() - started
            used = await self._usage(model, messages, reply)
        return await job.record(
            LlmResponded(
                task_id=job.task_id,
                work_id=job.work_id,
                text=await job.log.blobs.keep(reply.text.encode()),
                finish_reason=reply.finish_reason,
                input_tokens=used[0],
                output_tokens=used[1],
                estimated=not (reply.input_tokens and reply.output_tokens),
                host=HOST,
                duration_s=round(duration_s, 3),
            )
        )

    def failure(self, job: Job, reason: str) -> WorkResult:
        return _failed(job, "environment", reason, 0)

    @asynccontextmanager
    async def _remote(self, model: Model) -> AsyncIterator[httpx.AsyncClient]:
        key = (self._api_key(model.api_key_env) or "").strip() if model.api_key_env else ""
        if model.api_key_env and not key:
            raise Unavailable(f"{model.api_key_env} is not set; export it and submit again")
        url = model.url or ""
        try:
            async with httpx.AsyncClient(
                base_url=url,
                headers={"Authorization": f"Bearer {key}"} if key else {},
                timeout=TIMEOUT,
                verify=_certificates(),
                # A proxy from the environment must not see calls to this machine.
                trust_env=urlsplit(url).hostname not in ("127.0.0.1", "localhost", "::1"),
            ) as http:
                yield http
        except Unavailable as error:
            # Servers quote a key that they refuse.
            raise Unavailable(str(error).replace(key, "[key]") if key else str(error)) from None

    async def _usage(self, model: Model, messages: list[Message], reply: Reply) -> tuple[int, int]:
        async def count(text: str) -> int:
            return count_tokens(text) if model.url else await self._local.count_tokens(text)

        prompt = reply.input_tokens or sum(
            [await count(m.content) + MESSAGE_TOKENS for m in messages]
        )
        return prompt, reply.output_tokens or await count(reply.text)


# Loading them takes longer than a call to a nearby server.
_certificates = cache(httpx.create_ssl_context)


def _failed(job: Job, cause: Cause, reason: str, duration_s: float) -> LlmFailed:
    return LlmFailed(
        task_id=job.task_id,
        work_id=job.work_id,
        cause=cause,
        reason=reason,
        host=HOST,
        duration_s=round(duration_s, 3),
    )
