"""Tell code that a model left out from code that it was asked to take out."""

import re

from .texts import lines_in

_PLACEHOLDER = re.compile(
    r"(^|\s)(#|//|/\*|<!--|--)\s*[(\[]?\s*(\.\.\.|…|.{0,40}("
    r"keep (the |all )?(existing|other|rest)|existing (code|functions|methods|imports|content)"
    r"|rest of (the |your )?(code|file|class|function|module|method)"
    r"|(remains?|stays?|is|are|code|functions|methods) (the same|unchanged|as before|omitted)"
    r"|omitted for brevity)|unchanged\W*$)",
    re.IGNORECASE,
)
_REMOVAL = re.compile(
    r"\b(remov|delet|drop|renam|mov[ei]|inlin|merg|replac|rewrit|shorten|split)", re.IGNORECASE
)


def placeholders(old: str, new: str) -> list[int]:
    """The numbers of the lines in `new` that stand for code left out."""
    known = {line.strip() for line in lines_in(old)}
    numbered = enumerate(lines_in(new), 1)
    return [
        n for n, line in numbered if _PLACEHOLDER.search(line[:300]) and line.strip() not in known
    ]


def asks_to_remove(instruction: str, name: str = "") -> bool:
    """Whether one sentence holds both a verb of removal and, after it, the name."""
    named = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)" if name else "")
    sentences = re.split(r"[.;]\s|\n", instruction)
    return any((verb := _REMOVAL.search(s)) and named.search(s, verb.end()) for s in sentences)
