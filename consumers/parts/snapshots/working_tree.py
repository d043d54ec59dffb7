"""Which files of a working tree enter a snapshot. Nothing here writes to the repository."""

import os
import stat
import subprocess
import tempfile
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from ....schemas.errors import BadInput, Unavailable
from .store import File

MAX_FILES = 100_000
MAX_BYTES = 512 * 2**20

_CACHES = ("__pycache__", ".pytest_cache", ".ruff_cache", ".mypy_cache", ".tox", "node_modules")
_HISTORY = (".git", ".hg", ".svn")
_SECRETS = (".env", ".env.*", "*.env", ".envrc", ".netrc", ".pypirc", ".npmrc", ".git-credentials")
_SECRET_TEMPLATES = ("*.example", "*.sample", "*.template")
# A committed key is a test's fixture. An uncommitted one is somebody's.
_KEYS = ("*.pem", "*.key", "*.p12", "*.pfx", "id_rsa", "id_ecdsa", "id_ed25519", "credentials.json")
_KEY_FOLDERS = (".ssh", ".aws", ".gnupg")


def list_files(root: Path) -> list[str]:
    """What git would not ignore, less caches, environments and secrets."""
    paths = sorted(set(_walk(root)))
    sizes = {path: (root / path).lstat().st_size for path in paths[: MAX_FILES + 1]}
    if len(paths) > MAX_FILES or sum(sizes.values()) > MAX_BYTES:
        raise BadInput(
            f"{root}: a snapshot holds at most {MAX_FILES:,} files and {MAX_BYTES // 2**20} MiB; "
            f"add large files such as {max(sizes, key=sizes.__getitem__)} to .gitignore"
        )
    return paths


def read_files(root: Path, paths: list[str]) -> Iterator[File]:
    for path in paths:
        full = root / path
        try:
            mode = full.lstat().st_mode
            if stat.S_ISLNK(mode):
                yield File(path, os.fsencode(full.readlink()), "link")
            elif stat.S_ISREG(mode):
                yield File(path, full.read_bytes(), "executable" if mode & 0o100 else "file")
        except OSError as error:
            raise BadInput(f"{full}: {error.strerror}") from None


def is_secret(path: str) -> bool:
    name = PurePosixPath(path).name
    return _matches(name, _SECRETS) and not _matches(name, _SECRET_TEMPLATES)


def _walk(root: Path) -> Iterator[str]:
    tracked, untracked = _ask_git(root)
    environments = tuple(
        p.removesuffix("pyvenv.cfg") for p in untracked if p.endswith("/pyvenv.cfg")
    )
    untracked = [
        path
        for path in untracked
        if not path.startswith(environments) and not _matches(PurePosixPath(path).name, _KEYS)
    ]
    real_root = root.resolve()
    for path in [*tracked, *untracked]:
        full = real_root / path
        # The index may list a deleted file, or one whose folder has become a link.
        if is_secret(path) or not os.path.lexists(full) or full.parent.resolve() != full.parent:
            continue
        if full.is_dir() and not full.is_symlink():  # A submodule or a nested repository.
            yield from (f"{path.rstrip('/')}/{inner}" for inner in _walk(full))
        else:
            yield path


def _ask_git(root: Path) -> tuple[list[str], list[str]]:
    """The tracked files, and the untracked ones that nothing ignores."""
    skipped = [f"--exclude={name}" for name in (*_CACHES, *_HISTORY, *_KEY_FOLDERS)]
    others = ["ls-files", "-z", "--others", "--exclude-standard", *skipped]
    # 1 means a repository that does not ignore this folder. An empty submodule lists as "./".
    if git(root, "check-ignore", "-q", ".").returncode == 1:
        tracked = [path for path in _listed(root, "ls-files", "-z", "--cached") if path != "./"]
        return tracked, _listed(root, *others)
    with tempfile.TemporaryDirectory() as empty:
        git(root, "init", "--quiet", "--bare", empty)
        return [], _listed(root, f"--git-dir={empty}", "--work-tree=.", *others)


def _listed(root: Path, *arguments: str) -> list[str]:
    done = git(root, *arguments)
    if done.returncode:
        raise BadInput(f"{root}: git cannot list its files: {os.fsdecode(done.stderr).strip()}")
    return [os.fsdecode(path) for path in done.stdout.split(b"\0") if path]


def git(folder: Path, *arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    # Inside a hook, git's variables would point these commands at another repository.
    aimed = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    environment = {name: value for name, value in os.environ.items() if name not in aimed}
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments]
    try:
        return subprocess.run(
            command, cwd=folder, env=environment, input=stdin, capture_output=True
        )
    except FileNotFoundError:
        raise Unavailable("rung needs git; install it with your package manager") from None


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)
