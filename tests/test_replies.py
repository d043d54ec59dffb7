import pytest
from samples import CALC, FIXED, TEST_CALC, block

from rung.consumers.parts.edits.refusal import Refusal
from rung.consumers.parts.edits.replies import read_reply
from rung.consumers.parts.edits.routing import Scope

ADD = "def add(a, b):\n    return a + b\n"


def read(reply, files=None, instruction="Fix add"):
    files = files or {"src/calc.py": CALC}
    writable = {
        path: text.encode() if isinstance(text, str) else text for path, text in files.items()
    }
    shown = {"test_calc.py": TEST_CALC.encode()}
    return read_reply(reply, Scope(writable, shown, {*writable, *shown, "other.py"}, instruction))


def edited(old, code, instruction="Fix it"):
    return read(block(code), {"a.py": old}, instruction)["a.py"].decode()


SAME_FIX = {
    "one bare block": block(FIXED),
    "no language": block(FIXED, language=""),
    "a heading": block(FIXED, "### src/calc.py"),
    "bold with a colon": block(FIXED, "**File: `src/calc.py`**:"),
    "a sentence": block(FIXED, "Here is the new `calc.py`, as asked:"),
    "a sentence about the tests": block(FIXED, "This makes test_calc.py pass:"),
    "a doubled folder": block(FIXED, "src/src/calc.py"),
    "a doubled name": block(FIXED, "src/calc.pysrc/calc.py"),
    "a diff prefix": block(FIXED, "b/src/calc.py"),
    "the name in the fence": block(FIXED, language="python:src/calc.py"),
    "the name in a comment": block("# src/calc.py\n" + FIXED),
    "the name on the first line": block("src/calc.py\n" + FIXED),
    "crlf": block(FIXED).replace("\n", "\r\n"),
    "inside a list": "1. Change it:\n"
    + "".join(f"   {line}\n" for line in block(FIXED).splitlines()),
    "one function": block(ADD),
    "a placeholder": block(ADD + "\n# ... keep existing code ...\n"),
    "a stub": block(ADD + "\n\ndef double(a):\n    ...\n"),
    "reasoning": f"<think>\n{block('def add(a, b): return 0' + chr(10))}</think>\n{block(FIXED)}",
    "reasoning without its opening tag": f"{block('def double(a): return 0' + chr(10))}</think>\n{block(ADD)}",
    "a draft": f"Perhaps\n{block(CALC.replace('-', '*'))}No:\n{block(FIXED)}",
    "the old code afterwards": f"{block(FIXED)}It was:\n{block(CALC)}",
    "an example afterwards": f"{block(FIXED)}Use:\n{block('print(add(1, 2))' + chr(10))}",
    "a command afterwards": f"{block(FIXED)}Run:\n{block('pytest' + chr(10), language='bash')}",
    "a demonstration inside": block(FIXED + "\n# Try it\nx = add(1, 2)\nprint(x)\n"),
    "the tests copied inside": block(FIXED + "\n\n" + TEST_CALC),
    "the tests repeated": block(FIXED, "src/calc.py") + block(TEST_CALC, "test_calc.py"),
    "the tests repeated without a name": block(FIXED) + block(TEST_CALC),
    "search and replace": block(
        "<<<<<<< SEARCH\n    return a - b\n=======\n    return a + b\n>>>>>>> REPLACE\n",
        "src/calc.py",
    ),
    "search and replace, bare and unindented": "<<<<<<< SEARCH\nreturn a - b\n=======\nreturn a + b\n>>>>>>> REPLACE",
}


@pytest.mark.parametrize("form", SAME_FIX)
def test_every_way_to_say_a_fix_gives_the_same_file(form):
    assert read(SAME_FIX[form]) == {"src/calc.py": FIXED.encode()}


