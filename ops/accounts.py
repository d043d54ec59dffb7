"""Who may do what on NATS.

The streams have an account of their own, and the others import only what they need of it. Within
one account, permissions are not enough: a request can name any subject for its reply.
"""

from typing import Any

from ..events.blobs import ARCHIVE_PREFIX, BLOBS
from ..events.inbox import INBOX
from ..events.live import ASK_PREFIX, HEARTBEAT_SUBJECT, LIVE_PREFIX
from ..events.log import LOG
from ..events.task import DEFAULT_CLIENT
from .access import CLIENT_USER


def _reads(*streams: str) -> list[str]:
    return [f"$JS.API.{api}.{name}" for name in streams for api in ("DIRECT.GET", "STREAM.MSG.GET")]


# Unless an account imports this, the server also answers each request that it has no JetStream.
_ACCOUNT_INFO = "$JS.API.INFO"
_EVERYONE_ASKS = [_ACCOUNT_INFO, *_reads(LOG.name, BLOBS.name), f"{BLOBS.prefix}.*.*"]
_STACK_ASKS = [
    _ACCOUNT_INFO,
    *_reads(LOG.name, BLOBS.name, INBOX.name),
    *(f"{layout.prefix}.>" for layout in (LOG, BLOBS, INBOX)),
    "$JS.API.STREAM.INFO.*",
    f"$JS.API.STREAM.PURGE.{INBOX.name}",
]
_STACK_HEARS = [f"{LOG.mirror}.>", f"{INBOX.mirror}.>"]
_STACK_ANSWERS = [f"{ASK_PREFIX}.*", f"{ARCHIVE_PREFIX}.>"]
_WORKERS_SAY = [
    *_EVERYONE_ASKS,
    f"{BLOBS.prefix}.event.>",
    f"{LOG.prefix}.task.*",
    f"{LOG.prefix}.host.*",
    f"{ARCHIVE_PREFIX}.>",
    f"{LIVE_PREFIX}.*",
    HEARTBEAT_SUBJECT,
]


def accounts(passwords: dict[str, str]) -> dict[str, Any]:
    def user(name: str, says: list[str] | None = None) -> dict[str, Any]:
        rights = {"permissions": {"publish": {"allow": says}}} if says else {}
        return {"user": name, "password": passwords[name]} | rights

    def client(name: str) -> dict[str, Any]:
        # The server adds the client's name to each letter's subject, so none can pose as another.
        suffix = "" if name == DEFAULT_CLIENT else f".{name}"
        (inbox,) = _imports("service", "STREAMS", [f"{INBOX.prefix}.*{suffix}"])
        return {
            "users": [
                user(CLIENT_USER + name, [*_EVERYONE_ASKS, *_STACK_ANSWERS, f"{INBOX.prefix}.*"])
            ],
            "imports": [
                inbox | {"to": f"{INBOX.prefix}.*"},
                *_imports("service", "STREAMS", _EVERYONE_ASKS),
                *_imports("stream", "STREAMS", [f"{LOG.mirror}.>"]),
                *_imports("service", "STACK", _STACK_ANSWERS),
                *_imports("stream", "STACK", [f"{LIVE_PREFIX}.*"]),
            ],
        }

    clients = [name for name in passwords if name.startswith(CLIENT_USER)]
    return {
        "STREAMS": {
            "jetstream": "enabled",
            "users": [user("setup")],
            "exports": _exports("service", _STACK_ASKS) + _exports("stream", _STACK_HEARS),
        },
        "STACK": {
            "users": [user("coordinator"), user("worker", _WORKERS_SAY)],
            "imports": _imports("service", "STREAMS", _STACK_ASKS)
            + _imports("stream", "STREAMS", _STACK_HEARS),
            "exports": _exports("service", _STACK_ANSWERS)
            + _exports("stream", [f"{LIVE_PREFIX}.*"]),
        },
    } | {name: client(name.removeprefix(CLIENT_USER)) for name in clients}


def _exports(kind: str, subjects: list[str]) -> list[dict[str, Any]]:
    return [{kind: subject} for subject in subjects]


def _imports(kind: str, account: str, subjects: list[str]) -> list[dict[str, Any]]:
    return [{kind: {"account": account, "subject": subject}} for subject in subjects]
