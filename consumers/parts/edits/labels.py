"""Work out which file a code block is meant for."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from .blocks import Block
from .refusal import Refusal

_WORD = re.compile(r"[\w./\\~+@-]+")
_SUFFIX = re.compile(
    r".*[\w-]\.(pyi?|toml|cfg|ini|json|ya?ml|md|rst|txt|sh|pth|[ch](pp)?|cc|jsx?|tsx?|go|rs|java)"
)
_DECORATION = re.compile(r"^(\d+\.|[\s#*`>-]|file(name|path)?:|path:)*|[\s*`:]*$", re.IGNORECASE)
_COMMENT = re.compile(r"(#|//|--)\s*(file(name|path)?:)?\s*(?P<name>\S+)\s*|(?P<bare>\S+)\s*", re.I)


@dataclass(frozen=True)
class Label:
    """A file's name as the reply has it. In a sentence, it may be a passing mention."""

    name: str
    in_sentence: bool = False


def label_of(block: Block, writable: Collection[str]) -> tuple[Label | None, Block]:
    """The block's label, and the block without a first line that only names its file."""

    def is_path(word: str) -> bool:
        return bool(_SUFFIX.fullmatch(word) or _matches(word, writable))

    first, _, rest = block.code.partition("\n")
    comment = _COMMENT.fullmatch(first)
    heading = _DECORATION.sub("", block.lead[:500])
    if in_info := [word for word in _WORD.findall(block.info) if is_path(word)]:
        return Label(in_info[0]), block
    if heading in writable or (_WORD.fullmatch(heading) and is_path(heading)):
        return Label(heading), block
    if comment and _WORD.fullmatch(name := comment["name"] or comment["bare"]) and is_path(name):
        return Label(name), replace(block, code=rest)

    mentioned = [w for word in _WORD.findall(block.lead) if is_path(w := word.rstrip("."))]
    mine = [word for word in mentioned if _matches(word, writable)]
    if len({path for word in mine for path in _matches(word, writable)}) > 1:
        raise Refusal(f"It is unclear which file follows {block.lead[:200]!r}. Give its full path.")
    return (Label((mine or mentioned)[-1], in_sentence=True) if mentioned else None), block


def resolve(name: str, writable: Collection[str], existing: Collection[str]) -> str:
    """The path that a name stands for, which need not be one that may be written."""
    name = name.replace("\\", "/").removeprefix("./")
    if name.startswith(("/", "~")) or ".." in name.split("/"):
        raise Refusal(f"{name} is outside the repository. Use the paths that you were given.")
    if name in writable or name in existing:
        return name
    matches = _matches(name, writable) or _matches(name, existing)
    if len(matches) > 1:
        raise Refusal(f"{name} could be {' or '.join(matches[:5])}. Give the full path.")
    return matches[0] if matches else name


def _matches(name: str, paths: Collection[str]) -> list[str]:
    """The paths that a name gives in full, in part, behind a prefix such as `b/`, or doubled."""
    if longer := [path for path in paths if name == path or name.endswith(f"/{path}")]:
        return [max(longer, key=len)]
    return sorted(path for path in paths if path.endswith(f"/{name}") or name == 2 * path)


def names_in_reply(answer: str) -> list[str]:
    """Every word that could be a file's name."""
    words = dict.fromkeys(word.rstrip(".") for word in _WORD.findall(answer))
    return [word for word in words if len(word) < 300 and ("/" in word or _SUFFIX.fullmatch(word))]
