"""Break one function of a package by changing one line."""

import ast
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ...consumers.parts.context.spans import spans_of, text_of
from ...consumers.parts.edits.texts import lines_in
from ...consumers.parts.projects.protection import is_test_code

_SLIPS = [
    (" == ", " != "),
    (" != ", " == "),
    (" < ", " <= "),
    (" > ", " >= "),
    (" + ", " - "),
    (" - ", " + "),
    (" and ", " or "),
    (" or ", " and "),
    ("if not ", "if "),
    (" is not None", " is None"),
    ("True", "False"),
    (".lower()", ".upper()"),
    ("[0]", "[-1]"),
]


@dataclass(frozen=True)
class Breakage:
    """`right` and `broken` are the whole function, and `line` is the one that differs."""

    path: str
    name: str
    line: int
    file: str
    right: str
    broken: str

    def reply(self, function: str, before: str = "") -> str:
        """As a model would give a function: with its file's name, and below its class."""
        owners = self.name.split(".")[:-1]
        classes = "".join(f"{'    ' * depth}class {owner}:\n" for depth, owner in enumerate(owners))
        return f"{self.path}\n````python\n{before}{classes}{function}````\n"


def breakages(root: Path, seed: int) -> Iterator[Breakage]:
    """One for each function that has a line to break, in a random order."""
    chance = random.Random(seed)
    packages = [p.parent for p in [*root.glob("*/__init__.py"), *root.glob("src/*/__init__.py")]]
    paths = sorted(
        str(file.relative_to(root)) for package in packages for file in package.rglob("*.py")
    )
    texts = {path: (root / path).read_text() for path in paths if not is_test_code(path)}
    functions = [span for path, text in texts.items() for span in spans_of(path, text) if span.name]
    for span in chance.sample(functions, len(functions)):
        lines = lines_in(texts[span.path])
        tree = ast.parse(texts[span.path])
        prose = {
            n
            for node in ast.walk(tree)
            if isinstance(node, ast.Constant) and node.lineno != node.end_lineno
            for n in range(node.lineno, (node.end_lineno or 0) + 1)
        }
        options = [
            (number, lines[number - 1].replace(old, new, 1))
            for number in range(span.first + 1, span.last + 1)
            for old, new in _SLIPS
            if number not in prose and old in re.sub(r"""#.*|".*"|'.*'""", "", lines[number - 1])
        ]
        if options:
            number, line = chance.choice(options)
            changed = [*lines[: number - 1], line, *lines[number:]]
            yield Breakage(
                span.path,
                span.name,
                number,
                "".join(changed),
                text_of(span, lines),
                text_of(span, changed),
            )
