"""Run git without touching a user's index or hooks."""

import os
import subprocess
from pathlib import Path

from ...schemas.errors import Unavailable

# Inside a hook, these would point our commands at another repository.
_AIMING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
_QUIET = ("--no-optional-locks", "-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}")


def git(
    folder: Path, *arguments: str, stdin: bytes = b"", variables: dict[str, str] | None = None
) -> subprocess.CompletedProcess[bytes]:
    inherited = {name: value for name, value in os.environ.items() if name not in _AIMING}
    try:
        return subprocess.run(
            ["git", *_QUIET, *arguments],
            cwd=folder,
            env=inherited | (variables or {}),
            input=stdin,
            capture_output=True,
        )
    except FileNotFoundError:
        raise Unavailable("rung needs git", fix="install it with your package manager") from None
