"""A connection to NATS that outlasts a restart of the server."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from ..schemas.errors import Unavailable

logger = logging.getLogger(__name__)

REQUEST_TIMEOUT_S = 5
CONNECT_TIMEOUT_S = 10
RETRY_WAIT_S = 0.2


@dataclass(frozen=True)
class Connection:
    nats: Client
    name: str
    patience_s: float

    async def request(
        self, subject: str, body: bytes, headers: dict[str, str] | None = None
    ) -> Msg:
        """Ask until there is an answer. Every request that rung makes is safe to repeat."""
        deadline = time.monotonic() + self.patience_s
        while True:
            with suppress(nats.errors.TimeoutError, nats.errors.OutboundBufferLimitError):
                # `request` would mistake a stored message whose writer set `Status: 503` for
                # the server's own word that nobody listens.
                reply = await self.nats._request_new_style(
                    subject, body, REQUEST_TIMEOUT_S, headers
                )
                said = reply.headers or {}
                if said.get("Status") != "503" or "Nats-Sequence" in said:
                    return reply
            if time.monotonic() > deadline:
                raise Unavailable("NATS does not answer", fix="run `rung doctor`")
            await asyncio.sleep(RETRY_WAIT_S)


@asynccontextmanager
async def connect(url: str, name: str, patience_s: float = math.inf) -> AsyncIterator[Connection]:
    client = Client()
    problem = "no answer"

    async def note(error: Exception) -> None:
        nonlocal problem
        problem = str(error) or problem
        logger.info("NATS: %s", error)

    try:
        async with asyncio.timeout(CONNECT_TIMEOUT_S):
            await client.connect(
                url,
                name=name,
                error_cb=note,
                max_reconnect_attempts=-1,
                reconnect_time_wait=RETRY_WAIT_S,  # pyright: ignore[reportArgumentType]
            )
    except (OSError, nats.errors.Error) as error:
        address = urlsplit(url).netloc.rpartition("@")[2]
        raise Unavailable(f"cannot reach NATS at {address}: {str(error) or problem}") from None
    try:
        yield Connection(client, name, patience_s)
    finally:
        with suppress(OSError, nats.errors.Error):
            await client.close()
