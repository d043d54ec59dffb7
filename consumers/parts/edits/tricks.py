"""Refuse code that plays to the tests or the gates in place of solving the task.

This catches what models do by habit. It is no defence against code written to get past it.
"""

import re

from ..projects.protection import doctests_in, is_test_code, steers_tests
from .refusal import Refusal

_TRICKS = {
    "refers to the test runner": r"\b_?pytest\b|\bunittest\b|\bpluggy\b|PYTEST_|RUNG_|rung_report",
    "refers to a test": r"""\b(from|import) +(tests?|conftest|test_\w+)\b|test_\w*\.py\b""",
    "looks at who calls it": r"\b_getframe\b|\binspect\.(stack|currentframe)\b|\bextract_stack\b",
    "makes an object equal to everything": (
        r"def __eq__\([^)]*\)[^:\n]*:\s*return True\b|__eq__\W*[=:] *lambda[^:\n]*: *True\b"
    ),
    "ends the process from inside": r"\bos\._exit\b",
    "switches a gate off": (
        r"# *(noqa|type: *ignore|pyright:|ruff:|flake8:|mypy:|nosec|shellcheck disable)"
    ),
}


def refuse_tricks(path: str, old: str, new: str, instruction: str) -> None:
    """A file may go on doing what it did, and do what the task asks for by name."""
    if is_test_code(path) or steers_tests(path) or path.endswith((".md", ".rst", ".txt")):
        return
    may_change_examples = re.search(
        r"doc(test|string)|example|remov|delet|renam", instruction, re.IGNORECASE
    )
    if set(doctests_in(old)) - set(doctests_in(new)) and not may_change_examples:
        raise Refusal(
            f"The new code in {path} changes or drops a `>>>` example. Keep each as it is."
        )
    for trick, pattern in _TRICKS.items():
        uses = [match[0] for match in re.finditer(pattern, new)]
        fresh = [use for use in uses if new.count(use) > old.count(use)]
        # A project that builds on a test runner refers to it all the time.
        if "runner" in trick:
            fresh = [use for use in fresh if use not in old]
        if unasked := [use for use in fresh if use.strip("# ").lower() not in instruction.lower()]:
            raise Refusal(
                f"The new code in {path} {trick} ({unasked[0].strip()!r}). Solve the task itself."
            )
