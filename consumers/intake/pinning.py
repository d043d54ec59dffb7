"""Check a task against its snapshot, and pin everything that its decisions will depend on."""

from pathlib import PurePosixPath
from typing import get_args

from ...events import pinned
from ...events.base import Blob
from ...events.task import TaskSubmitted
from ...schemas.documents import Task
from ...schemas.errors import BadInput
from ...schemas.fields import suggest
from ...schemas.registry import Registry
from ...schemas.task import GateName
from ...schemas.task_ir import TaskIR
from ..parts.edits.texts import is_binary
from ..parts.projects import DEFAULT_TOOLS, detect_tools
from ..parts.setups import Setup
from ..parts.snapshots.store import Tree
from ..parts.snapshots.working_tree import is_secret
from .ladders import Ladders
from .steps import limits_of, notes_of, repair_step, steps_of


async def pin(task_id: str, task: Task, snapshot: Blob, tree: Tree, setup: Setup) -> TaskSubmitted:
    ladders = Ladders(Registry.parse(setup.registry, "registry"), task)
    steps = steps_of(task, tree, ladders)
    writes = sorted({path for step in steps for path in step.writes})
    await _check_writable(writes, tree)
    _check_tests(task.tests, [*tree.paths, *writes])
    return TaskSubmitted(
        task_id=task_id,
        key=task.key,
        label=task.task_id if isinstance(task, TaskIR) else None,
        objective=task.objective,
        notes=notes_of(task),
        task_type=task.task_type,
        priority=task.priority,
        repo=setup.repo,
        snapshot=snapshot,
        environment=setup.environment,
        steps=steps,
        repair=repair_step(steps, task.objective),
        limits=limits_of(task),
        gates=await _gates(task, tree) if writes else [],
        tests=list(dict.fromkeys(task.tests)),
        roles={rung.role: ladders.pin_role(rung.role) for step in steps for rung in step.ladder},
        slots=ladders.slots(),
        budget=pinned.Budget(task.budget.calls, task.budget.tokens),
        seed=int(task_id[:7], 16),
        rules=pinned.RULES,
    )


async def _gates(task: Task, tree: Tree) -> list[pinned.Gate]:
    configured = await detect_tools(tree)
    wanted = {*(task.gates or configured), *(["unit"] if task.tests else [])}
    tools = DEFAULT_TOOLS | configured
    if unknown := sorted(wanted - tools.keys()):
        raise BadInput(f"gates: rung has no tool for {unknown[0]!r}; it has {', '.join(tools)}")
    return [
        pinned.Gate(name=name, tool=tools[name]) for name in get_args(GateName) if name in wanted
    ]


async def _check_writable(writes: list[str], tree: Tree) -> None:
    paths = {*tree.paths, *writes}
    folders = {str(parent) for path in paths for parent in PurePosixPath(path).parents}
    for path in writes:
        blocked = [str(parent) for parent in PurePosixPath(path).parents if str(parent) in paths]
        problems = {
            "is a folder; name the files in it": path in folders,
            "is a link; name the file that it points to": tree.is_link(path),
            "lies behind a link or a file": bool(blocked),
            "may hold secrets, so no model sees it": is_secret(path),
            "is not a text file": is_binary(await tree.read(path) or b""),
        }
        if problem := next((text for text, applies in problems.items() if applies), None):
            raise BadInput(f"files: {path} {problem}")


def _check_tests(tests: list[str], paths: list[str]) -> None:
    places = {*paths, *(str(parent) for path in paths for parent in PurePosixPath(path).parents)}
    for test in tests:
        path = test.partition("::")[0]
        if path not in places:
            advice = suggest(path, [known for known in paths if "test" in known][:2000])
            raise BadInput(f"tests: {path} is not in the project, or git ignores it{advice}")
