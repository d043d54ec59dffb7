"""A pytest plugin that runs in the sandbox, on the project's own Python.

It writes a JSON line for each result and a last one, without an id, when the run is complete.
It also fails a test that hangs, so that the others still report.
"""

from __future__ import annotations

import json
import os
import signal
import traceback
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

REPORT = Path(os.environ["RUNG_REPORT"])
TIMEOUT_S = int(os.environ["RUNG_TEST_TIMEOUT_S"])
ROOT = f"{Path.cwd()}/"

# pytest's own status for a run that saw every test: all passed, some failed, or there were none.
_COMPLETE = (0, 1, 5)

# Bound now, because tests replace such things with mocks.
_dumps, _write = json.dumps, os.write
_file = os.open(REPORT, os.O_WRONLY | os.O_CREAT | os.O_APPEND)


def _report(id: str, outcome: str, detail: str = "", **more: Any) -> None:
    detail = detail.replace(ROOT, "").encode(errors="replace").decode()
    _write(_file, _dumps({"id": id, "outcome": outcome, "detail": detail, **more}).encode() + b"\n")


def _missing_module(error: BaseException | None) -> dict[str, str]:
    while error and not isinstance(error, ModuleNotFoundError):
        error = error.__cause__ or error.__context__
    if not error or not error.name:
        return {}
    files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
    own = [
        file[len(ROOT) :] for file in files if file.startswith(ROOT) and "site-packages" not in file
    ]
    return {"missing": error.name, "importer": own[-1] if own else ""}


def _time_out(*_: Any) -> None:
    pytest.fail(f"timed out after {TIMEOUT_S} s")


def _timed() -> Generator[None, Any, None]:
    signal.signal(signal.SIGALRM, _time_out)
    signal.alarm(TIMEOUT_S)
    yield
    signal.alarm(0)


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report() -> Generator[None, Any, None]:
    yield from _timed()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol() -> Generator[None, Any, None]:
    yield from _timed()


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests() -> Generator[None, Any, None]:
    """A `conftest.py` that cannot be imported fails every test, and pytest then stops."""
    result = yield
    if result.excinfo and (cause := result.excinfo[1].__cause__):
        detail = "".join(traceback.format_exception(type(cause), cause, cause.__traceback__)[-3:])
        _report(".", "failed", detail, **_missing_module(cause))
        _report("", "finished")


def pytest_exception_interact(call: Any, report: Any) -> None:
    error = call.excinfo and call.excinfo.value
    captured = report.capstdout + report.capstderr
    detail = f"{report.longreprtext}\n{captured}".strip()
    _report(report.nodeid or ".", "failed", detail, **_missing_module(error))


def pytest_collectreport(report: Any) -> None:
    if report.skipped:
        _report(report.nodeid or ".", "skipped")


def pytest_runtest_logreport(report: Any) -> None:
    if report.failed:
        # After this, `pytest_exception_interact` says more, but not about every failure.
        _report(report.nodeid, "failed", report.longreprtext)
    elif report.when == "call" or report.skipped:
        _report(report.nodeid, report.outcome, seconds=report.duration)


def pytest_sessionfinish(session: Any, exitstatus: int) -> None:
    if exitstatus in _COMPLETE and not hasattr(session.config, "workerinput"):
        _report("", "finished")
