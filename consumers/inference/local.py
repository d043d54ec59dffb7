"""Serve local models: one at a time, each from a child process on a Unix socket."""

import asyncio
import importlib.util
import logging
import os
import time
from asyncio.subprocess import PIPE, STDOUT, Process
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import msgspec
import psutil

from ...events.base import Need
from ...events.calls import ModelLoaded
from ...events.live import Activity
from ...events.pinned import Model
from ...schemas.errors import Unavailable
from ..parts.jobs import Job
from ..parts.processes import child, lines_of, python_module
from .chat import TIMEOUT, Passing
from .model_files import model_file

logger = logging.getLogger(__name__)

LOAD_TIMEOUT_S = 900

_SOCKET = "model.sock"


@dataclass(frozen=True)
class _Server:
    model: Model
    process: Process
    http: httpx.AsyncClient


class LocalModels:
    def __init__(self, models: Path, run: Path) -> None:
        self._models = models
        self._run = run
        self._turn = asyncio.Lock()
        self._server: _Server | None = None
        self._resources = AsyncExitStack()

    def check(self, need: Need) -> None:
        if not all(map(importlib.util.find_spec, ("llama_cpp", "uvicorn", "gguf"))):
            raise Unavailable('local models need the extra `local`: pip install ".[local]"')
        if need.place.startswith("/") and not Path(need.place).is_file():
            raise Unavailable(f"{need.place} is not a file", fix="correct `path` in the registry")

    @asynccontextmanager
    async def serving(self, job: Job, role: str) -> AsyncIterator[httpx.AsyncClient]:
        model = job.task.roles[role].model
        async with self._turn:
            server = self._server
            if not server or server.model != model or server.process.returncode is not None:
                try:
                    server = await self._load(job, role, model)
                except Unavailable as error:  # Another host, or a later try, may do better.
                    raise Passing(str(error)) from None
            yield server.http

    async def count_tokens(self, text: str) -> int:
        """With the loaded model's tokenizer, since its server reports no usage in a stream."""
        assert self._server
        url = self._server.http.base_url.join("/extras/tokenize/count")
        return (await self._server.http.post(url, json={"input": text})).json()["count"]

    async def unload(self) -> None:
        self._server = None
        await self._resources.aclose()

    async def _load(self, job: Job, role: str, model: Model) -> _Server:
        file = await model_file(model, self._models, job.show)
        await self.unload()
        await job.show(Activity(f"loading {model.name}"))
        threads = min(model.threads or _cores(), len(os.sched_getaffinity(0)))
        started = time.monotonic()
        try:
            self._server = await self._start(model, file, threads)
        except BaseException:
            await self.unload()
            raise
        await job.record(
            ModelLoaded(
                task_id=job.task_id,
                role=role,
                model=model.name,
                file=str(file),
                host=job.host,
                context_length=model.context_length,
                threads=threads,
                duration_s=round(time.monotonic() - started, 3),
            )
        )
        return self._server

    async def _start(self, model: Model, file: Path, threads: int) -> _Server:
        settings = {
            "model": str(file),
            "n_ctx": model.context_length,
            "n_threads": threads,
            "n_threads_batch": threads,
            "n_gpu_layers": -1,
            "logits_all": False,
            "use_mlock": False,
        }
        if model.mmproj_path:
            settings |= {"chat_format": "mtmd", "clip_model_path": model.mmproj_path}
        config = self._run / "model.json"
        config.write_bytes(msgspec.json.encode({"models": [settings], "interrupt_requests": False}))
        (self._run / _SOCKET).unlink(missing_ok=True)
        app = ("--factory", "llama_cpp.server.app:create_app", "--no-access-log")
        process = await self._resources.enter_async_context(
            child(
                python_module("uvicorn", *app, "--uds", _SOCKET),
                cwd=self._run,
                env=os.environ | {"CONFIG_FILE": str(config)},
                stdout=PIPE,
                stderr=STDOUT,
            )
        )
        errors: deque[str] = deque(maxlen=3)
        relay = asyncio.create_task(_relay(process, errors))
        self._resources.callback(relay.cancel)

        # A socket's path is limited to 108 bytes, and a home's is not.
        folder = os.open(self._run, os.O_PATH)
        self._resources.callback(os.close, folder)
        transport = httpx.AsyncHTTPTransport(uds=f"/proc/self/fd/{folder}/{_SOCKET}", verify=False)
        http = await self._resources.enter_async_context(
            httpx.AsyncClient(transport=transport, base_url="http://local/v1", timeout=TIMEOUT)
        )
        deadline = time.monotonic() + LOAD_TIMEOUT_S
        while not relay.done() and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                await http.get("models")
                return _Server(model, process, http)
            await asyncio.sleep(0.05)
        problem = "; ".join(errors) or "its server did not start"
        raise Unavailable(f"cannot load {file}: {problem}; see `rung logs worker`")


async def _relay(process: Process, errors: deque[str]) -> None:
    async for line in lines_of(process.stdout):
        logger.info("%s", line)
        if "error" in line.lower():
            errors.append(line[:300])


def _cores() -> int:
    return psutil.cpu_count(logical=False) or 1
