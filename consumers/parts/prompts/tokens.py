"""Count tokens without a model's tokenizer, which a `url` does not offer."""

import re

MESSAGE_TOKENS = 8
IMAGE_TOKENS = 1000

# Tokenizers join common words and runs of spaces, and split digits and rare characters.
_PIECE = re.compile(
    rb" ?[A-Z]?[a-z]{1,6}| ?[A-Z]{1,2}|\n {0,16}| {1,8}(?= )| ?[!-/:-~]|.", re.DOTALL
)


def count_tokens(text: str) -> int:
    """An estimate that errs on the high side."""
    return _PIECE.subn(b"", text.encode(errors="replace"))[1]


def clip(text: str, tokens: int) -> str:
    """Drop from the middle: the start and the end of an output say the most."""
    size = len(text)
    kept = text
    while size > 0 and (len(kept) > 20 * tokens or count_tokens(kept) > tokens):
        size = min(size * 3 // 4, 6 * tokens)
        head, tail = text[: size // 2], text[len(text) - size // 2 :]
        kept = f"{head}\n[... {len(text) - len(head) - len(tail)} characters left out ...]\n{tail}"
    return kept
