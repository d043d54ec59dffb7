"""Create rung's three streams."""

from typing import Any

import msgspec
from nats.aio.msg import Msg
from nats.js import api

from ..schemas.errors import Unavailable
from .blobs import BLOBS
from .connection import Connection
from .inbox import INBOX
from .log import LOG
from .stream import Layout

# No peers for the replicas, and no leader.
_NOT_READY = (10005, 10008)


async def create_streams(connection: Connection, replicas: int = 1) -> None:
    """Those that are missing. This takes the set-up's credentials."""
    for config in (
        _config(LOG).evolve(deny_delete=True, deny_purge=True),
        _config(INBOX),
        # The first bytes stored under an address stay: no client can replace them.
        _config(BLOBS).evolve(
            max_msgs_per_subject=1, discard=api.DiscardPolicy.NEW, discard_new_per_subject=True
        ),
    ):
        await _create(connection, config.evolve(num_replicas=replicas))


async def _create(connection: Connection, config: api.StreamConfig) -> None:
    async def error_of(action: str, body: bytes) -> dict[str, Any]:
        subject = f"$JS.API.STREAM.{action}.{config.name}"
        reply = await connection.request(subject, body, passing=_not_ready)
        return msgspec.json.decode(reply.data).get("error", {})

    if await error_of("INFO", b"") and (
        error := await error_of("CREATE", msgspec.json.encode(config.as_dict()))
    ):
        raise Unavailable(f"NATS cannot create the stream {config.name}: {error['description']}")


def _not_ready(reply: Msg) -> str | None:
    """A cluster takes a while to find its servers and elect a leader."""
    error = msgspec.json.decode(reply.data).get("error", {})
    return error["description"] if error.get("err_code") in _NOT_READY else None


def _config(layout: Layout) -> api.StreamConfig:
    subjects = f"{layout.prefix}.>"
    return api.StreamConfig(
        name=layout.name,
        subjects=[subjects],
        storage=api.StorageType.FILE,
        allow_direct=True,
        republish=api.RePublish(src=subjects, dest=f"{layout.mirror}.>") if layout.mirror else None,
    )
