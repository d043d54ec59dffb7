"""nats-py's client, with short cuts where it spends more time on an event than rung does.

Each overrides a private method and keeps its meaning. If a release renames one, only speed is lost.
"""

from collections.abc import Callable
from typing import Any

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.protocol.command import hpub_cmd


def parse_headers(raw: bytes) -> dict[str, str]:
    """Of a repeated name the last counts, and the server writes its own headers last."""
    headers: dict[str, str] = {}
    for line in raw.decode(errors="replace").split("\r\n"):
        name, colon, value = line.partition(":")
        if colon:
            headers[name] = value.strip()
    return headers


class QuickClient(Client):
    """Answers to subjects under `inbox` go straight to `answered`, with no task in between."""

    _parse_header_lines = staticmethod(parse_headers)

    def __init__(self, answered: Callable[[Msg], None]) -> None:
        super().__init__()
        self.inbox = self.new_inbox()
        self._inbox_bytes = self.inbox.encode()
        self._answered = answered

    async def _process_msg(
        self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: bytes
    ) -> None:
        if not subject.startswith(self._inbox_bytes):
            return await super()._process_msg(sid, subject, reply, data, headers)
        is_plain = headers and headers.startswith(b"NATS/1.0\r")
        parsed = parse_headers(headers) if is_plain else await self._process_headers(headers)
        return self._answered(Msg(self, subject.decode(), "", data, parsed))

    async def _send_publish(
        self, subject: str, reply: str, payload: bytes, payload_size: int, headers: Any
    ) -> None:
        lines = "".join([f"{name}: {value}\r\n" for name, value in (headers or {}).items()])
        if not lines or lines.count("\n") != len(headers):
            return await super()._send_publish(subject, reply, payload, payload_size, headers)
        await self._send_command(
            hpub_cmd(subject, reply, f"NATS/1.0\r\n{lines}\r\n".encode(), payload)
        )
        if self._flush_queue and self._flush_queue.empty():
            await self._flush_pending()
        return None
