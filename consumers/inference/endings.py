"""Replies that have gone wrong before their end. Nothing here does I/O."""

import re

from ...events.calls import Message
from ..parts.prompts.tokens import count_tokens

MIN_REPEATS = 4
MIN_REPEATED_CHARACTERS = 160
MAX_PERIOD = 600
# No server's window is smaller, so a lower count is just a wrong one.
MIN_WINDOW = 500

_AT_LEAST_A_TOKEN = re.compile(r"[^\W_]+|\n(?=.)")


def is_stuck(text: str, prompt: str) -> bool:
    """Whether the text ends in one passage over and over, which is not a copy from the prompt."""
    if len(text) < MIN_REPEATED_CHARACTERS:
        return False
    probe = text[-20:]
    at = last = len(text) - len(probe)
    while (at := text.rfind(probe, max(0, last - MAX_PERIOD), at + len(probe) - 1)) >= 0:
        period = last - at
        run = text[-max(MIN_REPEATS * period, MIN_REPEATED_CHARACTERS) :]
        if len(run) < len(text) and run[period:] == run[:-period]:
            return run not in prompt
    return False


def was_cut(messages: list[Message], reported: int | None) -> bool:
    """Whether a server that counted `reported` tokens cannot have read the whole prompt.

    Tokenizers differ. But each word and each line takes a token, and windows are powers of two.
    """
    if not reported or reported < 100:
        return False
    text = "\n".join(message.content for message in messages)
    is_round = any(n & (n - 1) == 0 for n in (reported, reported + 1))
    if is_round and reported > MIN_WINDOW:
        return reported < 0.8 * count_tokens(text)
    least = 0.9 * _AT_LEAST_A_TOKEN.subn("", text)[1]
    return (is_round or reported >= MIN_WINDOW) and reported < least
