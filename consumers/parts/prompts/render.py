"""Render a step's prompt, and drop what the window has no room for."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

import jinja2

from ....events.calls import Message
from .tokens import MESSAGE_TOKENS, clip, count_tokens

OUTPUT_TOKENS = 1000

_LANGUAGES = {".py": "python", ".pyi": "python", ".md": "markdown", ".sh": "bash", ".yml": "yaml"}


@dataclass(frozen=True)
class Brief:
    """All that a model could be told. `references` come most useful first."""

    objective: str
    action: str
    notes: list[str]
    targets: dict[str, str | None]
    references: dict[str, str] = field(default_factory=dict)
    failing: str = ""
    # The only functions to ask for.
    focus: list[str] = field(default_factory=list)
    # The attempt to repair, and what was wrong with it.
    reply: str = ""
    problem: str = ""


@dataclass(frozen=True)
class Prompt:
    messages: list[Message]
    tokens: int
    dropped: list[str]


def fit(brief: Brief, room: int) -> Prompt:
    """The fullest prompt within `room` tokens. If even the barest is larger, that one."""
    share = min(OUTPUT_TOKENS, max(room // 6, 50))
    brief = replace(brief, failing=clip(brief.failing, share), problem=clip(brief.problem, share))
    kept = replace(brief, references={}, failing="", reply="")
    dropped: list[str] = []

    def keep(name: str, fuller: Brief) -> bool:
        nonlocal kept
        if fits := _size(_messages(fuller)) <= room:
            kept = fuller
        elif name not in dropped:
            dropped.append(name)
        return fits

    if brief.reply:
        keep("the earlier reply", replace(kept, reply=brief.reply))
    if brief.failing:
        keep("the failing output", replace(kept, failing=brief.failing))
    for name, text in brief.references.items():
        if not keep(name, replace(kept, references=kept.references | {name: text})):
            left = (room - _size(_messages(kept))) // 2
            if left > 100:
                keep(name, replace(kept, references=kept.references | {name: clip(text, left)}))
    messages = _messages(kept)
    return Prompt(messages, _size(messages), dropped)


def _messages(brief: Brief) -> list[Message]:
    system, request = _render("system", brief), _render("step", brief)
    messages = [Message("system", system), Message("user", request)]
    if brief.problem and brief.reply:
        return [
            *messages,
            Message("assistant", brief.reply),
            Message("user", _render("retry", brief)),
        ]
    if brief.problem:
        warning = f"An earlier answer did not work:\n{_fenced(brief.problem)}"
        return [messages[0], Message("user", f"{request}\n\n{warning}")]
    return messages


def _size(messages: list[Message]) -> int:
    return sum(count_tokens(message.content) + MESSAGE_TOKENS for message in messages)


def _fenced(text: str, path: str = "") -> str:
    """A code block that nothing in the text can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    suffix = PurePosixPath(path).suffix
    language = _LANGUAGES.get(suffix, suffix[1:] if suffix[1:].isalnum() else "")
    body = text.removesuffix("\n")
    return f"{fence}{language}\n{body}\n{fence}"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters["fenced"] = _fenced


def _render(template: str, brief: Brief) -> str:
    return _TEMPLATES.get_template(f"{template}.md.j2").render(vars(brief)).strip()
