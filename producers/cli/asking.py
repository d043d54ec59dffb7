"""Ask the user for one key."""

import asyncio
import os
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click


async def ask(question: str, keys: str) -> str:
    """One of `keys`, or nothing at the end of the input. A pipe may give them in advance."""
    with _key_by_key():
        click.secho(f"{question}: ", bold=True, nl=False, err=True)
        while (key := await _next_key()) and key not in set(keys):
            pass
    click.echo(key, err=True)
    return key


async def _next_key() -> str:
    # The connection must stay alive while the user thinks. A plain file cannot be waited for.
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    with suppress(PermissionError):
        loop.add_reader(sys.stdin, ready.set)
        try:
            await ready.wait()
        finally:
            loop.remove_reader(sys.stdin)
    # An arrow key sends several bytes, of which the last is a letter.
    typed = os.read(sys.stdin.fileno(), 64 if sys.stdin.isatty() else 1)
    return typed.decode("latin-1").lower().replace("\x04", "")


@contextmanager
def _key_by_key() -> Iterator[None]:
    if not sys.stdin.isatty():
        yield
        return
    before = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, before)
