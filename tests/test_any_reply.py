"""Whatever a model says, the edit applies cleanly inside the allowed files or is refused."""

import ast
import subprocess

from hypothesis import example, given, settings
from hypothesis import strategies as st
from samples import CALC, TEST_CALC, write

from rung.consumers.parts.edits.patches import diff
from rung.consumers.parts.edits.refusal import Refusal
from rung.consumers.parts.edits.replies import read_reply
from rung.consumers.parts.edits.routing import Scope

SHAPES = 'import math\r\n\r\n\r\nclass Circle:\r\n    """Round."""\r\n\r\n    def area(self): return math.pi\r\n\r\n    def name(self):\r\n        return "c"'
WRITABLE = {
    "src/calc.py": CALC.encode(),
    "shapes.py": SHAPES.encode(),
    "notes.md": b"caf\xe9\n",
    "new.py": None,
}
OTHERS = {"test_calc.py": TEST_CALC.encode()}

LABELS = [
    *WRITABLE,
    "",
    "",
    "calc.py",
    "b/src/calc.py",
    "### shapes.py",
    "See notes.md:",
    "test_calc.py",
    "../x.py",
    "/etc/x.py",
]
CODE = [
    "def add(a, b):\n    return a + b",
    "    def name(self):\n        return '''x\n  y'''",
    "def area(self):\n\treturn 1",
    "class Circle(Base):\n    def grow(self): ...",
    "class Circle: pass",
    "def double(a):\n    ...",
    "@cache\ndef helper():\n    return 1",
    "from math import tau; import os",
    "X = 1; Y = 2",
    "print(add(1, 2))",
    '"""A docstring."""',
    "# ... keep existing code",
    "if __name__ == '__main__':\n    add(1, 2)",
    "<<<<<<< SEARCH\n    return a - b\n=======\n    return b\n>>>>>>> REPLACE",
    "<<<<<<< SEARCH\n=======\nZ = 3\n>>>>>>> REPLACE",
    "",
]
NOISE = [
    "```",
    "````",
    "~~~",
    '"""',
    "<think>",
    "</think>",
    "=======",
    "\r",
    "\0",
    "\x0c",
    "\\",
    "€",
]

lines = st.sampled_from(CODE * 6 + NOISE) | st.text(max_size=8).map("# {}".format)
blocks = st.builds(
    "{}\n```{}\n{}\n```".format,
    st.sampled_from(LABELS),
    st.sampled_from(["python", "python", "", "md"]),
    st.lists(lines, min_size=1, max_size=4).map("\n".join),
)
replies = st.lists(
    st.one_of(blocks, blocks, blocks, st.sampled_from(NOISE), st.text()), min_size=1, max_size=3
).map("\n".join)


def definitions(source):
    return {
        node.name
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.FunctionDef | ast.ClassDef)
    }


def test_any_reply_applies_cleanly_inside_the_allowed_files_or_is_refused(tmp_path_factory):
    fates = {"applied": 0, "refused": 0}

    @settings(max_examples=1500)
    @example("```python\n" + "(" * 5000 + "\n```")
    @given(replies)
    def check(reply):
        try:
            files = read_reply(reply, Scope(WRITABLE, OTHERS, {*WRITABLE, *OTHERS}, "Fix it"))
        except Refusal:
            fates["refused"] += 1
            return
        assert files.keys() <= WRITABLE.keys()
        if not files:
            return
        fates["applied"] += 1
        before = {path: data for path, data in WRITABLE.items() if data is not None} | OTHERS
        root = write(tmp_path_factory.mktemp("tree"), before)
        patch = b"".join(diff(path, WRITABLE[path], new) for path, new in files.items())
        subprocess.run(["git", "apply", "--whitespace=nowarn"], input=patch, cwd=root, check=True)
        after = {str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*") if p.is_file()}
        assert after == before | files
        for path in (path for path in files if path.endswith(".py") and "SEARCH" not in reply):
            assert definitions(files[path]) >= definitions(WRITABLE[path] or "")

    check()
    assert min(fates.values()) > 100, fates
