"""What a local model is spared from reading and writing."""

import pytest

from rung.consumers.dispatcher.beginning import TESTS_ONE_IN, begun
from rung.consumers.dispatcher.briefing import span_for
from rung.consumers.parts.edits.replies import read_reply
from rung.consumers.parts.edits.routing import Scope
from rung.consumers.parts.prompts.openings import CLOSING, with_imports
from rung.consumers.parts.prompts.render import Brief, messages_of
from rung.events.planning import Span

STUB = (
    'import os\n\n\n@cache\ndef area(r):\n    """Of a circle."""\n    raise NotImplementedError\n'
)
CLASSES = "class A:\n    def size(self):\n        return 1\n\n\nclass B(A):\n    def size(self):\n        # Wrong.\n        return 2\n"


def opened(code, /, *focus, turn=0, **fields):
    usual = {"writes": ["m.py"], "code": {"m.py": code}, "references": {"test_m.py": "assert it"}}
    return begun(Brief("Do it", "Do it", "files", focus=[*focus], **usual | fields), [], turn)[0]


def applied(code, brief, written):
    answer = with_imports(brief.opening + written + CLOSING, code)
    return read_reply(answer, Scope({"m.py": code.encode()}, {}, ["m.py"], "Do it"))[
        "m.py"
    ].decode()


def test_a_new_function_is_read_once_and_only_its_body_is_written():
    brief = opened(STUB, "area")
    *_, question, opening = messages_of(brief)
    assert opening.content == '```python\n@cache\ndef area(r):\n    """Of a circle."""'
    assert "import os" in question.content
    assert "Of a circle" not in question.content and "assert it" not in question.content
    assert applied(STUB, brief, "\n    return math.pi * r.real**2 + os.X") == STUB.replace(
        "raise NotImplementedError", "return math.pi * r.real**2 + os.X"
    ).replace("import os\n", "import os\nimport math\n")


def test_the_tests_are_shown_if_there_is_no_docstring_or_it_has_not_been_enough():
    for brief in (opened("def f():\n    pass\n", "f"), opened(STUB, "area", turn=TESTS_ONE_IN - 1)):
        assert "assert it" in messages_of(brief)[1].content


def test_a_name_that_the_code_binds_is_not_imported():
    answer = "```python\ndef f(string):\n    time = 1\n    return string.upper(), time.real\n```"
    assert with_imports(answer, "") == answer


def test_a_method_is_begun_below_its_class_and_lands_in_that_class():
    brief = opened(CLASSES, "B.size")
    assert (brief.begun, brief.opening) == ("function", "```python\nclass B:\n    def size(self):")
    changed = applied(CLASSES, brief, "\n        return 3")
    assert changed == CLASSES.replace("# Wrong.\n        return 2", "return 3")


def test_every_other_try_may_change_the_signature_of_a_function_that_exists():
    assert (
        opened(CLASSES, "B.size", turn=1).opening == opened(CLASSES, "size").opening == "```python"
    )


def test_a_reply_never_stops_at_text_that_the_function_holds():
    code = 'def f():\n    return """\n# A heading\n"""\n'
    assert "\n#" in opened(STUB, "area").stops and "\n#" not in opened(code, "f").stops


@pytest.mark.parametrize(
    "fields",
    [
        {"code": {"m.py": 'HELP = """\n```\nx\n```\n"""\n'}},
        {"writes": ["m.py", "n.py"]},
        {"writes": ["m.md"]},
        {"writes": []},
    ],
)
def test_a_reply_that_may_hold_more_than_one_fence_is_not_begun(fields):
    brief = opened(CLASSES, **fields)
    assert (brief.opening, brief.stops) == ("", [])


def test_a_class_of_one_method_keeps_its_base_and_a_decorated_method_its_stop():
    code = "from base import Base\n\n\nclass A(Base):\n    @cached\n    def size(self):\n        return 1\n"
    brief = opened(code, "size")
    assert applied(code, brief, "\n        return 2") == code.replace("1", "2")
    assert "\n    def " in brief.stops


def test_the_comments_of_a_function_that_is_yet_to_be_written_are_shown():
    assert opened("def f():\n    # Newest first.\n    pass\n", "f").opening.endswith(
        "# Newest first."
    )


@pytest.mark.parametrize(
    ("action", "names"),
    [("Fix it", "A.add sub"), ("Fix add", "A.add A.add"), ("Fix add and sub", "A.add sub")],
)
def test_a_small_model_stays_on_the_likeliest_function_if_the_task_names_only_that(action, names):
    spans = [Span("a.py", 1, 2, name) for name in ("A.add", "sub", "other")]
    assert [span_for(action, spans, turn).name for turn in (2, 3)] == names.split()
