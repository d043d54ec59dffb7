"""The steps that each kind of task begins with."""

from dataclasses import dataclass

from msgspec.structs import replace

from ...events.pinned import Attachment, Step
from ...schemas.architecture_ir import ARCHITECTURE_FILE
from ...schemas.documents import Task
from ...schemas.errors import BadInput
from ...schemas.task import ShortTask
from ...schemas.task_ir import TaskIR
from ..parts.plans import Course, course_of, needs_search
from ..parts.setups import Checkout
from ..parts.snapshots.tree import Tree
from .digest import digest_steps
from .inputs import Inputs
from .ladders import Ladders

_USUAL_ROLE = {"chat": "frontdoor", "manage": "frontdoor", "doc": "docwriter", "ingest": "ingest"}


@dataclass(frozen=True)
class Planner:
    task: Task
    checkout: Checkout
    tree: Tree
    inputs: Inputs
    ladders: Ladders

    async def course(self) -> Course:
        """First what reads the inputs, and then the task's own steps."""
        task, digest = self.task, await self._digest()
        first, texts = [*digest, *self._look()], [] if digest else await self._texts()
        waited_for = {id for step in first for id in step.after}
        after = [step.id for step in first if step.id not in waited_for]
        if isinstance(task, TaskIR):
            course = course_of(task, self.tree, self.ladders.for_step, after, attachments=texts)
            return Course(first + course.steps, course.repair, course.limits)
        step = replace(self._only_step(task), after=after, attachments=texts)
        if self._sees_images_itself():
            step = replace(step, attachments=texts + self.inputs.images)
        return Course([*first, step])

    def revision(self, course: Course) -> Step | None:
        """Only a task with a plan has one to revise."""
        has_plan = isinstance(self.task, TaskIR) or course.steps[-1].gives == "plan"
        ladder = self.ladders.for_revising()
        if not (has_plan and ladder and self.task.task_type == "code"):
            return None
        return Step(
            id="revision",
            action="The plan failed. Make a different one, which starts from the original code.",
            ladder=ladder,
            gives="plan",
            after=[step.id for step in course.steps if step.id == "look"],
            attachments=course.steps[-1].attachments,
            surveys=True,
        )

    def _only_step(self, task: ShortTask) -> Step:
        ladders, files = self.ladders, list(dict.fromkeys(task.files))
        step = Step(id="S1", action=task.objective, ladder=[], reads=self.inputs.paths)
        if self.checkout.drafts_architecture:
            return replace(
                step,
                ladder=ladders.for_json("architect"),
                gives="architecture",
                writes=[ARCHITECTURE_FILE],
                reads=[*step.reads, "README.md"],
                surveys=True,
                check="final",
            )
        if path := self.checkout.drafts_tests:
            action = (
                f"Do not do the task. Write pytest tests for it in {path}, "
                "which fail now and will pass once it is done."
            )
            return replace(
                step,
                action=action,
                ladder=ladders.for_step(None),
                writes=[path],
                reads=[*files, *step.reads],
                surveys=True,
                check="draft",
            )
        if self._sees_images_itself():
            return replace(step, ladder=ladders.for_images(), gives="note")
        if task.task_type != "code" and not files:
            ladder = ladders.for_step(None, usual=_USUAL_ROLE[task.task_type])
            return replace(
                step, ladder=ladder, gives="note", surveys=task.task_type in ("doc", "manage")
            )
        if task.plan_first or (task.plan_first is None and not files and ladders.has("frontdoor")):
            return replace(
                step,
                id="plan",
                ladder=ladders.for_json("frontdoor"),
                gives="plan",
                writes=files,
                surveys=True,
            )
        ladder = ladders.for_step(None, usual=_USUAL_ROLE.get(task.task_type))
        return replace(
            step,
            ladder=ladder,
            writes=files,
            searches=needs_search(files, task.tests, self.tree),
            check="final",
        )

    async def _digest(self) -> list[Step]:
        if self.task.task_type != "ingest":
            return []
        if not (self.inputs.texts or self.inputs.images):
            raise BadInput("inputs: an ingest task needs one", fix="name a file with --input")
        ladder = self.ladders.for_step(None, usual="ingest")
        window = self.ladders.pin_role(ladder[0].role).model.context_length
        return await digest_steps(self.inputs.texts, ladder, window, self.tree.blobs)

    def _look(self) -> list[Step]:
        if not self.inputs.images or self._sees_images_itself():
            return []
        action = "Describe all in the images that the task needs, with any text word for word."
        return [
            Step(
                id="look",
                action=action,
                ladder=self.ladders.for_images(),
                gives="note",
                attachments=self.inputs.images,
            )
        ]

    def _sees_images_itself(self) -> bool:
        """A question about an image needs no second model."""
        is_question = (
            isinstance(self.task, ShortTask)
            and self.task.task_type == "chat"
            and not self.task.files
        )
        return is_question and bool(self.inputs.images)

    async def _texts(self) -> list[Attachment]:
        return [
            Attachment(name, "text/plain", await self.tree.blobs.put(text.encode()))
            for name, text in self.inputs.texts.items()
        ]


def notes_of(task: Task) -> list[str]:
    """What every step's prompt says beside the objective."""
    if not isinstance(task, TaskIR):
        return []
    earlier = task.context.prior_artifacts
    labelled = [
        *(("Constraint", text) for text in task.constraints),
        *(("Assume", text) for text in task.assumptions),
        *(("Done when", text) for text in task.definition_of_done),
        ("Note", task.context.notes),
        *(("Earlier work", a.content or a.summary or a.description) for a in earlier),
    ]
    return [f"{label}: {text}" for label, text in labelled if text]
