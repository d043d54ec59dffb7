"""Run the installed `rung` command as a user would."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from rung.ops.home import Home
from rung.ops.stack import processes

RUNG = Path(sys.executable).with_name("rung")


@dataclass
class Done:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)


@dataclass
class Rung:
    home: Path
    cwd: Path
    env: dict = field(default_factory=dict)

    def __call__(self, *arguments, typed=""):
        return self.finish(self.start(*arguments), typed.encode())

    def start(self, *arguments):
        unset = ("RUNG_", "VIRTUAL_ENV", "CONDA_PREFIX", "FORCE_COLOR", "PYTHONDONTWRITEBYTECODE")
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(unset)}
        return subprocess.Popen(
            [RUNG, *map(str, arguments)],
            cwd=self.cwd,
            env=inherited | {"RUNG_HOME": str(self.home)} | self.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # A shell that runs the tests in the background passes on that Ctrl-C is ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def finish(self, process, typed=b""):
        try:
            out, err = process.communicate(typed, timeout=500)
        finally:
            process.kill()
        done = Done(process.returncode, out.decode(errors="surrogateescape"), err.decode())
        assert "Traceback" not in done.err, done.err
        return done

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

    def use(self, url, role=None, model=None, others=(), **attempts):
        """Write a registry with a rung for each scripted model, such as `small=2`.

        The roles in `others` stay off the ladder.
        """
        roles = {
            n: {"model": {"name": n, "url": url} | (model or {})} | (role or {})
            for n in [*attempts, *others]
        }
        ladder = [{"role": name, "attempts": count} for name, count in attempts.items()]
        Path(self.env["RUNG_REGISTRY"]).write_text(yaml.dump({"roles": roles, "ladder": ladder}))
