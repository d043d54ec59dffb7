import pytest
from samples import block, write

from rung.consumers.parts.context.spans import LEFT_OUT, excerpt, spans_of
from rung.consumers.parts.edits.texts import lines_in
from rung.consumers.parts.projects.imports import imports_of
from rung.consumers.parts.prompts.fitting import fit
from rung.consumers.parts.prompts.render import Brief

FILLER = "".join(f"def filler_{i}(value):\n    return [value] * {i}\n\n\n" for i in range(400))
INNER = "class Scale:\n    def other(self):\n        return 0\n\n    def zeta(self, x):\n        return x * 3\n"
SHOP = {
    "shop/__init__.py": "from .front import total\n",
    "shop/front.py": "from .deep import Scale\n\n\ndef total(x):\n    return x and Scale().zeta(x)\n",
    "shop/deep.py": FILLER + INNER + "\n\n" + FILLER.replace("filler", "padding"),
    "tests/test_shop.py": "from shop import total\n\n\ndef test_none():\n    assert total(0) == 0\n\n\ndef test_total():\n    assert total(2) == 4\n",
}
FIX = block("def zeta(self, x):\n    return x * 2\n")


@pytest.fixture
def shop(rung, tmp_path):
    rung.cwd = write(tmp_path / "shop", SHOP)


@pytest.mark.parametrize("naming", [[], ["--file", "shop/deep.py"]])
def test_a_function_that_no_traceback_names_is_found_shown_and_mended_in_one_line(
    rung, models, shop, naming
):
    rung.use(models.url, model={"context_length": 1024}, small=1)
    models.script(small=FIX)
    result = rung.json("run", "Make the tests pass", "--test", "tests", *naming)
    changes = [line for line in result["patch"].splitlines()[2:] if line[0] in "+-"]
    assert (result["outcome"], changes) == (
        "verified",
        ["-        return x * 3", "+        return x * 2"],
    )

    (found,), (call,) = (
        rung.data(result["task_id"], kind) for kind in ("context.found", "step.dispatched")
    )
    assert {span["name"] for span in found["code"][:2]} >= {"Scale.zeta"}
    assert all(
        text in models.requests[0].prompt for text in ("class Scale:", "x * 3", "total(2) == 4")
    )
    assert call["dropped"] and call["prompt_tokens"] + call["max_tokens"] <= 1024
    assert rung.json("replay", result["task_id"])["identical"]


def test_without_any_test_the_objectives_words_find_the_code(judge, shop):
    outcome, _ = judge(
        block("def padding_7(value):\n    return []\n"),
        "run",
        "Empty padding_7",
        "--gate",
        "schema",
    )
    assert (outcome, "+++ b/shop/deep.py" in judge.result["patch"]) == ("untested", True)


def test_a_model_may_create_the_module_that_the_tests_import(judge, project):
    write(
        project,
        {"test_new.py": "from fresh import one\n\n\ndef test_one():\n    assert one() == 1\n"},
    )
    reply = block("def one():\n    return 1\n", "fresh.py")
    assert judge(reply, "run", "Write the module fresh", "--test", "test_new.py")[0] == "verified"


def test_an_excerpt_shows_a_method_below_its_class():
    spans = [span for span in spans_of("a.py", INNER) if span.name == "Scale.zeta"]
    assert (
        excerpt(lines_in(INNER), spans)
        == f"class Scale:\n    {LEFT_OUT}\n    def zeta(self, x):\n        return x * 3\n"
    )


def test_a_prompt_keeps_the_system_message_and_the_task_and_lists_what_it_dropped():
    references = {"small.py": "A = 1\n", "huge.py": f"FIRST = 1\n{FILLER}LAST = 1\n"}
    brief = Brief(
        "The task",
        "The task",
        "files",
        writes=["a.py"],
        code={"a.py": INNER},
        references=references,
    )
    prompt = fit(brief, [], room=700)
    system, request = (message.content for message in prompt.messages)
    assert (prompt.tokens <= 700, prompt.dropped, "programmer" in system) == (
        True,
        ["huge.py"],
        True,
    )
    assert all(text in request for text in ("The task", INNER, "A = 1", "FIRST", "LAST"))
    assert "filler_200" not in request


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"code": {"a.py": "x"}}, "each function that you change"),
        ({"code": {"a.py": "x"}, "edit_format": "whole"}, "complete new file"),
        ({"code": {"a.py": "x"}, "edit_format": "replace"}, "<<<<<<< SEARCH"),
        ({"code": {"a.c": "x"}}, "complete new file"),
        ({"code": {"a.c": "x"}, "partial": ["a.c"], "edit_format": "whole"}, "<<<<<<< SEARCH"),
    ],
)
def test_the_edit_format_fits_the_role_and_the_code(fields, words):
    assert words in fit(Brief("t", "t", "files", **fields), [], 1000).messages[1].content


def test_imports_resolve_to_the_projects_files():
    files = {"src/p/__init__.py", "src/p/a.py", "src/p/q/__init__.py", "src/p/q/b.py", "top.py"}
    text = "import os, top\nfrom .. import a\nfrom p.q import name\ndef f():\n    from . import b\n"
    assert imports_of("src/p/q/c.py", text, files) == [
        (1, "top.py"),
        (2, "src/p/a.py"),
        (3, "src/p/q/__init__.py"),
        (5, "src/p/q/b.py"),
    ]
