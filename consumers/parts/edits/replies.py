"""Turn a reply into the new contents of the files that a step may write."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from .blocks import Block, answer_in, blocks_in
from .chatter import without_chatter
from .labels import Label, label_of, resolve
from .omissions import asks_to_remove, placeholders
from .refusal import Refusal
from .replacements import has_replacements, replace_in
from .splicing import splice
from .statements import parse
from .texts import like, plain

_NEVER_A_FILE = ("console", "output", "pycon", "diff", "patch")
_DEFINED = re.compile(r"^\s*(?:async def|def|class) (\w+)", re.MULTILINE)


@dataclass(frozen=True)
class Scope:
    """`writable` has None for a file yet to be made. `shown` holds files that were only to read."""

    writable: dict[str, bytes | None]
    shown: dict[str, bytes]
    existing: Collection[str]
    instruction: str


def read_reply(reply: str, scope: Scope) -> dict[str, bytes]:
    """The files that the reply changes. Raises `Refusal` unless all of it can be applied."""
    answer = answer_in(reply)
    if has_replacements(answer) and "```" not in answer:
        lead, marker, rest = answer.partition("<<<<<")
        answer = f"{lead}```\n{marker}{rest}\n```"
    texts: dict[str, str] = {}
    for path, blocks in _blocks_by_file(blocks_in(answer), scope).items():
        texts[path] = _edit(path, plain(scope.writable[path] or b""), blocks, scope.instruction)
    if not texts:
        files = ", ".join(scope.writable)
        raise Refusal(f"The reply has no code for {files}. Give it in a fenced code block.")
    contents = {path: like(scope.writable[path] or b"", text) for path, text in texts.items()}
    return {path: new for path, new in contents.items() if new != scope.writable[path]}


def _blocks_by_file(blocks: list[Block], scope: Scope) -> dict[str, list[Block]]:
    named: dict[str, list[Block]] = {}
    bare: list[Block] = []
    for whole in blocks:
        label, block = label_of(whole, scope.writable)
        if block.language in _NEVER_A_FILE and not has_replacements(block.code):
            continue
        path = label and resolve(label.name, scope.writable, scope.existing)
        if path in scope.writable:
            # A file may well begin with its own name.
            first = whole.code.partition("\n")[0]
            is_own = plain(scope.writable[path] or b"").startswith(f"{first}\n")
            if _could_be(block, path) or not (label and label.in_sentence):
                named.setdefault(path, []).append(whole if is_own else block)
        elif label and path and not _is_passing_mention(label, path, block, scope):
            if _squeezed(block.code) not in _squeezed(plain(scope.shown.get(path, b""))):
                allowed = ", ".join(scope.writable)
                raise Refusal(f"You may not change or create {path}. Change only {allowed}.")
        elif not _is_echo(block, scope):
            bare.append(block)
    for block in bare:
        if path := _only_fit(block, scope, named):
            named.setdefault(path, []).append(block)
    return {path: sorted(found, key=lambda b: _order(b, blocks)) for path, found in named.items()}


def _order(block: Block, blocks: list[Block]) -> int:
    return max(i for i, whole in enumerate(blocks) if whole.code.endswith(block.code))


def _is_echo(block: Block, scope: Scope) -> bool:
    return any(_squeezed(block.code) == _squeezed(plain(shown)) for shown in scope.shown.values())


def _is_passing_mention(label: Label, path: str, block: Block, scope: Scope) -> bool:
    """As in "This makes test_calc.py pass:", followed by the code for calc.py."""
    defined = set(_DEFINED.findall(plain(scope.shown.get(path, b""))))
    return label.in_sentence and path in scope.existing and not defined & _names(block.code)


def _only_fit(block: Block, scope: Scope, named: dict[str, list[Block]]) -> str | None:
    """The file that a block without a label is for."""
    fitting = [path for path in scope.writable if _could_be(block, path)]
    sharing = [p for p in fitting if _names(block.code) & _names(plain(scope.writable[p] or b""))]
    if has_replacements(block.code) and len(named) == 1:
        return next(iter(named))
    # Beside a block that names its file, a bare one is an example unless it redefines something.
    candidates = sharing or [path for path in fitting if not named or has_replacements(block.code)]
    if len(candidates) > 1:
        raise Refusal("A code block does not say which file it is. Put the path on the line above.")
    return candidates[0] if candidates else None


def _could_be(block: Block, path: str) -> bool:
    if has_replacements(block.code) or not block.language:
        return True
    is_python = block.language in ("python", "py", "python3")
    is_shell = block.language in ("bash", "sh", "shell")
    return is_python == path.endswith((".py", ".pyi")) and (path.endswith("sh") or not is_shell)


def _edit(path: str, text: str, blocks: list[Block], instruction: str) -> str:
    if replacements := [block for block in blocks if has_replacements(block.code)]:
        return replace_in(path, text, "".join(block.code for block in replacements))
    if not path.endswith((".py", ".pyi")):
        return _whole_file(path, text, blocks[-1].code, instruction)

    # Drafts come before the answer, and examples and the old code come after it.
    changing = [b for b in blocks if _squeezed(b.code) not in _squeezed(text)] or blocks
    known = _names(text)
    chosen = (
        [block for block in changing if _names(block.code) & known]
        or [b for b in changing if any(not name.startswith("test") for name in _names(b.code))][-1:]
        or changing[-1:]
    )
    for index, block in enumerate(chosen):
        superseded = any(_names(block.code) <= _names(later.code) for later in chosen[index + 1 :])
        if not superseded:
            text = _python_file(path, text, block.code, instruction)
    return text


def _python_file(path: str, text: str, code: str, instruction: str) -> str:
    try:
        old = parse(text)
    except SyntaxError:  # Broken, or newer than this Python: the schema gate will judge.
        return _whole_file(path, text, code, instruction)
    try:
        new = without_chatter(path, old, parse(code))
        result = splice(old, new, instruction) if old.body else "".join(new.lines)
        parse(result)
    except SyntaxError as error:
        line = (error.text or "").strip()
        raise Refusal(f"The code for {path} is not valid Python: {error.msg}: {line}") from None
    return result


def _whole_file(path: str, text: str, code: str, instruction: str) -> str:
    shrunk = text.count("\n") >= 10 and 2 * code.count("\n") < text.count("\n")
    lost = path.endswith(".py") and any(
        not asks_to_remove(instruction, name) for name in _names(text) - _names(code)
    )
    emptied = text.strip() and not code.strip()
    if (
        (text and placeholders(text, code))
        or lost
        or ((shrunk or emptied) and not asks_to_remove(instruction))
    ):
        raise Refusal(f"Parts of {path} are left out. Give the whole file.")
    return code


def _names(code: str) -> set[str]:
    return set(_DEFINED.findall(code))


def _squeezed(code: str) -> str:
    return "\n".join(line.rstrip() for line in code.split("\n") if line.strip()) + "\n"
