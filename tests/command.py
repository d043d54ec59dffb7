"""Run the `rung` command as a user would."""

import json
import multiprocessing
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import psycopg
import yaml

from rung.ops.home import Home
from rung.ops.stack import processes
from rung.producers.cli.main import main

RUNG = Path(sys.executable).with_name("rung")

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [
        "pytest",
        "rung.producers.cli.landing",
        "rung.producers.cli.submitting",
        "rung.projections.queries",
    ]
)


@dataclass
class Done:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)


def _done(status, out, err):
    assert b"Traceback" not in err, err.decode()
    return Done(status, out.decode(errors="surrogateescape"), err.decode())


def _main(words, settings, cwd, streams):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(settings)
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), number)
    sys.argv, sys.stdin = words, os.fdopen(0)
    main()


@dataclass
class Rung:
    home: Path
    cwd: Path
    env: dict = field(default_factory=dict)

    def __call__(self, *arguments, typed=""):
        """Run the command's `main` in a fork that has its imports done, which saves minutes."""
        with tempfile.TemporaryDirectory() as folder:
            streams = [Path(folder, name) for name in ("in", "out", "err")]
            streams[0].write_text(typed)
            words = ["rung", *map(str, arguments)]
            process = FORKS.Process(target=_main, args=(words, self._settings(), self.cwd, streams))
            process.start()
            process.join(500)
            process.kill()
            return _done(process.exitcode, streams[1].read_bytes(), streams[2].read_bytes())

    def installed(self, *arguments, timeout_s=500):
        return self.finish(self.start(*arguments), timeout_s)

    def _settings(self):
        unset = ("RUNG_", "VIRTUAL_ENV", "CONDA_PREFIX", "FORCE_COLOR", "PYTHONDONTWRITEBYTECODE")
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(unset)}
        return inherited | {"RUNG_HOME": str(self.home)} | self.env

    def start(self, *arguments, prefix=()):
        return subprocess.Popen(
            [*prefix, RUNG, *map(str, arguments)],
            cwd=self.cwd,
            env=self._settings(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # A shell that runs the tests in the background passes on that Ctrl-C is ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def finish(self, process, timeout_s=500):
        try:
            out, err = process.communicate(timeout=timeout_s)
        finally:
            process.kill()
        return _done(process.returncode, out, err)

    def json(self, *arguments):
        return self(*arguments, "--json").json

    def events(self, *task_id):
        return [json.loads(line) for line in self("events", *task_id, "--json").out.splitlines()]

    def data(self, task_id, kind):
        return [e["data"] for e in self.events(task_id) if e["type"] == f"rung.{kind}.v1"]

    def sql(self, query):
        return self.json("sql", query)

    def pids(self):
        return {running.name: running.pid for running in processes(Home(self.home))}

    def kill_all(self):
        """Some die with the supervisor, before their turn."""
        for pid in self.pids().values():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def use(self, url, role=None, model=None, others=(), **attempts):
        """Write a registry with a rung for each scripted model, such as `small=2`.

        The roles in `others` stay off the ladder.
        """
        roles = {
            n: {"model": {"name": n, "url": url} | (model or {}), "give_up_after_s": 2}
            | (role or {})
            for n in [*attempts, *others]
        }
        ladder = [{"role": name, "attempts": count} for name, count in attempts.items()]
        Path(self.env["RUNG_REGISTRY"]).write_text(yaml.dump({"roles": roles, "ladder": ladder}))


def alive(processes):
    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    return [*filter(is_alive, processes)]


def family(pid):
    with suppress(psutil.NoSuchProcess):
        return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    return []


def every_row(rung):
    rung("list", "--limit=1")  # Waits for the projector.
    views = "tasks batches steps llm_calls gate_results model_loads model_unloads tries quota_usage datasets training_runs losses checkpoints evaluations rollouts task_checkpoints events"
    with psycopg.connect(rung.json("env")["RUNG_DATABASE_URL"]) as database:
        return {v: sorted(database.execute(f"SELECT v::text FROM {v} v")) for v in views.split()}


def settings_in(file):
    """Those of a file of `export` lines."""
    return dict(word.split("=", 1) for word in shlex.split(file.read_text()) if word != "export")
