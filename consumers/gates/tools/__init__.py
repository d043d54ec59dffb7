"""The tools that gates use. A new one is a function and one line here."""

from collections.abc import Awaitable, Callable

from ..bench import Bench, Verdict
from . import formatters, linters, parsing, tests

TOOLS: dict[str, Callable[[Bench], Awaitable[Verdict]]] = {
    "parse": parsing.parse,
    "ruff-format": formatters.ruff,
    "black": formatters.black,
    "ruff": linters.ruff,
    "flake8": linters.flake8,
    "pyright": linters.pyright,
    "mypy": linters.mypy,
    "pytest": tests.pytest,
}
