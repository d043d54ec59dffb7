"""Create rung's three streams."""

from nats.js import api
from nats.js.errors import NotFoundError

from .blobs import BLOBS
from .connection import Connection
from .inbox import INBOX
from .log import LOG
from .stream import Layout


async def create_streams(connection: Connection) -> None:
    jetstream = connection.nats.jetstream()
    for config in (
        _config(LOG).evolve(deny_delete=True, deny_purge=True),
        _config(INBOX),
        # The first bytes stored under an address stay: no client can replace them.
        _config(BLOBS).evolve(
            max_msgs_per_subject=1, discard=api.DiscardPolicy.NEW, discard_new_per_subject=True
        ),
    ):
        try:
            await jetstream.stream_info(str(config.name))
        except NotFoundError:
            await jetstream.add_stream(config)


def _config(layout: Layout) -> api.StreamConfig:
    subjects = f"{layout.prefix}.>"
    return api.StreamConfig(
        name=layout.name,
        subjects=[subjects],
        storage=api.StorageType.FILE,
        allow_direct=True,
        republish=api.RePublish(src=subjects, dest=f"{layout.mirror}.>") if layout.mirror else None,
    )
