"""Fit a brief to a window.

The system message and the task always stay. What lies between them is added in the order of its
worth, as long as there is room, and the rest is listed as dropped.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ....events.calls import Message
from ....events.planning import Span
from ..context.spans import excerpt
from ..edits.texts import lines_in
from .render import Brief, messages_of
from .tokens import IMAGE_TOKENS, MESSAGE_TOKENS, clip, count_tokens

OUTPUT_TOKENS = 800
MIN_CLIPPED_TOKENS = 100
# This many of the best spans are worth more than tests and tracebacks.
FIRST_SPANS = 3


@dataclass(frozen=True)
class Prompt:
    messages: list[Message]
    tokens: int
    code_tokens: int
    dropped: list[str]


def fit(brief: Brief, spans: Sequence[Span], room: int) -> Prompt:
    """The fullest prompt within `room` tokens. If even the barest is larger, that one.

    With `spans`, best first, the brief's code may be cut down to them.
    """
    share = min(OUTPUT_TOKENS, max(room // 8, 50))
    shortened = ["part of the failing output"] * (count_tokens(brief.failing) > share)
    brief = replace(brief, failing=clip(brief.failing, share), problem=clip(brief.problem, share))
    bare = replace(brief, references={}, failing="", reply="")
    draft = _Draft(bare, brief.code, room, dropped=shortened)
    if spans:
        draft.start_with(spans[0])
    if brief.reply:
        draft.add("the earlier reply", reply=brief.reply)
    for span in spans[1:FIRST_SPANS]:
        draft.add_span(span)
    if brief.failing:
        draft.add("the failing output", failing=brief.failing)
    for name, text in brief.references.items():
        draft.add_reference(name, text, share=4 if spans else 2)
    for span in spans[FIRST_SPANS:]:
        draft.add_span(span)
    messages = messages_of(draft.brief)
    code_tokens = sum(map(count_tokens, draft.brief.code.values()))
    return Prompt(messages, size_of(messages), code_tokens, draft.dropped)


def reply_tokens(brief: Brief, prompt: Prompt, spare_tokens: int) -> int:
    """Enough to give back all the code that was shown, and some more."""
    spare_tokens *= 4 if brief.gives in ("plan", "architecture") else 1
    return prompt.code_tokens + spare_tokens // (2 if brief.focus else 1)


def size_of(messages: list[Message]) -> int:
    return sum(
        count_tokens(m.content) + MESSAGE_TOKENS + IMAGE_TOKENS * len(m.images) for m in messages
    )


@dataclass
class _Draft:
    brief: Brief
    files: dict[str, str]
    room: int
    dropped: list[str]
    spans: list[Span] = field(default_factory=list)

    def start_with(self, span: Span) -> None:
        self.spans = [span]
        self.brief = replace(self.brief, **self._code(self.spans))

    def add(self, name: str, **changes: object) -> bool:
        fuller = replace(self.brief, **changes)
        if fits := size_of(messages_of(fuller)) <= self.room:
            self.brief = fuller
        elif name not in self.dropped:
            self.dropped.append(name)
        return fits

    def add_span(self, span: Span) -> None:
        if self.add(f"{span.path}:{span.first}-{span.last}", **self._code([*self.spans, span])):
            self.spans.append(span)

    def add_reference(self, name: str, text: str, share: int) -> None:
        """Whole if it fits, and otherwise its start and end, in a share of what is left."""
        left = self.room - size_of(messages_of(self.brief))
        whole_fits = len(text) < 20 * left and count_tokens(text) <= (
            left // 2 if self.spans else left
        )
        if not whole_fits:
            self.dropped.append(name)
            text = clip(text, left // share)
        if whole_fits or left // share > MIN_CLIPPED_TOKENS:
            self.add(name, references=self.brief.references | {name: text})

    def _code(self, spans: list[Span]) -> dict[str, object]:
        """The best file comes last, next to the task."""
        paths = reversed(dict.fromkeys(span.path for span in spans))
        code = {
            p: excerpt(lines_in(self.files[p]), [s for s in spans if s.path == p]) for p in paths
        }
        return {"code": code, "partial": [path for path in code if code[path] != self.files[path]]}
