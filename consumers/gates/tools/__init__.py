"""The tools that gates use. A new one is a function and one line here."""

from collections.abc import Awaitable, Callable

from ..bench import Bench, Verdict
from . import architecture, claims, commands, coverage, formatters, linters, parsing, tests

TOOLS: dict[str, Callable[[Bench], Awaitable[Verdict]]] = {
    "parse": parsing.parse,
    "architecture": architecture.conform,
    "ruff-format": formatters.ruff,
    "black": formatters.black,
    "ruff": linters.ruff,
    "flake8": linters.flake8,
    "shellcheck": linters.shellcheck,
    "import": linters.imports,
    "pyright": linters.pyright,
    "mypy": linters.mypy,
    "ruff-security": linters.ruff_security,
    "build": commands.build,
    "command": commands.command,
    "claim": claims.claim,
    "pytest": tests.pytest,
    "coverage": coverage.coverage,
    "junit": tests.junit,
}
