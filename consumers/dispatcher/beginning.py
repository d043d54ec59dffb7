"""Spare a local model every token that it need not read or write."""

from dataclasses import replace

from ...events.planning import Span
from ..parts.prompts.openings import CLOSING, FENCE, head_of
from ..parts.prompts.render import Brief

# A small model does better by a docstring alone, so only one try in so many also sees the tests.
TESTS_ONE_IN = 8


def begun(brief: Brief, spans: list[Span], turn: int) -> tuple[Brief, list[Span]]:
    """With its reply's opening, if that is one block of Python. `turn` counts earlier tries."""
    paths = {span.path for span in spans} if brief.focus and spans else brief.writes
    if brief.gives != "files" or len(paths) != 1 or brief.images:
        return brief, spans
    (path,) = paths
    code = brief.code.get(path, "")
    if not path.endswith(".py") or "```" in code or brief.edit_format == "replace":
        return brief, spans
    brief = replace(brief, begun="block", opening=FENCE, stops=[CLOSING])
    is_one_function = len(brief.focus) == 1 and brief.edit_format != "whole"
    head = head_of(code, brief.focus[0]) if is_one_function else None
    # A function that exists may need another signature, or an import above it.
    if not head or (turn % 2 and not head.is_stub):
        return brief, spans
    opening = f"{FENCE}\n{head.text}"
    brief = replace(brief, begun="function", opening=opening, stops=[CLOSING, *head.stops])
    if spans or not head.is_stub:
        return brief, spans
    rest = {f"the rest of {path}": head.rest} if head.rest else {}
    others = {} if head.is_documented and (turn + 1) % TESTS_ONE_IN else brief.references
    return replace(brief, code={}, references=rest | others, is_lean=True), []
