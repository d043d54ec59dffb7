"""Hand API keys from the shell that submits to the stack, which may have started without them.

They wait in a file that only the user can read, until `rung down`. They never enter the log.
"""

import os
from collections.abc import Iterable

from ..consumers.parts.files import write_private
from .home import Home


def hand_over(home: Home, variables: Iterable[str]) -> None:
    for name in variables:
        if key := os.environ.get(name):
            write_private(home.run / "keys" / name, os.fsencode(key))


def recall(home: Home, name: str) -> str | None:
    path = home.run / "keys" / name
    return os.fsdecode(path.read_bytes()) if path.exists() else os.environ.get(name)
