"""What only the owner of a home may choose for a task: local paths, the registry and grants.

The inbox takes no local path, since any client can write to it. A command that can write to the
home files its choices there, and the letter names them by their hash.
"""

import hashlib
import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from ...events.base import Blob, Edits
from ...events.pinned import Environment
from ...schemas.errors import BadInput
from .files import write_private


class Setup(Struct, frozen=True):
    """Without `settings`, those in the snapshot count, unless they grant anything."""

    repo: str | None
    environment: Environment
    registry: dict[str, Any] | None
    settings: dict[str, Any] | None = None


class Checkout(Struct, frozen=True, omit_defaults=True):
    """The field `checkout` of a letter: what a command on the user's machine adds to a task."""

    snapshot: Blob
    setup: str
    # The content of each input that is a file outside the snapshot.
    inputs: dict[str, Blob] = {}
    # Only run the gates, on these edits.
    proposal: Edits | None = None
    # Only draft: new tests in this file, or the project's architecture.
    drafts_tests: str | None = None
    drafts_architecture: bool = False
    # The task that drafted tests which a person then accepted.
    approved: str | None = None
    batch_id: str | None = None


def content_key(letter: dict[str, Any], checkout: Checkout) -> str:
    """For a batch's line without a key: the same for the same task on the same files."""
    fields = {name: value for name, value in letter.items() if name not in ("key", "priority")}
    content = msgspec.json.encode([fields, checkout.snapshot, checkout.inputs], order="sorted")
    return f"content {hashlib.sha256(content).hexdigest()[:32]}"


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
