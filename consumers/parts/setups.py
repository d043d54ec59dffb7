"""What only the owner of a home may choose for a task: local paths and the registry.

The inbox takes no local path, since any client can write to it. A command that can write to the
home files its choices there, and the letter names them by their hash.
"""

import hashlib
import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from ...events.base import Blob
from ...events.pinned import Environment
from ...schemas.errors import BadInput
from .files import write_private


class Setup(Struct, frozen=True):
    repo: str | None
    environment: Environment
    registry: dict[str, Any]


class Checkout(Struct, frozen=True):
    """The field `checkout` of a letter, which stands in for `repo` and `sources`."""

    snapshot: Blob
    setup: str


class Setups:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def add(self, setup: Setup) -> str:
        data = msgspec.json.encode(setup)
        name = hashlib.sha256(data).hexdigest()
        if not (self._folder / name).exists():
            write_private(self._folder / name, data)
        return name

    def get(self, name: str) -> Setup:
        if not re.fullmatch(r"[0-9a-f]{64}", name) or not (self._folder / name).exists():
            raise BadInput("checkout.setup: this home holds no such set-up")
        return msgspec.json.decode((self._folder / name).read_bytes(), type=Setup)