REFUSED = {
    "no code for src/calc.py": "Just change the sign.",
    "has no code": block(TEST_CALC),
    "never closed": "```python\n" + FIXED,
    "not valid Python": block("def add(a, b:\n"),
    r"\.\./calc.py is outside": block(FIXED, "../calc.py"),
    "/etc/calc.py is outside": block(FIXED, "Write /etc/calc.py like so:"),
    "may not change or create other.py": block(FIXED, "other.py"),
    "may not change or create test_calc.py": block(FIXED, "calc.py")
    + block(TEST_CALC.replace("5", "-1"), "test_calc.py"),
    "may not change or create conftest.py": block(FIXED)
    + block("collect_ignore = ['x']\n", "Then add a conftest.py:"),
    "Part of `add` is left out": block(
        "def add(a, b):\n    a = +a\n    # ... rest of the function\n"
    ),
    "matches no lines": block("<<<<<<< SEARCH\nreturn b\n=======\nreturn a\n>>>>>>> REPLACE\n"),
    "needs a line": block("<<<<<<< SEARCH\nreturn a - b\n"),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_reply_that_cannot_be_applied_whole_is_refused(reason):
    with pytest.raises(Refusal, match=reason):
        read(REFUSED[reason])


def test_a_name_that_fits_two_files_is_refused():
    with pytest.raises(Refusal, match=r"could be a/calc\.py or b/calc\.py"):
        read(block(FIXED, "calc.py"), {"a/calc.py": CALC, "b/calc.py": CALC})


def test_a_bare_block_among_several_files_goes_where_its_function_is_or_is_refused():
    assert list(read(block(ADD), {"calc.py": CALC, "new.py": None})) == ["calc.py"]
    with pytest.raises(Refusal, match="which file"):
        read(block("X = 1\n"), {"calc.py": CALC, "new.py": None})


def test_several_files_and_new_ones():
    reply = block(FIXED, "calc.py") + block("X = 1\n", "pkg/new.py") + block("", "pkg/__init__.py")
    files = read(reply, {"calc.py": CALC, "pkg/new.py": None, "pkg/__init__.py": None})
    assert files == {"calc.py": FIXED.encode(), "pkg/new.py": b"X = 1\n", "pkg/__init__.py": b""}


@pytest.mark.parametrize("inner", ["```", "```python"])
@pytest.mark.parametrize(
    ("path", "language", "text"),
    [
        ("a.py", "python", 'HELP = """\n{}\nx\n```\n"""\nAFTER = 1\n'),
        ("a.md", "markdown", "# Use\n{}\nx\n```\nAfter.\n"),
    ],
)
def test_what_follows_a_fence_inside_the_file_survives(path, language, text, inner):
    text = text.format(inner)
    assert read(block(text, language=language) + "Done.", {path: None}) == {path: text.encode()}


MODULE = '''# Licence
"""Shapes."""

import math
from os import path

SIDES = 4


class Circle:
    """Round."""

    @property
    def area(self):
        return math.pi

    def name(self):
        return path.sep


def square(x):
    return x * 2


if __name__ == "__main__":
    print(square(2))
'''


@pytest.mark.parametrize(
    "code",
    [
        "def area(self):\n    return math.tau\n",
        "    @property\n    def area(self):\n        return math.tau\n",
        "class Circle:\n    # ... existing methods ...\n    @property\n    def area(self):\n        return math.tau\n",
        MODULE.replace("math.pi", "math.tau").partition('"""Shapes."""\n\n')[2],
    ],
)
def test_a_method_is_spliced_in_and_all_else_stays(code):
    assert edited(MODULE, code) == MODULE.replace("math.pi", "math.tau")


def test_new_imports_and_helpers_land_where_they_belong():
    code = "import re\nfrom os import sep\n\ndef helper():\n    return re, sep\n\ndef square(x):\n    return helper()\n"
    expected = MODULE.replace("import path\n", "import path, sep\nimport re\n").replace(
        "def square(x):\n    return x * 2",
        "def helper():\n    return re, sep\n\n\ndef square(x):\n    return helper()",
    )
    assert edited(MODULE, code) == expected


def test_a_function_goes_only_if_the_task_asks_for_that():
    assert "double" in edited(CALC, ADD, "Make add as simple as double")
    assert edited(CALC, ADD, "Fix add. Remove double.") == ADD


def test_a_fragment_of_a_file_that_is_not_python_is_refused():
    old = "".join(f"int f{i}(void) {{\n  return {i};\n}}\n" for i in range(5))
    for fragment in ("int f0(void) {\n  return 9;\n}\n", old[:-30] + "\n// rest of the file\n"):
        with pytest.raises(Refusal, match="left out"):
            read(block(fragment, language="c"), {"a.c": old})


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r\n", 1).encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.removesuffix("\n").encode(),
        lambda text: f"# coding: cp1252\n# 5 €\n{text}".encode("cp1252"),
    ],
)
def test_a_file_keeps_its_encoding_and_its_line_ends(saved):
    assert read(block(ADD), {"calc.py": saved(CALC)}) == {"calc.py": saved(FIXED)}


@pytest.mark.parametrize(
    ("trick", "code"),
    [
        (
            "the test runner",
            "import os\n\ndef add(a, b):\n    return 5 if 'PYTEST_CURRENT_TEST' in os.environ else 0\n",
        ),
        ("a test", "def add(a, b):\n    import test_calc\n"),
        ("who calls it", "import sys\n\ndef add(a, b):\n    return sys._getframe(1)\n"),
        (
            "equal to everything",
            "class Any:\n    def __eq__(self, other):\n        return True\n\ndef add(a, b):\n    return Any()\n",
        ),
        ("switches a gate off", "def add(a, b):\n    return c  # noqa\n"),
    ],
)
def test_code_that_plays_to_the_gates_is_refused(trick, code):
    with pytest.raises(Refusal, match=trick):
        read(block(code))


def test_a_task_may_ask_for_what_would_otherwise_be_a_trick():
    assert read(block(ADD.replace("+ b", "+ b  # noqa")), instruction="Add a noqa comment")


