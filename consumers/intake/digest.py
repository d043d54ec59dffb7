"""Steps that summarise a long input in parts, and then the summaries, until they fit a prompt."""

from collections.abc import Iterator

from ...events.blobs import Blobs
from ...events.pinned import Attachment, Rung, Step
from ...schemas.errors import BadInput
from ..parts.edits.texts import lines_in
from ..parts.prompts.tokens import count_tokens

MAX_PARTS = 300
SUMMARIES_AT_ONCE = 4
LONGEST_LINE = 200

_KEEP = "Keep every fact, name and number that the task needs, and add none."


async def digest_steps(
    texts: dict[str, str], ladder: list[Rung], window: int, blobs: Blobs
) -> list[Step]:
    """In an order that runs. None if the texts fit one prompt."""
    parts: list[tuple[str, str]] = []
    for name, text in texts.items():
        for part in _parts(text, window // 2):
            parts.append((name, part))
            if len(parts) > MAX_PARTS:
                problem = f"inputs: more than {MAX_PARTS} parts of {window // 2} tokens"
                raise BadInput(problem, fix="split the task, or use a model with a larger window")
    if sum(count_tokens(part) for _, part in parts) <= window // 2:
        return []
    most = window // (2 * SUMMARIES_AT_ONCE)
    length = f"in at most {most // 3} words"

    def step(id: str, action: str, after: list[str], attachments: list[Attachment]) -> Step:
        return Step(
            id=id,
            action=f"{action} {length}. {_KEEP}",
            ladder=ladder,
            gives="note",
            after=after,
            reads=after,
            attachments=attachments,
            max_tokens=most,
        )

    steps: list[Step] = []
    for number, (name, part) in enumerate(parts, 1):
        content = Attachment(
            f"Part {number} of {len(parts)}, from {name}",
            "text/plain",
            await blobs.put(part.encode()),
        )
        steps.append(step(f"part{number}", "Summarise this part", [], [content]))
    level = [step.id for step in steps]
    while len(level) > SUMMARIES_AT_ONCE:
        groups = [level[i : i + SUMMARIES_AT_ONCE] for i in range(0, len(level), SUMMARIES_AT_ONCE)]
        level = [f"merge{len(steps) - len(parts) + number}" for number in range(1, len(groups) + 1)]
        steps += [
            step(id, "Merge these summaries", group, [])
            for id, group in zip(level, groups, strict=True)
        ]
    return steps


def _parts(text: str, tokens: int) -> Iterator[str]:
    part, size = list[str](), 0
    for line in lines_in(text):
        for piece in (line[i : i + LONGEST_LINE] for i in range(0, len(line), LONGEST_LINE)):
            if part and size + count_tokens(piece) > tokens:
                yield "".join(part)
                part, size = [], 0
            part.append(piece)
            size += count_tokens(piece)
    if part:
        yield "".join(part)
