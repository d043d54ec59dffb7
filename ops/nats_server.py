"""The local nats-server's configuration."""

import json
from typing import Any

from ..consumers.parts.files import write_private
from ..events.blobs import BLOBS
from ..events.inbox import INBOX
from ..events.live import LIVE_PREFIX
from ..events.log import LOG
from . import programs
from .access import LOOPBACK, Server
from .home import Home

# Clients have their own account. Within one account, a client could write to the log by naming
# it as the subject for a reply, whatever its permissions say.
_CLIENTS_HEAR = [f"{LOG.mirror}.>", f"{LIVE_PREFIX}.>"]
_CLIENTS_ASK = [
    f"{INBOX.prefix}.>",
    f"{BLOBS.prefix}.>",
    f"$JS.API.DIRECT.GET.{LOG.name}",
    f"$JS.API.DIRECT.GET.{BLOBS.name}",
]


def prepare(home: Home, server: Server) -> list[str]:
    """Write the configuration, and return the command that starts the server."""
    path = home.run / "nats.json"
    write_private(
        path, json.dumps(_configuration(home, server), indent=1, ensure_ascii=False).encode()
    )
    return [str(programs.find("nats-server")), "--config", str(path)]


def _configuration(home: Home, server: Server) -> dict[str, Any]:
    shared = [("stream", subject) for subject in _CLIENTS_HEAR]
    shared += [("service", subject) for subject in _CLIENTS_ASK]
    client = {
        "user": "client",
        "password": server.client_password,
        "permissions": {"publish": {"allow": _CLIENTS_ASK}},
    }
    return {
        "listen": f"{LOOPBACK}:{server.port}",
        "logtime": False,
        # The default would acknowledge writes up to two minutes before they reach the disk.
        "jetstream": {"store_dir": str(home.folder("nats")), "sync_interval": "always"},
        "accounts": {
            "STACK": {
                "jetstream": "enabled",
                "users": [{"user": "stack", "password": server.stack_password}],
                "exports": [{kind: subject} for kind, subject in shared],
            },
            "CLIENTS": {
                "users": [client],
                "imports": [{kind: {"account": "STACK", "subject": s}} for kind, s in shared],
            },
        },
    }
