"""The addresses and credentials of a home's servers."""

import os
import random
import secrets
import socket
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct, field

from ..consumers.parts.files import write_private
from .home import Home

LOOPBACK = "127.0.0.1"

# Below the range from which Linux numbers outgoing connections.
_PORTS = range(20_000, 32_768)


def _password() -> str:
    return f"p{secrets.token_hex(16)}"


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return False
    return True


def _free_port() -> int:
    return next(filter(_is_free, random.sample(_PORTS, len(_PORTS))))


class Server(Struct):
    port: int = field(default_factory=_free_port)
    stack_password: str = field(default_factory=_password)
    client_password: str = field(default_factory=_password)


class Urls(Struct, frozen=True):
    """How the stack's own processes reach a server, and how clients do."""

    stack: str
    client: str
    is_local: bool


class Access(Struct):
    nats: Server = field(default_factory=Server)
    postgres: Server = field(default_factory=Server)

    @classmethod
    def of(cls, home: Home) -> "Access":
        path = home.root / "access.json"
        return msgspec.json.decode(path.read_bytes(), type=cls) if path.exists() else cls()

    def save_with_free_ports(self, home: Home) -> None:
        """Ports stay the same from one start to the next, unless something else has taken one."""
        for server in (self.nats, self.postgres):
            if not _is_free(server.port):
                server.port = _free_port()
        write_private(home.root / "access.json", msgspec.json.encode(self))

    def nats_urls(self) -> Urls:
        return _urls("RUNG_NATS_URL", self.nats, "nats://{}@{}")

    def database_urls(self) -> Urls:
        return _urls("RUNG_DATABASE_URL", self.postgres, "postgresql://{}@{}/rung")


def _urls(setting: str, server: Server, template: str) -> Urls:
    named = os.environ.get(setting)
    # What `rung env` printed still means the local server, even if its port has changed since.
    if named and urlsplit(named).password != server.client_password:
        return Urls(named, named, is_local=False)
    address = f"{LOOPBACK}:{server.port}"
    return Urls(
        stack=template.format(f"stack:{server.stack_password}", address),
        client=template.format(f"client:{server.client_password}", address),
        is_local=True,
    )
