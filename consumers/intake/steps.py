"""From a task's plan to the steps, limits and notes that the dispatcher works with."""

from collections import defaultdict

from ...events import pinned
from ...schemas.documents import Task
from ...schemas.errors import BadInput
from ...schemas.plan import Step, names_a_file
from ...schemas.task_ir import TaskIR
from ..parts.snapshots.store import Tree
from .ladders import Ladders

REPAIR_STEP = "repair"


def steps_of(task: Task, tree: Tree, ladders: Ladders) -> list[pinned.Step]:
    if not isinstance(task, TaskIR):
        if task.task_type == "code" and not task.files:
            raise BadInput("files: name at least one file that the model may change (--file)")
        writes = list(dict.fromkeys(task.files))
        ladder = ladders.for_step(actor=None)
        return [pinned.Step(id="S1", action=task.objective, ladder=ladder, writes=writes)]

    by_id = {step.id: step for step in task.plan.steps}
    ancestors = task.plan.ancestors()
    shared = [item.value for item in task.inputs if item.type == "path"]
    shared += task.context.relevant_files
    shared += [artifact.path for artifact in task.context.prior_artifacts if artifact.path]
    steps: list[pinned.Step] = []
    for id, before in ancestors.items():
        step = by_id[id]
        indirect = set[str]().union(*(ancestors[other] for other in before))
        reads = [*step.inputs, *(path.removeprefix("./") for path in shared)]
        steps.append(
            pinned.Step(
                id=id,
                action=_action(step, task),
                ladder=ladders.for_step(step.actor),
                after=sorted(before - indirect),
                reads=list(dict.fromkeys(reads)),
                writes=[
                    name
                    for name in dict.fromkeys(step.outputs)
                    if names_a_file(name) or name in tree
                ],
                gated=step.run_gates,
                timeout_s=step.timeout_seconds,
            )
        )
    return steps


def repair_step(steps: list[pinned.Step], objective: str) -> pinned.Step | None:
    """One more step, for when the others are done and fail the gates together."""
    writers = [step for step in steps if step.writes]
    if len(steps) == 1 or not writers:
        return None
    return pinned.Step(
        id=REPAIR_STEP,
        action=objective,
        ladder=writers[0].ladder,
        after=[step.id for step in steps],
        writes=sorted({path for step in writers for path in step.writes}),
        timeout_s=writers[0].timeout_s,
    )


def limits_of(task: Task) -> list[pinned.Limit]:
    if not isinstance(task, TaskIR):
        return []
    steps, parallelism = task.plan.steps, task.plan.parallelism
    by_actor: dict[str, list[str]] = defaultdict(list)
    for step in steps:
        by_actor[step.actor].append(step.id)
    workers = {"worker", *(agent.role for agent in task.agents if agent.tier == "C")}
    limits = [
        ([step.id for step in steps], parallelism.max_concurrent_steps),
        ([step.id for step in steps if step.actor in workers], parallelism.max_concurrent_workers),
        *((by_actor[agent.role], agent.max_concurrency) for agent in task.agents),
    ]
    for group in parallelism.groups:
        tagged = [step.id for step in steps if step.parallel_group == group.group_id]
        limits.append((sorted({*group.steps, *tagged}), group.max_parallel))
    return [pinned.Limit(ids, most) for ids, most in limits if most and len(ids) > most]


def notes_of(task: Task) -> list[str]:
    """What every step's prompt says beside the objective."""
    if not isinstance(task, TaskIR):
        return []
    for index, item in enumerate(task.inputs):
        if item.type not in ("path", "text"):
            raise BadInput(f"inputs[{index}]: no role can take an input of type {item.type!r}")
    earlier = task.context.prior_artifacts
    labelled = [
        *(("Constraint", text) for text in task.constraints),
        *(("Assume", text) for text in task.assumptions),
        *(("Done when", text) for text in task.definition_of_done),
        ("Note", task.context.notes),
        *(("Earlier work", a.content or a.summary or a.description) for a in earlier),
        *((item.label or "Input", item.value) for item in task.inputs if item.type == "text"),
    ]
    return [f"{label}: {text}" for label, text in labelled if text]


def _action(step: Step, task: TaskIR) -> str:
    hints = [agent.persona_hint for agent in task.agents if agent.role == step.actor]
    persona = step.persona or next(filter(None, hints), None)
    return f"{step.action} (act as: {persona})" if persona else step.action
