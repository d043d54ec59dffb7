"""A systemd user unit that runs the stack, or a worker, from boot."""

import hashlib
import os
import subprocess
from collections.abc import Sequence

import platformdirs

from ..consumers.parts.files import write_private
from ..consumers.parts.processes import python_module
from .access import Access
from .home import Home

_PASSED_ON = ("RUNG_", "OTEL_", "HF_", "XDG_CACHE_HOME", "PATH", "SSL_CERT_")

_UNIT = """\
[Unit]
Description={description}
StartLimitIntervalSec=0

[Service]
ExecStart={command}
EnvironmentFile={settings}
Restart=on-failure
RestartSec=5
# The first process stops the others in order.
KillMode=mixed
OOMPolicy=continue

[Install]
WantedBy=default.target
"""


class Unit:
    def __init__(self, home: Home, is_worker: bool) -> None:
        self._home = home
        self._kind = "rung-worker" if is_worker else "rung"
        is_usual = home.root == platformdirs.user_data_path("rung").resolve()
        suffix = "" if is_usual else f"-{hashlib.sha256(bytes(home.root)).hexdigest()[:6]}"
        self.name = f"{self._kind}{suffix}.service"
        self.file = platformdirs.user_config_path("systemd") / "user" / self.name
        # It may hold credentials, which a unit shows to everyone.
        self.settings = home.root / f"{self._kind}.env"
        self._link = self.file.parent / "default.target.wants" / self.name

    def text(self, arguments: Sequence[str]) -> str:
        words = python_module("rung.producers.cli.main", *arguments)
        return _UNIT.format(
            description=self._kind.replace("-", " "),
            command=" ".join(_quoted(w).replace("%", "%%").replace("$", "$$") for w in words),
            settings=str(self.settings).replace("%", "%%"),
        )

    def install(self, arguments: Sequence[str], variables: dict[str, str]) -> list[str]:
        """It gives what went wrong. The unit is enabled for the next login all the same."""
        passed = {name: value for name, value in os.environ.items() if name.startswith(_PASSED_ON)}
        # What `rung env` printed would turn into another server's address once it is renewed.
        own = Access.of(self._home)
        passed = {
            k: v for k, v in passed.items() if not (own.nats.user_of(v) or own.postgres.user_of(v))
        }
        passed |= {"RUNG_HOME": str(self._home.root)} | variables
        if "RUNG_REGISTRY" in passed:
            passed["RUNG_REGISTRY"] = str(self._home.registry)
        self._home.folder("run")
        earlier = self.settings.read_text().splitlines() if self.settings.exists() else []
        lines = [f"{name}={_quoted(value)}" for name, value in passed.items()]
        lines += [line for line in earlier if not line.startswith(_PASSED_ON)]  # The user's keys.
        write_private(self.settings, os.fsencode("\n".join([*lines, ""])))
        self._link.parent.mkdir(parents=True, exist_ok=True)
        self.file.write_text(self.text(arguments))
        self._link.unlink(missing_ok=True)
        self._link.symlink_to(self.file)
        return _failures(
            ["systemctl", "--user", "daemon-reload"],
            ["systemctl", "--user", "restart", self.name],
            # Without this, a user's units run only while that user is logged in.
            ["loginctl", "enable-linger"],
        )

    def remove(self) -> list[str]:
        failures = (
            _failures(["systemctl", "--user", "stop", self.name]) if self.file.exists() else []
        )
        for file in (self._link, self.file, self.settings):
            file.unlink(missing_ok=True)
        return failures


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _failures(*commands: list[str]) -> list[str]:
    failures: list[str] = []
    for command in commands:
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=120)
            problem = done.returncode and (done.stderr.strip() or f"status {done.returncode}")
        except (OSError, subprocess.TimeoutExpired) as error:
            problem = str(error)
        failures += [f"`{' '.join(command)}` failed: {problem}"] if problem else []
    return failures
