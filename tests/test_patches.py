import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import write

from rung.consumers.parts.edits.patches import diff
from rung.producers.applying import apply_patch
from rung.schemas.errors import NoResult

PIECES = [b"a", b"b\n", b"\n", b"\r\n", b"\r", b"\xe9", b"\x0c", b"-- x\n", b"++ y\n", b" "]
contents = st.lists(st.sampled_from(PIECES), max_size=12).map(b"".join)


@settings(max_examples=60)
@given(st.none() | contents, contents, st.sampled_from(["a.py", "pkg/my file.py", "é.txt"]))
def test_git_applies_every_patch_byte_for_byte(tmp_path_factory, old, new, path):
    root = write(tmp_path_factory.mktemp("tree"), {} if old is None else {path: old})
    if old != new:
        subprocess.run(["git", "apply"], input=diff(path, old, new), cwd=root, check=True)
    assert (root / path).read_bytes() == new


def test_a_patch_applies_in_a_subfolder_of_a_repository(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    project = write(tmp_path / "sub", {"a.py": "1\n"})
    assert apply_patch(diff("a.py", b"1\n", b"2\n") + diff("new.py", None, b""), project)
    assert [(project / name).read_text() for name in ("a.py", "new.py")] == ["2\n", ""]


def test_applying_twice_changes_nothing(tmp_path):
    old, new = b"1\n2\n3\n", b"1\n2\n3\n4\n"
    write(tmp_path, {"a.py": old})
    assert [apply_patch(diff("a.py", old, new), tmp_path) for _ in range(2)] == [True, False]
    assert (tmp_path / "a.py").read_bytes() == new


def test_a_patch_that_no_longer_fits_changes_no_file(tmp_path):
    write(tmp_path, {"a.py": "1\n", "b.py": "mine\n"})
    with pytest.raises(NoResult, match=r"b\.py"):
        apply_patch(diff("a.py", b"1\n", b"2\n") + diff("b.py", b"1\n", b"2\n"), tmp_path)
    assert (tmp_path / "a.py").read_text() == "1\n"
