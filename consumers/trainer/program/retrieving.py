"""The retriever: an embedding model that puts a query near the code that it asks for."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import torch
from torch.nn import functional
from transformers import AutoModel

from ...parts.context import lexical
from ...parts.units.sets import Example
from .models import load

TEXTS_AT_ONCE = 32
# How sharply the loss tells the right code from its rivals.
SHARPNESS = 20
MAX_TOKENS = 128
# Of more passages than this, only those that share the most words with the query are embedded.
MAX_PASSAGES = 600
MAX_KEPT_VECTORS = 50_000


class Retriever:
    def __init__(
        self, base: str, weights: Path | None, rank: int | None = None, max_tokens: int = MAX_TOKENS
    ) -> None:
        self.model, self._tokenizer = load(AutoModel, base, weights, rank)
        self._max_tokens = min(max_tokens, self._tokenizer.model_max_length)
        self._vectors: dict[str, torch.Tensor] = {}

    def can_learn(self, example: Example) -> bool:
        return bool(example.given.strip() and example.wanted.strip())

    def kin_of(self, example: Example) -> str:
        """A project's own functions are the hardest to tell apart, so they share batches."""
        return example.group

    def loss(self, batch: Sequence[Example]) -> torch.Tensor:
        """Each query is to pick its own code out of the batch's, and each code its query."""
        queries = self._embedded([it.given for it in batch])
        likeness = SHARPNESS * queries @ self._embedded([it.wanted for it in batch]).T
        own = torch.arange(len(batch), device=likeness.device)
        return (
            functional.cross_entropy(likeness, own) + functional.cross_entropy(likeness.T, own)
        ) / 2

    def likeness(self, query: lexical.Query, passages: Sequence[str]) -> list[float]:
        """As `lexical.likeness`."""
        by_words = lexical.likeness(query, passages)
        best = sorted(range(len(passages)), key=lambda at: -by_words[at])[:MAX_PASSAGES]
        cosines = self.cosines(" ".join(query), [passages[at] for at in best])
        scores = dict(zip(best, cosines, strict=True))
        top = max([*cosines, 1e-6])
        return [max(scores.get(at, 0), 0) / top for at in range(len(passages))]

    @torch.no_grad()
    def cosines(self, query: str, passages: Sequence[str]) -> list[float]:
        if len(self._vectors) > MAX_KEPT_VECTORS:
            self._vectors.clear()
        new = sorted({query, *passages} - self._vectors.keys(), key=lambda it: (len(it), it))
        for first in range(0, len(new), TEXTS_AT_ONCE):
            some = new[first : first + TEXTS_AT_ONCE]
            self._vectors.update(zip(some, self._embedded(some).cpu(), strict=True))
        vectors = torch.stack([self._vectors[text] for text in [query, *passages]])
        if not vectors.isfinite().all():
            raise ValueError("the retriever gives numbers that are not finite")
        return (vectors[1:] @ vectors[0]).tolist()

    def _embedded(self, texts: list[str]) -> torch.Tensor:
        options = {"padding": True, "truncation": True, "max_length": self._max_tokens}
        tokens = self._tokenizer(texts, return_tensors="pt", **options)
        tokens = tokens.to(next(self.model.parameters()).device)
        states = self.model(**tokens).last_hidden_state.float()
        return functional.normalize((states * tokens.attention_mask[:, :, None]).sum(dim=1))


def by_words() -> Callable[[str, Sequence[str]], list[float]]:
    """The lexical ranking, for many queries over the same passages."""
    words = functools.cache(lexical.words_in)
    return lambda query, texts: lexical.scores(words(f"{query} " * 3), [*map(words, texts)])


def ranks(
    examples: Sequence[Example], scores_for: Callable[[str, Sequence[str]], list[float]]
) -> Iterator[float | None]:
    """Where each query's code stands among all of its group's, from 1. A tie counts against it."""
    groups = defaultdict[str, list[str]](list)
    for example in examples:
        groups[example.group].append(example.wanted)
    for example in examples:
        if example.given:
            scores = scores_for(example.given, rivals := groups[example.group])
            own = scores[rivals.index(example.wanted)]
            yield sum(score >= own for score in scores)
        else:
            yield None
