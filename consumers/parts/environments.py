"""Find a project's Python interpreter, and what the sandbox must mount for it to run."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from ...events.pinned import Environment
from ...schemas.errors import BadInput
from ...schemas.paths import typed_path

# A prefix can be a home or a project, so only these parts of it are ever mounted.
_PREFIX_PARTS = ("bin", "lib", "lib64", "include", "pyvenv.cfg")
_CONDA_PARTS = ("share", "ssl", "libexec")
_INSTALLERS = ("pip-", "setuptools-", "wheel-")

_PROBE = """
import json, site, sys
print(json.dumps({
    "python": sys.executable,
    "prefixes": [sys.prefix, sys.base_prefix],
    "site": site.getsitepackages(),
    "user": [site.getuserbase(), site.getusersitepackages()] if site.ENABLE_USER_SITE else None,
}))
"""


def choose_python(named: str | None, repo: Path | None) -> str:
    """The named interpreter, else the repository's own, else the active one, else rung's."""
    if named:
        path = typed_path(named)
        if found := shutil.which(path / "bin/python" if path.is_dir() else path):
            return str(Path(found).absolute())
        raise BadInput(f"python: {named!r} is not an interpreter on this machine")
    own = [repo / name for name in (".venv", "venv", "env", ".env")] if repo else []
    active = [Path(os.environ[v]) for v in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(v)]
    pythons = (prefix / "bin/python" for prefix in [*own, *active])
    return str(next((python for python in pythons if python.exists()), sys.executable))


def probe(python: str) -> Environment:
    try:
        command = [python, "-E", "-c", _PROBE]
        done = subprocess.run(command, cwd="/", capture_output=True, timeout=30, check=True)
        found = json.loads(done.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        raise BadInput(f"{python} does not run as Python; name another with --python") from None

    prefixes = [Path(prefix) for prefix in found["prefixes"]]
    mounts = [prefix / part for prefix in prefixes for part in _PREFIX_PARTS]
    mounts += [p / part for p in prefixes if (p / "conda-meta").is_dir() for part in _CONDA_PARTS]
    site_packages = [folder for folder in found["site"] if Path(folder).is_dir()]
    user_base = None
    if found["user"] and Path(found["user"][1]).is_dir():
        user_base, user_site = found["user"]
        site_packages.append(user_site)
        mounts.append(Path(user_site))
    return Environment(
        python=found["python"],
        mounts=sorted({str(mount) for mount in mounts if mount.exists()}),
        site_packages=site_packages,
        user_base=user_base,
        fingerprint=fingerprint(site_packages),
    )


def fingerprint(site_packages: list[str]) -> str:
    """Changes with Python's minor version, and with any package but those that only install."""
    found = (path.name for folder in site_packages for path in Path(folder).glob("*-info"))
    names = {name for name in found if not name.startswith(_INSTALLERS)}
    names.update(Path(folder).parent.name for folder in site_packages)
    return hashlib.sha256("\n".join(sorted(names)).encode()).hexdigest()[:20]


def has_package(environment: Environment, name: str) -> bool:
    return any(Path(folder, name).is_dir() for folder in environment.site_packages)
