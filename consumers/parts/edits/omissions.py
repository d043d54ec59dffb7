"""Tell code that a model left out from code that it was asked to take out."""

import re

from .texts import lines_in

_PLACEHOLDER = re.compile(
    r"(^|\s)(#|//|/\*|<!--|--)\s*[(\[]?\s*(\.\.\.|…|unchanged\W*$|.{0,40}("
    r"keep (the |all )?(existing|other|rest)|existing (code|functions|methods|imports|content)"
    r"|rest of (the |your )?(code|file|class|function|module|method)|omitted for brevity"
    r"|\b(code|rest|functions|methods|else) (\w+ )?(the same|unchanged|as before|omitted)))",
    re.IGNORECASE,
)
_VERB = r"\b(?i:remov|delet|drop|renam|mov|inlin|merg|replac|split)\w*"
_QUALIFIER = (
    r"(?i:the|both|unused|old|dead|deprecated|function|method|class|helper|constant|section)s?"
)
# What stands at the left margin and has a name: a function in most languages, or a heading.
_SECTION = re.compile(
    r"^(?:\w[^\n=(]{0,200}?\b)?(\w+) ?\([^\n;]*(?:\{.*|\))$|^#+ (.+)$", re.MULTILINE
)


def placeholders(old: str, new: str) -> list[int]:
    """The numbers of the lines in `new` that stand for code left out."""
    known = {line.strip() for line in lines_in(old)}
    numbered = enumerate(lines_in(new), 1)
    return [
        n for n, line in numbered if _PLACEHOLDER.search(line[:300]) and line.strip() not in known
    ]


def asks_to_remove(instruction: str, name: str) -> bool:
    """Whether the name is the object of a verb of removal, alone or in a list."""
    others = r"(?:\w+(?:, and |, | and ))*"
    bare = re.sub(r"[`'\"@]|\(\)", "", instruction)
    return bool(
        re.search(rf"{_VERB} (?:{_QUALIFIER} )*{others}(?:\w+\.)*{re.escape(name)}(?![\w'])", bare)
    )


def is_fragment(old: str, new: str, instruction: str) -> bool:
    """For a file that cannot be parsed: whether `new` is only a part of what it should be."""
    if not old.strip():
        return False
    if placeholders(old, new):
        return True
    if re.search(r"\b(rewrit|shorten)", instruction, re.IGNORECASE):
        return False
    lost = _sections(old) - _sections(new)
    if any(not asks_to_remove(instruction, name) for name in lost):
        # A heading or a function may get another name, but their number must not fall.
        return len(_sections(new)) < len(_sections(old))
    before, after = ([line for line in text.split("\n") if line.strip()] for text in (old, new))
    may_shrink = lost or re.search(r"\b(remov|delet)", instruction, re.IGNORECASE)
    share = len(after) / len(before)
    return share < (0.25 if may_shrink else 0.75) and (len(before) - len(after) >= 3 or not after)


def _sections(text: str) -> set[str]:
    return {function or heading.strip() for function, heading in _SECTION.findall(text)}
