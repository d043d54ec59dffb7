"""Room on the disk that holds a home."""

import shutil

from ..schemas.errors import Unavailable
from .home import Home

# New work is refused early, so that the work that was accepted has room to end.
RESERVE_BYTES = 128 * 2**20


def has_room(home: Home, wanted_bytes: int = RESERVE_BYTES) -> bool:
    return not home.root.exists() or shutil.disk_usage(home.root).free >= wanted_bytes


def check_room(home: Home) -> None:
    if not has_room(home):
        raise Unavailable(
            f"the disk of {home.root} is full, so rung takes no new work",
            fix=f"free at least {RESERVE_BYTES // 2**20} MiB; nothing that was accepted is lost",
        )
