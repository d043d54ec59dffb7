"""Rank texts by the words that they share with a query."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

_WORD = re.compile(r"[A-Z]?[a-z]{2,}|[A-Z]{2,}(?![a-z])")
_IDENTIFIER = re.compile(r"[A-Za-z_]\w{2,}")
# BM25's usual constants: how soon repeats stop counting, and how much length counts against a text.
_SATURATION, _LENGTH_WEIGHT = 1.2, 0.75


class Query(NamedTuple):
    """What is asked for, and the tests and output that came with it."""

    task: str
    evidence: str = ""


def passage(path: str, name: str, code: str) -> str:
    return f"{path} {name} {code}"


def likeness(query: Query, passages: Sequence[str]) -> list[float]:
    return scores(words_in(f"{query.task} " * 3 + query.evidence), [*map(words_in, passages)])


def words_in(text: str) -> Counter[str]:
    """Whole identifiers, and the words that they are made of."""
    return Counter(word.lower() for word in [*_WORD.findall(text), *_IDENTIFIER.findall(text)])


def scores(query: Counter[str], texts: Sequence[Counter[str]]) -> list[float]:
    """BM25, scaled so that the best text has 1."""
    average = sum(text.total() for text in texts) / max(len(texts), 1) or 1
    holders = Counter(word for text in texts for word in text if word in query)
    weight = {
        word: math.log1p(query[word]) * math.log1p((len(texts) - n + 0.5) / (n + 0.5))
        for word, n in holders.items()
    }
    raw: list[float] = []
    for text in texts:
        damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * text.total() / average)
        raw.append(sum(weight[w] * n / (n + damping) for w, n in text.items() if w in weight))
    best = max(raw, default=0) or 1
    return [score / best for score in raw]
