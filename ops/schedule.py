"""Backups at the times that `stack.yaml` asks for. Each is made by this program, as a child."""

import asyncio
import logging
import secrets
import shutil
import sys
import time
from asyncio.subprocess import PIPE, STDOUT
from datetime import UTC, datetime
from pathlib import Path

from ..consumers.parts.files import write_private
from ..consumers.parts.machine import MACHINE
from ..consumers.parts.processes import child, python_module
from ..schemas.errors import RungError, Unavailable
from ..schemas.stack import Backups, folder_in, read_stack_settings
from .disk import RESERVE_BYTES
from .home import Home

logger = logging.getLogger(__name__)

LOOK_EVERY_S = 2
RETRY_AFTER_S = 3600


def backups_of(home: Home, settings: Backups) -> list[Path]:
    """The scheduled ones, oldest first. Other homes may share the folder."""
    return sorted(folder_in(home.root, settings.folder).glob(f"{_prefix(home)}-*.zip"))


def age_s(home: Home, settings: Backups) -> float | None:
    made = backups_of(home, settings)
    return time.time() - made[-1].stat().st_mtime if made else None


async def back_up_now_and_then(home: Home) -> None:
    while True:
        await asyncio.sleep(LOOK_EVERY_S)
        settings = None
        try:
            settings = read_stack_settings(home.root).backups
            age = settings and await asyncio.to_thread(age_s, home, settings)
            if settings and (age is None or age > settings.every_hours * 3600):
                await _in_a_child(home)
        except (RungError, OSError) as error:
            logger.error("no scheduled backup: %s", error)
            await asyncio.sleep(min(RETRY_AFTER_S, settings.every_hours * 3600) if settings else 60)


async def _in_a_child(home: Home) -> None:
    if home.damage.exists():
        raise Unavailable("the log is damaged, and the good backups must stay")
    async with child(python_module(__name__), stdout=PIPE, stderr=STDOUT) as process:
        said, _ = await process.communicate()
    if process.returncode:
        raise Unavailable(said[-1000:].decode(errors="replace").strip())
    logger.info("backed up, and restored on trial")


async def _back_up(home: Home, settings: Backups) -> None:
    """The file gets its name, and pushes an old one out, only after a trial restore."""
    from ..events.connection import connect
    from .backups import Backup, back_up
    from .plan import read_plan
    from .restoring import try_restoring

    plan, folder = read_plan(home), folder_in(home.root, settings.folder)
    earlier, drafts = backups_of(home, settings), folder / f".{_prefix(home)}"
    shutil.rmtree(drafts, ignore_errors=True)
    drafts.mkdir(mode=0o700, parents=True)
    try:
        async with connect(plan.nats.coordinator, "backup", patience_s=60) as connection:
            made = await back_up(home, connection, Path(plan.registry), drafts / "backup.zip")
        backup = Backup(drafts / "backup.zip")
        if shutil.disk_usage(drafts).free < 2 * backup.size + RESERVE_BYTES:
            raise Unavailable(f"{folder} has no room for a trial restore")
        await try_restoring(backup, drafts)
        name = f"{_prefix(home)}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.zip"
        (drafts / "backup.zip").replace(folder / name)
    finally:
        shutil.rmtree(drafts)
    if made.lacks_more_than(Backup(earlier[-1]).manifest if earlier else made):
        problem = f"the store has lost events or blobs since the backup {earlier[-1]}"
        write_private(home.damage, problem.encode())
        raise Unavailable(problem)
    for old in backups_of(home, settings)[: -settings.keep]:
        old.unlink()


def _prefix(home: Home) -> str:
    """A new home in an old one's place has another, so its empty log pushes no backup out."""
    file = home.root / "backups-id"
    if not file.exists():
        write_private(file, secrets.token_hex(3).encode())
    return f"rung-{MACHINE}-{file.read_text()}"


def main() -> None:
    home = Home.from_environment()
    try:
        if settings := read_stack_settings(home.root).backups:
            asyncio.run(_back_up(home, settings))
    except (RungError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
