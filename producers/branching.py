"""Write patches as commits on a new branch, without touching the working tree or the index."""

import os
import tempfile
from pathlib import Path

from ..consumers.parts.git import git
from ..schemas.errors import BadInput

# A message, and the files that change.
Commit = tuple[str, dict[str, bytes]]


class Branch:
    def __init__(self, repo: Path, name: str) -> None:
        self._repo = repo
        self._ref = f"refs/heads/{name}"
        if git(repo, "check-ref-format", self._ref).returncode or name.startswith("-"):
            raise BadInput(f"--branch: {name!r} is not a name for a branch")
        if git(repo, "rev-parse", "--verify", "--quiet", "HEAD").returncode:
            raise BadInput(f"--branch: {repo} is not a git repository with a commit")
        if not git(repo, "rev-parse", "--verify", "--quiet", self._ref).returncode:
            raise BadInput(f"--branch: {name} exists already", fix="choose another name")

    def read(self, path: str) -> bytes | None:
        """A file of HEAD, as a checkout would write it."""
        shown = git(self._repo, "cat-file", "--filters", f"HEAD:./{path}")
        return None if shown.returncode else shown.stdout

    def write(self, commits: list[Commit]) -> None:
        prefix, tip = self._git("rev-parse", "--show-prefix"), self._git("rev-parse", "HEAD")
        with tempfile.TemporaryDirectory() as folder:
            own = {"GIT_INDEX_FILE": f"{folder}/index", "GIT_LITERAL_PATHSPECS": "1"}
            self._git("read-tree", tip, variables=own)
            for message, files in commits:
                for path, content in files.items():
                    mode = (
                        self._git("ls-files", "--stage", "--", path, variables=own)[:6] or "100644"
                    )
                    blob = self._git(
                        "hash-object", "-w", "--stdin", f"--path={path}", stdin=content
                    )
                    self._git(
                        "update-index",
                        "--add",
                        "--cacheinfo",
                        f"{mode},{blob},{prefix}{path}",
                        variables=own,
                    )
                tree = self._git("write-tree", variables=own)
                tip = self._git("commit-tree", "-p", tip, tree, stdin=message.encode())
        self._git("update-ref", self._ref, tip, "")

    def _git(
        self, *arguments: str, stdin: bytes = b"", variables: dict[str, str] | None = None
    ) -> str:
        done = git(self._repo, *arguments, stdin=stdin, variables=variables)
        if done.returncode:
            raise BadInput(f"git {arguments[0]}: {os.fsdecode(done.stderr).strip()}")
        return os.fsdecode(done.stdout).removesuffix("\n")
