import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import write

from rung.consumers.parts.edits.patches import diff
from rung.producers.applying import Change, merged, read_file, write_files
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


def test_git_applies_a_patch_in_a_subfolder_of_a_repository(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    project = write(tmp_path / "sub", {"a.py": "1\n"})
    subprocess.run(["git", "apply"], input=diff("a.py", b"1\n", b"2\n"), cwd=project, check=True)
    assert (project / "a.py").read_text() == "2\n"


BLOCK = b"a\nb\nc\n%s\nd\ne\nf\n"
CHANGE = Change("t", "a.py", BLOCK % b"good" + BLOCK % b"bad", BLOCK % b"good" * 2)


def test_a_change_applies_once_even_if_its_result_looks_like_other_lines():
    assert merged([CHANGE], lambda _: CHANGE.before) == {"a.py": CHANGE.after}
    assert merged([CHANGE], lambda _: CHANGE.after) == {}


def test_a_change_merges_into_a_file_that_has_moved_on():
    assert merged([CHANGE], lambda _: b"mine\n" + CHANGE.before) == {
        "a.py": b"mine\n" + CHANGE.after
    }


@pytest.mark.parametrize("current", [CHANGE.before.replace(b"bad", b"mine"), None])
def test_a_change_that_conflicts_is_refused(current):
    with pytest.raises(NoResult, match=r"a\.py.* nothing was changed"):
        merged([CHANGE], lambda _: current)


def test_writing_keeps_a_files_mode_and_never_follows_a_link(tmp_path):
    (write(tmp_path, {"run.sh": "1"}) / "run.sh").chmod(0o750)
    write_files(tmp_path, {"run.sh": b"2"})
    assert [(p.read_text(), p.stat().st_mode & 0o777) for p in tmp_path.iterdir()] == [("2", 0o750)]
    (tmp_path / "out").symlink_to(tmp_path.parent)
    with pytest.raises(NoResult, match="link"):
        read_file(tmp_path, "out/a.py")
