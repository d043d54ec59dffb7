"""Find the interpreter on this host that has the packages that a check needs."""

import asyncio
from contextlib import suppress
from pathlib import Path

from ...events.base import Need
from ...events.pinned import Environment
from ...schemas.errors import BadInput, Unavailable
from ..parts.environments import fingerprint, probe


class Interpreters:
    """The one at the task's own path comes first, and then those that the host offers."""

    def __init__(self, offered: list[str]) -> None:
        self._offered = offered
        self._known: dict[str, Environment] = {}

    async def meeting(self, need: Need) -> Environment:
        for python in [need.place, *self._offered]:
            with suppress(BadInput):
                if Path(python).exists():  # noqa: ASYNC240
                    known = self._known.get(python)
                    if not known or fingerprint(known.site_packages) != known.fingerprint:
                        known = self._known[python] = await asyncio.to_thread(probe, python)
                    if known.fingerprint == need.packages:
                        return known
        if Path(need.place).exists():  # noqa: ASYNC240
            problem = f"the packages of {need.place} differ from those that the task began with"
            raise Unavailable(problem, fix="if you changed them, use `rung retry`")
        raise Unavailable(f"it has neither {need.place} nor an interpreter with the same packages")
