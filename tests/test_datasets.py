"""Datasets and rebuilds, on projects that the tests write."""

import ast
import re
import string
import tarfile
import uuid
from collections import Counter

import pytest
from samples import FIX_ADD, RIGHT, block, json_lines, write
from scripted import Say

from rung.consumers.coach.examples import without
from rung.consumers.parts.units.degrading import bare, renamed, without_quotes
from rung.consumers.parts.units.interfaces import agreement, interface_of, with_requirements
from rung.consumers.parts.units.sets import Described, Part
from rung.events.base import Blob
from rung.producers.datasets.licences import licences_of
from rung.producers.datasets.splitting import is_held_out, split

FILLER = "".join(f"\n\ndef _filler_{n}(a):\n    return a + {n} * len(str(a))\n" for n in range(60))
TOOLS = f'''import math
import random

_SECRET_SCALE = 2


def area(radius, digits: int = 1):
    """Give a circle's area, rounded."""
    return round(math.pi * radius**_SECRET_SCALE, digits)


def sign(number):
    if number > 0:
        return 1
    if number < 0:
        return -1
    return 0


def letters():
    return "".join({{"a", "b", "c", "d", "e", "f", "g", "h"}})


def untested():
    return 7
{FILLER}'''
PROJECT = {
    "tools.py": TOOLS,
    "stack.py": "class Stack:\n    def __init__(self):\n        self._items = []\n\n    def push(self, item):\n        self._items.append(item)\n        return len(self._items)\n",
    "pair/__init__.py": "from .left import first\nfrom .right import last\n",
    "pair/left.py": "def first(items):\n    return items[0]\n",
    "pair/right.py": "def last(items):\n    return list(items).pop()\n",
    "test_all.py": """import pair, stack, tools

def test_area_of_one():
    assert tools.area(1) == 3.1

def test_area_of_two():
    assert tools.area(2, 0) == 13

def test_sign():
    assert tools.sign(2) == 1

def test_letters():
    assert tools.letters() == "abcdefgh"

def test_stack():
    assert stack.Stack().push(1) == 1

def test_pair():
    assert (pair.first([1, 2]), pair.last([1, 2])) == (1, 2)
""",
}
AREA = "import math\n\n\ndef area(radius, digits: int = 1):\n    return round(math.pi * radius**2, digits)\n"


@pytest.fixture
def tools(rung):
    return write(rung.cwd.parent / "tools", PROJECT | {"mark": uuid.uuid4().hex})


async def parts_of(log, built):
    return [await Part.read(log.blobs, Blob(**built[it])) for it in ("training", "held_out")]


def test_degrading_takes_comments_docstrings_and_names():
    code = ast.unparse(
        bare(ast.parse('def half(size):\n    """Halve."""\n    return abs(size) / 2  # Why.'))
    )
    assert code == "def half(size):\n    return abs(size) / 2"
    assert renamed(code, with_functions=True) == "def f0(v1):\n    return abs(v1) / 2"


def test_an_interface_has_the_public_api_and_takes_any_text_as_text():
    interface = {
        "a.py": interface_of(ast.parse("X = 1\n_Y = 2\ndef f(a, b=_Y): return a\ndef _g(): pass"))
    }
    assert interface["a.py"] == "X = 1\n\ndef f(a, b=...):\n    raise NotImplementedError\n"
    hostile = '""" + exit() + """ \\ \0'
    stub = with_requirements(interface, {("a.py", "f"): hostile})
    assert ast.get_docstring(ast.parse(stub["a.py"]).body[1]) == hostile
    rebuilds = ["def f(a, b=1): return 1", "def f(a, b): return 1\ndef g(): pass", "def f(x): pass"]
    assert [agreement(interface, {"a.py": it}) for it in [*rebuilds, stub["a.py"]]] == [
        1,
        0.5,
        0,
        0,
    ]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"PKG-INFO": "Name: a\nLicense-Expression: MIT OR GPL-3.0-only\n"}, {"mit", "gpl"}),
        ({"pyproject.toml": 'license = {text = "BSD-3-Clause"}'}, {"bsd"}),
        (
            {
                "pyproject.toml": 'license = {file = "COPYING"}',
                "COPYING": "GNU GENERAL\nPUBLIC LICENSE",
            },
            {"gpl"},
        ),
        ({"LICENSE.txt": "All rights reserved."}, {"unknown"}),
        ({}, set()),
    ],
)
def test_a_licence_is_read_from_the_metadata_or_its_file(files, expected):
    assert licences_of(files) == expected


def test_a_renamed_or_lightly_edited_copy_of_held_out_code_is_not_trained_on():
    held, trained = (
        next(p for p in string.ascii_lowercase if is_held_out(p, []) == it) for it in (True, False)
    )
    code = "def top(rows, key):\n    best = None\n    for row in rows:\n        if best is None or key(row) > key(best):\n            best = row\n    if best is None:\n        raise ValueError('there is no row to choose from')\n    return best"
    copies = [renamed(code, with_functions=True), code.replace("return best", "return best, 1")]
    others = [
        Described(trained, "a.py", "f", it, "Says it") for it in [*copies, "def f():\n    yield"]
    ]
    left_out = Counter()
    training, held_out = split([], [*others, Described(held, "b.py", "top", code)], [], 2, left_out)
    assert (training.functions, left_out["near-duplicates"]) == (others[2:], 2)
    assert ([it.name for it in held_out.functions], len(training.variants)) == (["top"], 2)
    assert not is_held_out(held, worked_on=[held])


