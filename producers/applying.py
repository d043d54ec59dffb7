"""Apply a patch to a working tree. This is the only place where rung changes a user's files."""

import os
from pathlib import Path

from ..consumers.parts.snapshots.working_tree import git
from ..schemas.errors import NoResult


def apply_patch(patch: bytes, repo: Path) -> bool:
    """Apply all of it or nothing. False means that it was applied before."""

    def attempt(*options: str) -> str | None:
        # The patch is of the working tree's own bytes, so no setting of git may convert them.
        as_it_is = [f"--git-dir={os.devnull}", "-c", "core.autocrlf=false"]
        done = git(repo, *as_it_is, "apply", "--whitespace=nowarn", *options, stdin=patch)
        return os.fsdecode(done.stderr).strip() if done.returncode else None

    if attempt("--reverse", "--check") is None:
        return False
    if problem := attempt():
        raise NoResult(
            f"the patch no longer fits {repo}, so nothing was changed:\n{problem}\n"
            "Run the task again on the files as they are now."
        )
    return True
