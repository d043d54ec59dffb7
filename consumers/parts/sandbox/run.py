"""Run one command in a fresh sandbox, within its caps.

Files go in as tar archives on standard input and come out as one on standard output. So no
folder of the host is ever writable, and no archive is ever unpacked on the host.
"""

import asyncio
import os
import re
import shlex
import signal
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from ....events.pinned import Caps, Environment
from ....schemas.errors import Unavailable
from ..processes import child
from .seccomp import system_call_filter
from .view import View

WATCH_EVERY_S = 0.1

# A bubblewrap that is killed as it starts leaves its child waiting for good, so its whole process
# group must go. `timeout` sees to that on SIGALRM, which the kernel sends if the owner dies.
_KEEPER = ("timeout", "--signal=KILL", "0")

NAMESPACES_FIX = (
    "allow user namespaces: `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0` on "
    "Ubuntu, `sudo sysctl kernel.unprivileged_userns_clone=1 user.max_user_namespaces=15000` "
    "elsewhere; in Docker, add `--security-opt seccomp=unconfined "
    "--security-opt apparmor=unconfined --security-opt systempaths=unconfined`"
)

_READY = b"ready\n"
_ENTRY = """
tar --extract --ignore-zeros --no-same-owner --warning=no-timestamp {skip} --file - || exit
echo ready
{command} </dev/null >&2
status=$?
kill -KILL -1 2>/dev/null
tar --create --absolute-names --ignore-failed-read {skip} --file - {collect} 2>/dev/null
exit $status
"""


@dataclass(frozen=True)
class Ran:
    """`stopped` names the cap that ended the command. `collected` is a tar archive."""

    status: int
    output: bytes
    collected: bytes
    stopped: str | None


class _Stop(Exception):
    pass


async def run(
    bwrap: Path, view: View, packs: Sequence[bytes], script: str, collect: Sequence[str] = ()
) -> Ran:
    """Unpack `packs` at the view's root, run a shell script there, and collect some paths."""
    caps = view.caps
    excluded = [f"--exclude={dot}{path}" for path in view.mounted_inside() for dot in ("", "./")]
    entry = _ENTRY.format(
        command=shlex.join(["sh", "-c", script]),
        skip=shlex.join(["--anchored", "--no-wildcards", *excluded]),
        collect=shlex.join(["--", *collect]) if collect else "--files-from /dev/null",
    )
    # The watch enforces the caps. These limits bound what can happen between two of its looks.
    limits = [f"--nproc={4 * caps.processes}", "--core=0"]
    if not view.gpu:  # Its drivers reserve far more than they use.
        limits.append(f"--data={caps.memory_mb * 2**20}")
    arguments = [*view.arguments(), "prlimit", *limits, "sh", "-c", entry]
    output, collected, stopped = bytearray(), bytearray(), None
    async with _started(bwrap, arguments) as process:
        try:
            async with asyncio.TaskGroup() as group:
                watch = group.create_task(_watch(process, caps))
                group.create_task(_feed(process, packs))
                group.create_task(_drain(process.stderr, output, caps.output_mb, "output"))
                group.create_task(_drain(process.stdout, collected, caps.disk_mb, "files"))
                await process.wait()
                watch.cancel()
        except* _Stop as stops:
            stopped = str(stops.exceptions[0])
    if not collected.startswith(_READY):
        problem = stopped or output.decode(errors="replace").strip()[-500:]
        forbidden = re.search("namespace|uid map|not permitted", problem)
        raise Unavailable(
            f"the sandbox did not start: {problem}", NAMESPACES_FIX if forbidden else None
        )
    archive = b"" if stopped else bytes(memoryview(collected)[len(_READY) :])
    return Ran(process.returncode or 0, bytes(output), archive, stopped)


@asynccontextmanager
async def _started(bwrap: Path, arguments: list[str]) -> AsyncIterator[Process]:
    # The sandbox's first process keeps its environment where the others can read it.
    bare = {"PATH": "/usr/local/bin:/usr/bin:/bin"}
    with os.fdopen(os.memfd_create("seccomp"), "w+b", buffering=0) as rules:
        rules.write(system_call_filter())
        rules.seek(0)
        command = [*_KEEPER, bwrap, "--seccomp", str(rules.fileno()), *arguments]
        pipes: dict[str, Any] = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE}
        options = {"env": bare, "pass_fds": [rules.fileno()], "start_new_session": True} | pipes
        async with child(command, orphan_signal=signal.SIGALRM, **options) as process:
            try:
                yield process
            finally:
                if process.returncode is None:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)


async def _feed(process: Process, packs: Sequence[bytes]) -> None:
    assert process.stdin
    with suppress(ConnectionError, RuntimeError):  # The second is uvloop's for a closed pipe.
        for pack in [*packs, bytes(1024)]:
            process.stdin.write(pack)
            await process.stdin.drain()
    process.stdin.close()


async def _drain(pipe: asyncio.StreamReader | None, into: bytearray, mb: int, what: str) -> None:
    while pipe and (chunk := await pipe.read(2**16)):
        into += chunk
        if len(into) > mb * 2**20:
            raise _Stop(f"wrote more than {mb} MiB of {what}")


async def _watch(process: Process, caps: Caps) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(caps.timeout_s):
            while True:
                await asyncio.sleep(WATCH_EVERY_S)
                await asyncio.to_thread(_check_use, process.pid, caps)
    raise _Stop(f"timed out after {caps.timeout_s} s")


def _check_use(pid: int, caps: Caps) -> None:
    inside: list[psutil.Process] = []
    with suppress(psutil.Error):
        inside = psutil.Process(pid).children(recursive=True)[1:]  # The first is bubblewrap.
    if len(inside) > caps.processes:
        raise _Stop(f"started more than {caps.processes} processes")
    used = 0
    for process in inside:
        with suppress(psutil.Error):
            used += process.memory_info().rss
    if used > caps.memory_mb * 2**20:
        raise _Stop(f"used more than {caps.memory_mb} MiB of memory")


async def try_out(bwrap: Path, environment: Environment) -> None:
    """Raise why this machine cannot run an interpreter in the sandbox."""
    script = shlex.join([environment.python, "-c", "pass"])
    ran = await run(bwrap, View("/project", environment, Caps()), [], script)
    if ran.status:
        raise Unavailable(
            f"Python does not run in the sandbox: {ran.output.decode(errors='replace')}"
        )
