"""What each model can learn from a task whose patch passed its gates."""

import ast
import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePath

import msgspec

from ...events.calls import LlmResponded, StepDispatched
from ...events.log import Log, task_subject
from ...events.task import REBUILD, CandidateMade, StepFinished, TaskEnded, TaskSubmitted
from ..parts.context.lexical import passage
from ..parts.prompts.relayed import messages_of
from ..parts.snapshots.tree import Tree
from ..parts.units.interfaces import described_in, module_of
from ..parts.units.sets import Described, Example, Part, project_named
from ..parts.units.twins import Twins, print_of
from .errands import History


@dataclass
class Lessons:
    searches: list[Example] = field(default_factory=list)
    descriptions: list[Example] = field(default_factory=list)
    patches: list[Example] = field(default_factory=list)


async def lessons_in(
    log: Log, task_ids: list[str], training: Part, are_rebuilds: bool = False
) -> Lessons:
    """Not from a held-out project, nor from code that is nearly a held-out function.

    Only the caller can know of a rebuild that its unit is not held out.
    """
    lessons = Lessons()
    barred = await asyncio.to_thread(Twins, map(frozenset, training.barred_prints))
    for task_id in task_ids:
        records = await log.read(task_subject(task_id))
        history = [record.event for record in records]
        task, ending = history[0], history[-1]
        assert isinstance(task, TaskSubmitted) and isinstance(ending, TaskEnded)
        is_own_work = bool(task.steps) and (task.task_type == REBUILD) == are_rebuilds
        # A conversation can be forgotten, and weights cannot.
        is_free = not (task.conversation_id or records[0].is_imported)
        if not (is_own_work and is_free) or project_of(task.repo) in training.barred_projects:
            continue
        changes = await changed_functions(log, task, ending)
        if any(print_of(new.code) in barred for _, new in changes):
            continue
        for old, new in changes:
            if old:
                found = passage(old.path, old.name, old.code)
                lessons.searches.append(Example(task.objective, found, old.project))
            lessons.descriptions += [Example(new.code, new.text)] * bool(new.text)
        lessons.patches += await _winning_replies(log, task, history)
    return lessons


def project_of(repo: str | None) -> str:
    return project_named(PurePath(repo).name if repo else "sent sources")


async def changed_functions(
    log: Log, task: TaskSubmitted, ending: TaskEnded
) -> list[tuple[Described | None, Described]]:
    """Each as it was, if it was there, and as it is now."""
    tree = (await Tree.open(log.blobs, task.snapshot)).edited(ending.edits)

    def changes(path: str, *contents: bytes | None) -> Iterator[tuple[Described | None, Described]]:
        modules = (module_of(it or b"") or ast.Module([], []) for it in contents)
        old, new = (
            {f.name: f for f in described_in(m, project_of(task.repo), path)} for m in modules
        )
        for name, function in new.items():
            if name not in old or old[name].code != function.code:
                yield old.get(name), function

    found: list[tuple[Described | None, Described]] = []
    for path in (path for path in ending.edits if path.endswith(".py")):
        contents = await tree.original(path), await tree.read(path)
        found += await asyncio.to_thread(list, changes(path, *contents))
    return found


async def _winning_replies(log: Log, task: TaskSubmitted, history: History) -> list[Example]:
    calls = [event for event in history if isinstance(event, StepDispatched)]
    winners = {(it.step_id, it.attempt) for it in history if isinstance(it, StepFinished)}
    candidates = {(it.step_id, it.attempt) for it in history if isinstance(it, CandidateMade)}
    replies = {it.work_id: it.text for it in history if isinstance(it, LlmResponded)}
    examples: list[Example] = []
    for count, call in enumerate(calls, 1):
        if (call.step_id, call.attempt) in winners & candidates:
            messages = await messages_of(task, calls[:count], log.blobs)
            # The reply holds its own opening.
            asked = [{"role": it.role, "content": it.content} for it in messages]
            given = msgspec.json.encode(asked[:-1] if call.begun else asked).decode()
            examples.append(Example(given, await log.blobs.text_of(replies[call.work_id])))
    return examples