async def test_a_dataset_has_the_largest_units_that_fit_and_that_stable_tests_cover(
    rung, tools, log
):
    write(tools, {"LICENSE": "MIT License"})
    for name, licence in (("theirs", "GPL-3.0"), ("quiet", "")):
        files = {
            "PKG-INFO": f"License: {licence}",
            "theirs.py": f"def {name}():\n    return [{name}]\n",
        }
        with tarfile.open(rung.cwd / f"{name}-1.0.tar.gz", "w:gz") as archive:
            archive.add(write(rung.cwd.parent / name, files), f"{name}-1.0")
    sources = [tools, "theirs-1.0.tar.gz", "quiet-1.0.tar.gz"]
    done = rung("dataset", *sources, "--max-tokens=200", "--json")
    units = [unit for part in await parts_of(log, done.json) for unit in part.units]
    assert {it.name: (it.kind, len(it.tests)) for it in units} == {
        "tools.py::area": ("function", 2),
        "stack.py": ("module", 1),
        "pair": ("package", 1),
    }
    assert done.json["left_out"] == {
        "projects with another licence": 2,
        "functions that no stable test runs": 2,
        "functions whose tests cover 80% or less": 1,
    }
    assert "theirs: its licence is gpl" in done.err and "quiet: its licence is unknown" in done.err
    again = rung.json("dataset", *sources[::-1], "--max-tokens=200")
    wider = rung.json("dataset", *sources, "--max-tokens=200", "--allow-licence=GPL-3.0")
    assert done.json["dataset_id"] == again["dataset_id"] != wider["dataset_id"]


async def test_exercises_are_split_by_project_and_a_bad_line_is_named(rung, log):
    lines = [
        {
            "code": f"def f(a):\n    return a {op} 3",
            "test_list": [f"assert f(9) == {eval(f'9 {op} 3')}"],
        }
        | {"prompt": "Do it", "project": f"p{n // 2}", "task_id": n}
        for n, op in enumerate(["+", "-", "*", "//", "%", "**", "<<", ">>"])
    ]
    write(
        rung.cwd,
        {"good.jsonl": json_lines(*lines), "bad.jsonl": json_lines(lines[0], {"code": "x"})},
    )
    training, held_out = await parts_of(log, rung.json("dataset", "good.jsonl"))
    projects = [Counter(unit.project for unit in part.units) for part in (training, held_out)]
    assert all(projects) and sorted([*projects[0].values(), *projects[1].values()]) == [2] * 4
    assert training.barred_projects == sorted(projects[1])
    refused = rung("dataset", "bad.jsonl")
    assert refused.status == 2 and "line 2: tests: this field is required" in refused.err


async def test_a_verified_patch_becomes_a_unit_that_is_trained_on(own_rung, models):
    models.script(small=RIGHT)
    own_rung(*FIX_ADD)
    built = own_rung.json("dataset", "--history")
    assert (built["counts"]["training_units"], built["counts"]["held_out_units"]) == (1, 0)


def test_rebuilds_see_only_the_requirements_are_scored_by_test_and_are_cached(rung, tools, models):
    rung.use(models.url, good=1, half=1, down=1)
    half = AREA.replace("digits)", "1)").replace("def area", "def extra():\n    pass\n\n\ndef area")
    models.script(good=block(AREA), half=block(half), down=Say("no", status=400))
    write(rung.cwd, {"said.md": "Give the area of a circle."})
    command = ("reconstruct", f"{tools}/tools.py::area", "--requirements=said.md")
    (row,) = rung.json(*command)
    rates = {role: (it["pass_rate"], it["agreement"]) for role, it in row["rebuilds"].items()}
    assert rates == {"good": (1, 1), "half": (0.5, 0.5)}, "a model that cannot run is left out"
    assert (row["pass_rate"], Counter(models.asked())) == (0.75, {"good": 1, "half": 1, "down": 2})
    for request in models.requests:
        assert (
            "area of a circle" in request.prompt
            and "def area(radius, digits: int=1)" in request.prompt
        )
        assert not re.search(r"SECRET|3\.1|math\.pi|rounded|def sign", request.prompt)
    assert rung.json("replay", row["rebuilds"]["good"]["task_id"])["identical"]

    models.script(down=block(AREA))
    (again,) = rung.json(*command)
    assert (len(again["rebuilds"]), models.asked()[4:]) == (3, ["down"])
    ids = "', '".join(it["task_id"] for it in again["rebuilds"].values())
    assert rung.sql(f"SELECT * FROM tries WHERE task_id IN ('{ids}')") == [], "no ladder learns"


def test_a_module_and_a_package_are_rebuilt_whole(rung, tools, models):
    def original(request):
        paths = re.findall(r"The code to change, in (\S+):", request.prompt)
        return "\n".join(block(PROJECT[path], path) for path in paths)

    rung.use(models.url, small=1)
    models.script(small=original)
    write(rung.cwd, {"said.md": "Keep items."})
    rows = rung.json("reconstruct", tools / "stack.py", tools / "pair", "--requirements=said.md")
    assert [(it["kind"], it["pass_rate"]) for it in rows] == [("module", 1), ("package", 1)]
    assert not any(re.search(r"_items|\.pop", request.prompt) for request in models.requests)


def test_requirements_lose_what_they_quote_of_the_code():
    code = "def total(items):\n    return sum(it.price for it in items)"
    said = "`total(items)` adds up prices: return sum( it.price for it in items ). That is all."
    assert without_quotes(said, code) == "`total(items)` adds up prices . That is all."


def test_an_evaluation_leaves_out_what_an_earlier_dataset_trained_on():
    loop, plain = "def f(a):\n    for b in a:\n        print(b)", "def g():\n    return 1"
    seen = Part([], [Described("old", "a.py", "f", loop)])
    held = [Described(*it) for it in (("new", "", "", renamed(loop)), ("old", "", "", plain))]
    held.append(Described("new", "b.py", "g", plain))
    assert without(Part([], held), seen).functions == held[2:]
