import os
import subprocess

import pytest
from samples import write

from rung.consumers.parts.snapshots import working_tree
from rung.consumers.parts.snapshots.store import File, Tree, store
from rung.consumers.parts.snapshots.working_tree import list_files, read_files
from rung.schemas.errors import BadInput

KEPT = {"a.py": "", ".gitignore": "*.log\n", ".env.example": "", "pkg/b c.py": ""}
LEFT_OUT = {
    "answer.log": "",
    ".env": "",
    "pkg/.env.local": "",
    "deploy.pem": "",
    "__pycache__/a.pyc": "",
    "myenv/pyvenv.cfg": "",
    "myenv/lib/x.py": "",
}


def git(root, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *identity, *arguments], cwd=root, check=True, capture_output=True)


@pytest.mark.parametrize("is_repository", [True, False])
def test_ignored_files_secrets_and_environments_are_left_out(tmp_path, is_repository):
    write(tmp_path, KEPT | LEFT_OUT)
    if is_repository:
        git(tmp_path, "init")
        git(tmp_path, "add", "a.py", ".env")
    assert list_files(tmp_path) == sorted(KEPT)


def test_uncommitted_changes_count_and_the_repository_is_untouched(tmp_path):
    write(tmp_path, {"changed.py": "1", "gone.py": ""})
    git(tmp_path, "init")
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-m", "first")
    write(tmp_path, {"changed.py": "2", "new.py": "3"})
    (tmp_path / "gone.py").unlink()
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    assert list(read_files(tmp_path, list_files(tmp_path))) == [
        File("changed.py", b"2"),
        File("new.py", b"3"),
    ]
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_a_nested_repository_comes_without_its_history(tmp_path):
    write(tmp_path, {"vendor/lib/x.py": ""})
    git(tmp_path, "init")
    git(tmp_path / "vendor/lib", "init")
    assert list_files(tmp_path) == ["vendor/lib/x.py"]


def test_a_project_in_a_folder_that_an_outer_repository_ignores(tmp_path):
    write(tmp_path, {".gitignore": "work/\n", "work/a.py": ""})
    git(tmp_path, "init")
    assert list_files(tmp_path / "work") == ["a.py"]


def test_links_stay_links_and_modes_stay(tmp_path):
    root = write(tmp_path / "project", {"run.sh": "x"})
    (root / "run.sh").chmod(0o755)
    (root / "out").symlink_to(write(tmp_path / "outside", {"secret": "s"}))
    os.mkfifo(root / "pipe")
    assert list(read_files(root, list_files(root))) == [
        File("out", bytes(tmp_path / "outside"), "link"),
        File("run.sh", b"x", "executable"),
    ]


def test_too_large_a_project_is_refused_with_its_largest_file(tmp_path):
    write(tmp_path, {"a.py": "", "weights.bin": ""})
    os.truncate(tmp_path / "weights.bin", working_tree.MAX_BYTES + 1)
    with pytest.raises(BadInput, match=r"weights\.bin"):
        list_files(tmp_path)


async def test_a_later_snapshot_stores_only_the_pack_that_changed(log):
    files = [File(f"pkg/{number:04}.py", f"x = {number}\n".encode() * 50) for number in range(1000)]
    first = await Tree.open(log.blobs, await store(log.blobs, files))
    files[500] = File(files[500].path, b"changed")
    second = await Tree.open(log.blobs, await store(log.blobs, files))
    assert len(first.manifest.packs) > 5
    assert len(set(second.manifest.packs) - set(first.manifest.packs)) == 1
    assert [await second.read(file.path) for file in files] == [file.content for file in files]
