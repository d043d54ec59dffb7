"""Find the code that a step most likely has to change."""

import asyncio

from ...events.pinned import Step
from ...events.planning import ContextFound
from ..parts.context.ranking import Clues, failing_tests, rank
from ..parts.edits.texts import is_binary, plain
from ..parts.projects.protection import is_protected, is_test_file
from ..parts.snapshots.tree import Tree
from .briefing import failing_now
from .state import Task

MAX_SEARCHED_BYTES = 1_000_000
MAX_TEST_FILES = 10


async def find_context(task: Task, step: Step, tree: Tree) -> ContextFound:
    spec, baseline = task.spec, task.baseline
    failing = baseline.failing if baseline else []
    named = [
        path for test in [*failing, *spec.tests] for path in tree.under(test.partition("::")[0])
    ]
    test_paths = [path for path in dict.fromkeys(named) if is_test_file(path) or path in spec.tests]
    test_files = await tree.read_all(test_paths[:MAX_TEST_FILES])
    clues = Clues(
        task=step.action if step.action == spec.objective else f"{spec.objective}\n{step.action}",
        output=await failing_now(task, step, tree),
        failing=failing or spec.tests,
        suspects=[
            s for verdict in (baseline.verdicts if baseline else []) for s in verdict.suspects
        ],
        test_files={path: plain(data) for path, data in test_files.items()},
    )
    paths = step.writes or await asyncio.to_thread(_open_paths, task, tree)
    files = {
        path: data for path, data in (await tree.read_all(paths)).items() if not is_binary(data)
    }
    code = await asyncio.to_thread(rank, files, clues)
    return ContextFound(
        task_id=spec.task_id, step_id=step.id, code=code, tests=failing_tests(clues)
    )


def _open_paths(task: Task, tree: Tree) -> list[str]:
    small = (path for path in tree.paths if tree.size(path) <= MAX_SEARCHED_BYTES)
    return [
        path for path in small if not is_protected(path, tree, task.spec.tests, task.spec.protect)
    ]
