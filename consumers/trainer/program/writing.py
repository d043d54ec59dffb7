"""A causal model, as the writer of requirements or as a ladder's coder."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import torch
from torch.nn import functional
from transformers import AutoModelForCausalLM

from ...parts.prompts.markup import fence_for
from ...parts.units.degrading import without_quotes
from ...parts.units.sets import Example
from .models import load

MAX_TOKENS = 512
REPLY_TOKENS = 64
TEXTS_AT_ONCE = 16
TEMPERATURE = 0.9
_IGNORED = -100


class Written(NamedTuple):
    """`at` is its code's position. One that is not whole ran into the token limit."""

    at: int
    text: str
    is_whole: bool


class Writer:
    def __init__(
        self, base: str, weights: Path | None, rank: int | None = None, max_tokens: int = MAX_TOKENS
    ) -> None:
        self.model, self._tokenizer = load(AutoModelForCausalLM, base, weights, rank)
        self._max_tokens = max_tokens

    def can_learn(self, example: Example) -> bool:
        try:
            size = len(self._prompt(example.given)) + len(self._reply(example.wanted))
        except msgspec.DecodeError:
            return False
        is_whole = bool(example.given.strip() and example.wanted.strip())
        return is_whole and size <= self._max_tokens and math.isfinite(example.reward)

    def kin_of(self, example: Example) -> str:
        """Those of like length share batches, to pad little."""
        return f"{len(example.given) // 150:6}"

    def loss(self, batch: Sequence[Example]) -> torch.Tensor:
        """An example with a reward counts by it, so a negative one makes its text less likely."""
        losses = self.losses(batch)
        return (losses * losses.new_tensor([it.reward or 1 for it in batch])).mean()

    def losses(self, batch: Sequence[Example]) -> torch.Tensor:
        """For each example, the mean over the tokens that are wanted."""
        replies = [self._reply(it.wanted) for it in batch]
        rows = [self._prompt(it.given) + reply for it, reply in zip(batch, replies, strict=True)]
        inputs, wanted = self._inputs([row[:-1] for row in rows]), self._padded(replies, _IGNORED)
        places = (inputs["attention_mask"].cumsum(dim=1) - 1).clamp(min=0)
        # The logits of a whole prompt would take more memory than the model.
        logits = self.model(
            **inputs, position_ids=places, logits_to_keep=wanted.shape[1], use_cache=False
        ).logits
        each = functional.cross_entropy(
            logits.float().flatten(0, 1), wanted.flatten(), reduction="none"
        )
        return each.view_as(wanted).sum(dim=1) / (wanted != _IGNORED).sum(dim=1)

    @torch.no_grad()
    def write(self, codes: Sequence[str], samples: int = 1) -> Iterator[Written]:
        """A single sample is the likeliest text."""
        order = sorted([*range(len(codes))] * samples, key=lambda at: len(codes[at]))
        drawing = {"do_sample": True, "temperature": TEMPERATURE, "top_p": 0.95}
        for first in range(0, len(order), TEXTS_AT_ONCE):
            some = order[first : first + TEXTS_AT_ONCE]
            inputs = self._inputs([self._prompt(self._shortened(codes[at])) for at in some])
            rows = self.model.generate(
                **inputs,
                **(drawing if samples > 1 else {"do_sample": False}),
                max_new_tokens=REPLY_TOKENS,
                pad_token_id=self._tokenizer.pad_token_id,
            )[:, inputs["input_ids"].shape[1] :]
            texts = self._tokenizer.batch_decode(rows, skip_special_tokens=True)
            for at, text, row in zip(some, texts, rows.tolist(), strict=True):
                is_whole = self._tokenizer.eos_token_id in row
                yield Written(at, without_quotes(text, codes[at]), is_whole)

    def _messages(self, code: str) -> list[dict[str, Any]]:
        fence = fence_for(code)
        request = f"{fence}python\n{code}\n{fence}\nSay in one or two sentences what it must do."
        return [
            {"role": "system", "content": "You write requirements for code."},
            {"role": "user", "content": request},
        ]

    def _prompt(self, given: str) -> list[int]:
        text = self._tokenizer.apply_chat_template(
            self._messages(given), add_generation_prompt=True, tokenize=False, enable_thinking=False
        )
        return self._tokens(text)

    def _reply(self, text: str) -> list[int]:
        return [*self._tokens(text), self._tokenizer.eos_token_id]

    def _shortened(self, code: str) -> str:
        return self._tokenizer.decode(self._tokens(code)[: self._max_tokens])

    def _tokens(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False)

    def _inputs(self, rows: list[list[int]]) -> dict[str, torch.Tensor]:
        return {
            "input_ids": self._padded(rows, self._tokenizer.pad_token_id),
            "attention_mask": self._padded([[1] * len(row) for row in rows], 0),
        }

    def _padded(self, rows: list[list[int]], filler: int) -> torch.Tensor:
        width, device = max(map(len, rows)), next(self.model.parameters()).device
        return torch.tensor([[filler] * (width - len(row)) + row for row in rows], device=device)


class Coder(Writer):
    """What it is given is a recorded prompt's messages."""

    def _messages(self, code: str) -> list[dict[str, Any]]:
        return msgspec.json.decode(code, type=list[dict[str, Any]])
