"""Each process's log: JSON lines in a rotated file."""

import heapq
import json
import logging
import logging.handlers
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from .home import Home

FILE_BYTES = 5 * 2**20
OLDER_FILES = 3

Entry = dict[str, Any]


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        about = {
            name: value for name, value in vars(record).items() if name in ("task_id", "work_id")
        }
        return json.dumps(
            {"level": record.levelname.lower(), "message": super().format(record)} | about
        )


def log_as_json() -> None:
    """For the stack's processes, whose standard error the supervisor files."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Json())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("rung").setLevel(logging.INFO)
    logging.captureWarnings(True)


class LogFile:
    def __init__(self, home: Home, process: str) -> None:
        self._process = process
        logging.raiseExceptions = False  # A full disk must not be reported for each line.
        self._file = logging.handlers.RotatingFileHandler(
            home.folder("logs") / f"{process}.log", maxBytes=FILE_BYTES, backupCount=OLDER_FILES
        )

    def write(self, line: str, level: str = "info") -> Entry:
        """File a line that is either one of rung's own or a server's plain text."""
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        entry = {"time": now, "process": self._process, "level": level, "message": line}
        if line.startswith('{"level"'):
            with suppress(ValueError):
                entry |= json.loads(line)
        self._file.emit(logging.makeLogRecord({"msg": json.dumps(entry)}))
        return entry


def names(home: Home) -> list[str]:
    return sorted(path.stem for path in home.folder("logs").glob("*.log"))


def tail(home: Home, processes: list[str], count: int) -> list[Entry]:
    """The last entries of some processes, in the order of time."""
    each = [_last(home.folder("logs"), process, count) for process in processes]
    return list(deque(heapq.merge(*each, key=lambda entry: entry["time"]), maxlen=count))


def _last(folder: Path, process: str, count: int) -> list[Entry]:
    lines: list[bytes] = []
    for path in sorted(folder.glob(f"{process}.log*")):
        if len(lines) < count:
            lines = path.read_bytes().splitlines() + lines
    entries: list[Entry] = []
    for line in lines[-count:]:
        with suppress(ValueError):  # A line that a crash cut short.
            entries.append(json.loads(line))
    return entries
