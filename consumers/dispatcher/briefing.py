"""Gather what a model should know for one attempt."""

import re
from dataclasses import replace

from ...events.calls import LlmResponded
from ...events.gates import GateFinished
from ...events.pinned import Step
from ..parts.edits.blocks import answer_in
from ..parts.edits.texts import is_binary, plain
from ..parts.projects import is_test_file
from ..parts.prompts.render import Brief
from ..parts.snapshots.store import Tree
from .decide import Call
from .state import Attempt, Task

MAX_REFERENCES = 20


async def brief_for(task: Task, call: Call, tree: Tree) -> Brief:
    progress = task.steps[call.step_id]
    step, repairs = progress.step, progress.attempt(call.repairs) if call.repairs else None
    targets = {path: await tree.read(path) for path in step.writes}
    files = await files_to_read(task, step, tree)
    brief = Brief(
        objective=task.spec.objective,
        action=step.action,
        notes=task.spec.notes,
        targets={path: None if data is None else plain(data) for path, data in targets.items()},
        references=await _notes(task, step, tree) | {p: plain(data) for p, data in files.items()},
        problem=await _problem(tree, repairs) if repairs else "",
    )
    # A small model copies any traceback or wrong reply that it is shown.
    if step.ladder[call.rung].retry == "sample":
        return replace(brief, focus=_focus(brief))
    return replace(
        brief,
        failing=await _output(tree, _failing_now(task, step)),
        reply=await answer_of(tree, repairs) if repairs and not was_cut_off(repairs) else "",
    )


async def files_to_read(task: Task, step: Step, tree: Tree) -> dict[str, bytes]:
    """The step's inputs, the named tests, and what the steps before it wrote."""
    paths = tree.paths
    wanted = [path for name in step.reads for path in _under(name, paths)]
    for test in task.spec.tests:
        name = test.partition("::")[0]
        wanted += [path for path in _under(name, paths) if path == name or is_test_file(path)]
    wanted += [path for earlier in reversed(task.ancestors(step)) for path in earlier.step.writes]
    chosen = [path for path in dict.fromkeys(wanted) if path not in step.writes][:MAX_REFERENCES]
    files = {path: await tree.read(path) for path in chosen}
    return {path: data for path, data in files.items() if data and not is_binary(data)}


def was_cut_off(attempt: Attempt) -> bool:
    return isinstance(attempt.result, LlmResponded) and attempt.result.finish_reason == "length"


async def answer_of(tree: Tree, attempt: Attempt) -> str:
    assert isinstance(attempt.result, LlmResponded)
    return answer_in(await tree.blobs.text_of(attempt.result.text))


def _focus(brief: Brief) -> list[str]:
    """The functions that the task names, or the only one there is."""
    code = "".join(text or "" for path, text in brief.targets.items() if path.endswith(".py"))
    functions = list(dict.fromkeys(re.findall(r"^\s*(?:async )?def (\w+)", code, re.MULTILINE)))
    words = set(re.findall(r"\w+", brief.action))
    return [name for name in functions if name in words or len(functions) == 1]


def _under(name: str, paths: list[str]) -> list[str]:
    folder = name.rstrip("/")
    return [path for path in paths if folder in (".", path) or path.startswith(f"{folder}/")]


async def _notes(task: Task, step: Step, tree: Tree) -> dict[str, str]:
    return {
        f"the result of step {earlier.step.id}": await answer_of(tree, earlier.winner)
        for earlier in reversed(task.ancestors(step))
        if earlier.winner and not earlier.step.writes
    }


def _failing_now(task: Task, step: Step) -> GateFinished | None:
    if task.together:
        return task.together.failure
    if task.baseline and not task.edits_before(step):
        return next((v for v in task.baseline.verdicts if v.gate == "unit"), None)
    return None


async def _problem(tree: Tree, attempt: Attempt) -> str:
    return attempt.refusal or await _output(tree, attempt.check and attempt.check.failure)


async def _output(tree: Tree, verdict: GateFinished | None) -> str:
    if not verdict or verdict.status != "failed":
        return ""
    return f"{verdict.gate}: {verdict.summary}\n{await tree.blobs.text_of(verdict.output)}".strip()
