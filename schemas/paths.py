"""Paths on this machine, as people type them."""

from pathlib import Path

from .errors import BadInput


def typed_path(text: str) -> Path:
    if "\0" in text:
        raise BadInput(f"{text!r} is not a path")
    try:
        return Path(text).expanduser()
    except RuntimeError:
        raise BadInput(f"{text}: there is no such user") from None
