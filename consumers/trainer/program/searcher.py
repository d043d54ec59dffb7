"""A program that chooses and condenses a task's context, for each question on standard input."""

import ast
import sys
import textwrap
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import msgspec

from ....events.checkpoints import RETRIEVER, WRITER
from ....events.planning import Span
from ...parts.context import lexical
from ...parts.context.ranking import rank
from ...parts.context.spans import text_of
from ...parts.edits.texts import lines_in, plain
from ...parts.prompts.fitting import FIRST_SPANS
from ...parts.units.degrading import bare
from ..reports import Answer, Loadable, Question
from .channel import open_channel
from .models import best_device
from .retrieving import Retriever
from .writing import Writer

CONDENSED_SPANS = 4

Model = TypeVar("Model", Retriever, Writer)


def answer(question: Question) -> Answer:
    retriever, writer, at_work = question.retriever, question.writer, RETRIEVER
    try:
        scorer = _loaded(Retriever, retriever).likeness if retriever else lexical.likeness
        spans, at_work = rank(question.files, question.clues, scorer), WRITER
        return _condensed(spans, question.files, writer) if writer else Answer(spans)
    except Exception as error:
        said = " ".join(str(error).split())[:300]
        return Answer(problem=f"{type(error).__name__}: {said}", blamed=[at_work])


def _condensed(spans: list[Span], files: dict[str, bytes], writer: Loadable) -> Answer:
    """The best spans stay whole. The next few are told in words, and shown only if room is left."""
    codes = {it: code for it in spans[FIRST_SPANS:] if (code := _function_at(it, files))}
    chosen = [*codes][:CONDENSED_SPANS]
    written = sorted(_loaded(Writer, writer).write([codes[span] for span in chosen]))
    condensed = {chosen[it.at]: it.text for it in written if it.is_whole and it.text}
    if chosen and not condensed:
        raise ValueError("the writer ends none of its texts")
    later = [span for span in spans if span not in condensed]
    return Answer([*later, *condensed], [*condensed.items()])


@lru_cache(maxsize=4)
def _loaded(kind: type[Model], checkpoint: Loadable) -> Model:
    loaded = kind(checkpoint.base, Path(checkpoint.weights))
    loaded.model.to(best_device())
    return loaded


def _function_at(span: Span, files: dict[str, bytes]) -> str:
    """As the writer saw functions in training."""
    if span.name:
        with suppress(SyntaxError):
            code = textwrap.dedent(text_of(span, lines_in(plain(files[span.path]))))
            return ast.unparse(bare(ast.parse(code)))
    return ""


def main() -> None:
    report = open_channel()
    for line in sys.stdin.buffer:
        report(answer(msgspec.json.decode(line, type=Question)))


if __name__ == "__main__":
    main()