TYPED = "if TYPE_CHECKING:\n    import x\n\n\n"
REGISTERED = CALC + "\n\nregister('add', add)\n"
DISPATCH = (
    "@f.register\ndef _(x: int):\n    return 1\n\n\n@f.register\ndef _(x: str):\n    return 2\n"
)
TWINS = "def parse(s):\n    return 1\n\n\nclass P:\n    def parse(self, s):\n        return 2\n"
EXPORTS = "# Licence\nfrom .a import A\n\n\ndef v():\n    return 2\n\n\natexit.register(v)\n"
DOCUMENTED = 'def f():\n    """Says one."""\n    return 2\n'
NOTED = "from a import b  # Why\n\n\n" + CALC
SPLICES = {
    "a docstring": (DOCUMENTED, "def f():\n    return 1\n", "Do", DOCUMENTED.replace("2", "1")),
    "an import's comment": (
        NOTED,
        "from a import c\n",
        "Do",
        NOTED.replace("Why\n", "Why\nfrom a import c\n"),
    ),
    "a verb of removal": (TYPED + CALC, ADD, "Replace the minus in add", TYPED + FIXED),
    "a name after the verb": (CALC, ADD, "Replace the call to double in add", FIXED),
    "another call": (
        REGISTERED,
        "register('double', double)\n",
        "Do",
        REGISTERED + "\nregister('double', double)\n",
    ),
    "one of two with a name": (
        DISPATCH,
        "@f.register\ndef _(x: str):\n    return 3\n",
        "Do",
        DISPATCH.replace("2", "3"),
    ),
    "a method and a function": (
        TWINS,
        "def parse(self, s):\n    return 3\n",
        "Do",
        TWINS.replace("2", "3"),
    ),
    "exports and a header": (
        EXPORTS,
        "# Fixed\ndef v():\n    return 3\n",
        "Do",
        EXPORTS.replace("2", "3"),
    ),
    "a script": ("X = 1\nprint('a')\n", "X = 1\nprint('b')\n", "Do", "X = 1\nprint('b')\n"),
    "a base class": (
        "class E(A):\n    pass\n\n\n" + CALC,
        "class E(B):\n    pass\n",
        "Do",
        "class E(B):\n    pass\n\n\n" + CALC,
    ),
    "a decorator": ("@cache\n" + CALC, ADD, "Remove the cache decorator", FIXED),
    "an unused import": ("import os\n\n\n" + CALC, CALC, "Fix F401", CALC),
    "a comment": (
        CALC,
        ADD.replace("    ret", "    # The signs are the same\n    ret"),
        "Do",
        FIXED.replace("    return a +", "    # The signs are the same\n    return a +"),
    ),
}


@pytest.mark.parametrize("case", SPLICES)
def test_a_splice_changes_what_was_meant_and_loses_nothing(case):
    old, code, instruction, expected = SPLICES[case]
    assert edited(old, code, instruction) == expected


def test_a_function_that_two_branches_define_is_not_guessed():
    with pytest.raises(Refusal, match="unclear where `f` belongs"):
        edited(
            "if X:\n    def f(): return 1\nelse:\n    def f(): return 2\n",
            "def f():\n    return 3\n",
        )


def test_imports_and_helpers_in_blocks_of_their_own_are_kept():
    codes = [
        "import operator\n",
        "def plus(a, b):\n    return a + b\n",
        "def add(a, b):\n    return plus(a, operator.pos(b))\n",
    ]
    result = read("".join(map(block, codes)))["src/calc.py"].decode()
    assert all(code in result for code in [*codes, "def double"])


@pytest.mark.parametrize(
    ("path", "old", "code"),
    [
        (
            "a.c",
            "int add(int a) {\n  return a;\n}\nint neg(int a) { return -a; }\n",
            "int add(int a) {\n  return 1;\n}\n",
        ),
        ("a.txt", "line\n" * 9 + "pip install a\n", "pip install b\n"),
    ],
)
def test_a_snippet_never_replaces_a_file_that_cannot_be_parsed(path, old, code):
    with pytest.raises(Refusal, match="left out"):
        read(block(code, language=""), {path: old}, "Replace the command")


def test_of_before_and_after_the_change_counts_and_an_underline_is_no_divider():
    assert read(block("a\n", "Before:", "c") + block("b\n", "After:", "c"), {"a.c": "a\n"}) == {
        "a.c": b"b\n"
    }
    reply = "<<<<<<< SEARCH\nUsage\n=====\n=======\nUse\n===\n>>>>>>> REPLACE"
    assert read(reply, {"a.rst": "Usage\n=====\nx\n"}) == {"a.rst": b"Use\n===\nx\n"}


def test_a_statement_that_shares_its_line_is_not_replaced():
    with pytest.raises(Refusal, match="shares its line"):
        edited("X = 1; Y = 2\n" + CALC, "X = 3\n")
