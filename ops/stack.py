"""Start and stop the local stack."""

import os
import shutil
import subprocess
import time
from contextlib import suppress

import filelock
import psutil

from ..consumers.parts.processes import python_module
from ..events.loop import READY_LINE
from ..schemas.errors import BadInput, Unavailable
from .access import Access
from .home import Home
from .plan import Plan, Running, Service, State, read_plan, read_state, write_plan, write_state

START_TIMEOUT_S = 300
STOP_TIMEOUT_S = 30


def up(home: Home) -> Plan:
    """Start the stack unless it runs, and return how to reach it."""
    with _lock(home):
        state = read_state(home)
        if not (state and state.ready and state.is_supervised):
            _stop(state)
            write_plan(home, _plan(home))
            _start(home)
        plan, access = read_plan(home), Access.of(home)
    for setting, wanted, used in (
        ("RUNG_NATS_URL", access.nats_urls(), plan.nats),
        ("RUNG_DATABASE_URL", access.database_urls(), plan.database),
    ):
        if not wanted.is_local and wanted != used:
            raise BadInput(
                f"{setting} names another server than the one that the stack in {home.root} "
                "runs on; unset it, or run `rung down` first"
            )
    return plan


def down(home: Home) -> bool:
    """Stop every process, and say if there was any."""
    if not home.root.is_dir():
        return False
    with _lock(home):
        state = read_state(home)
        was_running = bool(processes(home))
        _stop(state)
        shutil.rmtree(home.run)
    return was_running


def processes(home: Home) -> list[Running]:
    state = read_state(home)
    return [running for running in state.processes if running.process()] if state else []


def revive(home: Home) -> None:
    """For a command that waits: restart a stack that crashed, but not one that was stopped."""
    state = read_state(home)
    if not (state and state.is_supervised):
        with _lock(home):
            stopped = read_state(home) is None
        if stopped:
            raise Unavailable("the stack was stopped; `rung up` lets its tasks go on")
        up(home)


def _lock(home: Home) -> filelock.FileLock:
    return filelock.FileLock(home.run.with_name("stack.lock"))


def _plan(home: Home) -> Plan:
    from . import nats_server, postgres
    from .services import CONSUMERS

    if missing := [name for name in ("setpriv", "prlimit") if not shutil.which(name)]:
        raise Unavailable(f"rung needs {missing[0]}; install the package util-linux")
    access = Access.of(home)
    access.save_with_free_ports(home)
    nats, database = access.nats_urls(), access.database_urls()
    servers: list[Service] = []
    if nats.is_local:
        servers.append(Service("nats", nats_server.prepare(home, access.nats), "Server is ready"))
    if database.is_local:
        command = [*postgres.unprivileged(), *postgres.prepare(home, access.postgres)]
        servers.append(
            Service("postgres", command, "ready to accept connections", "SIGINT", "SIGQUIT")
        )
    consumers = [
        Service(name, python_module(f"{__package__}.services", name), READY_LINE)
        for name in CONSUMERS
    ]
    return Plan(nats, database, str(home.registry), servers, consumers)


def _start(home: Home) -> None:
    with (home.run / "supervisor.out").open("w+") as output:
        supervisor = subprocess.Popen(
            python_module(f"{__package__}.supervisor"),
            cwd=home.root,
            env=os.environ | {"RUNG_HOME": str(home.root)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        # The supervisor takes a moment to say so itself, and `down` must find it at once.
        write_state(home, State([Running.of("supervisor", supervisor.pid)]))
        deadline = time.monotonic() + START_TIMEOUT_S
        while supervisor.poll() is None and time.monotonic() < deadline:
            if (state := read_state(home)) and state.ready:
                return
            time.sleep(0.02)
        _stop(state := read_state(home))
        output.seek(0)
        problem = (state and state.problem) or output.read().strip() or "it took too long"
    raise Unavailable(f"the stack did not start: {problem}\nSee `rung doctor` and `rung logs`.")


def _stop(state: State | None) -> None:
    """Let the supervisor stop everything in order, and then make sure."""
    if not state:
        return
    alive = [process for running in state.processes if (process := running.process())]
    for process in list(alive):
        with suppress(psutil.Error):
            alive += process.children(recursive=True)
    if supervisor := state.processes[0].process():
        with suppress(psutil.Error):
            supervisor.terminate()
    for process in _outlasting(alive, STOP_TIMEOUT_S):
        with suppress(psutil.Error):
            process.kill()
    _outlasting(alive, STOP_TIMEOUT_S)


def _outlasting(waited_for: list[psutil.Process], timeout_s: float) -> list[psutil.Process]:
    deadline = time.monotonic() + timeout_s
    while (left := list(filter(_is_alive, waited_for))) and time.monotonic() < deadline:
        time.sleep(0.02)
    return left


def _is_alive(process: psutil.Process) -> bool:
    # Some containers never reap orphans.
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
