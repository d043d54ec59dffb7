"""From the registry to the rungs that each step may climb."""

import re
from dataclasses import dataclass
from pathlib import Path

from ...events import pinned
from ...events.base import Need
from ...schemas.documents import Task
from ...schemas.errors import BadInput
from ...schemas.paths import typed_path
from ...schemas.registry import Registry, Role, Rung
from ...schemas.routing import Condition, Fact
from ...schemas.task_ir import TaskIR
from ..parts.machine import is_loopback

# Below this size, a fresh sample fixes more than a look at the gate's output does.
REPAIRS_FROM_BILLIONS = 3

_TIERS_CHEAPEST_FIRST = "CAB"
_DERIVED_ATTEMPTS = {"C": 4, "A": 2, "B": 2}
_NOT_FOR_CODE = re.compile(r"draft|vision|summar|ingest|toolrunner", re.IGNORECASE)
_NAMES = {"frontdoor": "front_?door", "ingest": "ingest|summar"}
_SIZE = re.compile(r"(?<![a-z\d.])(\d+x)?(\d+(?:\.\d+)?)([bm])(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class Ladders:
    registry: Registry
    task: Task
    machine: str

    def for_step(self, actor: str | None, usual: str | None = None) -> list[pinned.Rung]:
        """`usual` is the kind of role to start on if nothing else says where."""
        rungs = self._allowed(self._whole())
        roles = [rung.role for rung in rungs]
        start = self._first_role(actor) or next(iter(self._playing(usual)), None)
        if start in roles:
            rungs = rungs[roles.index(start) :]
        elif start in [rung.role for rung in self._whole()]:  # Above `max_level`.
            rungs = rungs[-1:]
        elif start:
            rungs = [Rung(role=start), *rungs]
        if not rungs:
            raise BadInput("registry: no role can take this task; give the registry a `ladder`")
        return [self._pin_rung(rung, is_top=rung is rungs[-1]) for rung in rungs]

    def has(self, kind: str) -> bool:
        return bool(self._playing(kind))

    def for_json(self, kind: str) -> list[pinned.Rung]:
        """One role, or else the strongest. A reply that is not valid goes back to it once."""
        role = next(iter(self._playing(kind)), None) or self.for_step(None)[-1].role
        return [pinned.Rung(role=role, attempts=2, samples=1, retry="repair")]

    def for_revising(self) -> list[pinned.Rung]:
        """The architect is the top of the climb, so a lower `max_level` keeps it out."""
        allowed = not isinstance(self.task, TaskIR) or self.task.escalation.max_level == "B3"
        return self.for_json("architect") if allowed and self.has("architect") else []

    def for_images(self) -> list[pinned.Rung]:
        if not self.has("vision"):
            raise BadInput(
                "inputs: no role can take an image",
                fix="give the registry a role with `vision: true`",
            )
        return [self._pin_rung(Rung(role=name), is_top=True) for name in self._playing("vision")]

    def pin_role(self, name: str) -> pinned.Role:
        role, defaults = self.registry.roles[name], self.registry.runtime_defaults
        return pinned.Role(
            model=(model := pin_model(self.registry, name)),
            need=self._need(name, model),
            temperature=defaults.temperature if role.temperature is None else role.temperature,
            # Larger models may reason first. Small ones that go on and on are stuck in a loop.
            spare_tokens=512 if _is_small(role) else 4096,
            max_tokens=role.max_tokens,
            edit_format=role.edit_format,
        )

    def _need(self, role: str, model: pinned.Model) -> Need:
        if not model.url:
            return Need("local", model.path or str(model.repo), role)
        machine = self.machine if is_loopback(model.url) else ""
        return Need("url", model.url, role, api_key_env=model.api_key_env or "", machine=machine)

    def _whole(self) -> list[Rung]:
        return self.registry.ladder or [
            Rung(role=name, attempts=_DERIVED_ATTEMPTS[tier])
            for tier in _TIERS_CHEAPEST_FIRST
            for name, role in self.registry.roles.items()
            if role.tier == tier and not self._is_special(name)
        ]

    def _is_special(self, name: str) -> bool:
        return bool(_NOT_FOR_CODE.search(name)) or name in self._playing("vision")

    def _playing(self, kind: str | None) -> list[str]:
        """The roles of a kind, which their names tell unless something else does."""

        def plays(name: str, role: Role) -> bool:
            if kind == "vision" and (role.vision is not None or role.model.mmproj_path):
                return role.vision is not False
            is_named = kind and re.search(_NAMES.get(kind, kind), name, re.IGNORECASE)
            return bool(is_named) or (kind, role.tier) == ("frontdoor", "A")

        return [
            name
            for name, role in self.registry.roles.items()
            if plays(name, role) and role.tier != "D"
        ]

    def _allowed(self, rungs: list[Rung]) -> list[Rung]:
        level = self.task.escalation.max_level if isinstance(self.task, TaskIR) else "B3"
        tier_b = [i for i, rung in enumerate(rungs) if self.registry.roles[rung.role].tier == "B"]
        count = {"B1": 1, "B2": 2}.get(level)
        return rungs[: tier_b[count - 1] + 1] if count and len(tier_b) >= count else rungs

    def _first_role(self, actor: str | None) -> str | None:
        """The agent's hint, else the actor's own role, else the routing hints, else none."""
        roles = self.registry.roles
        agents = self.task.agents if isinstance(self.task, TaskIR) else []
        hints = [agent.model_hint for agent in agents if agent.role == actor and agent.model_hint]
        named = [name for hint in hints for name in roles if hint in (name, roles[name].model.name)]
        named += [name for name in roles if name == actor]
        implied = [name for name in roles if name.startswith(f"{actor}_")] + self._routed()
        if self.task.task_type == "code":
            on_ladder = {rung.role for rung in self._whole()}
            implied = [name for name in implied if name in on_ladder or not self._is_special(name)]
        return next((name for name in named + implied if roles[name].tier != "D"), None)

    def _routed(self) -> list[str]:
        """The roles of the matching hints: the most specific first, then in the file's order."""
        facts = _facts(self.task)
        hints = [(Condition(hint.condition), hint.use) for hint in self.registry.routing_hints]
        hints.sort(key=lambda hint: -hint[0].specificity)
        return [name for condition, use in hints if condition.holds(facts) for name in use]

    def _pin_rung(self, rung: Rung, is_top: bool) -> pinned.Rung:
        role = self.registry.roles[rung.role]
        impatient = isinstance(self.task, TaskIR) and self.task.escalation.on_second_failure
        return pinned.Rung(
            role=rung.role,
            attempts=min(rung.attempts, 2) if impatient and not is_top else rung.attempts,
            samples=rung.samples or _slots(role),
            retry=rung.retry or ("sample" if _is_small(role) else "alternate"),
        )


def pin_model(registry: Registry, name: str) -> pinned.Model:
    role, defaults = registry.roles[name], registry.runtime_defaults
    model = role.model
    if not (model.path or model.repo or model.url):
        problem = f"registry: roles.{name}.model: {model.name!r} is only a name"
        raise BadInput(problem, fix="add a `path`, a `repo` or a `url`")
    path, mmproj_path = (
        file and str(Path(defaults.model_base_path, typed_path(file)))
        for file in (model.path, model.mmproj_path)
    )
    return pinned.Model(
        name=model.name or model.repo or (Path(path).stem if path else name),
        context_length=model.context_length or defaults.context_length,
        url=model.url,
        api_key_env=model.api_key_env,
        path=path,
        repo=model.repo,
        filename=model.filename,
        quant=(model.quant or role.quant or defaults.quantization) if model.repo else None,
        mmproj_path=mmproj_path,
        threads=defaults.threads,
    )


def _slots(role: Role) -> int:
    """Local models share the cores, and their server takes one call at a time."""
    return role.slots if role.model.url else 1


def _is_small(role: Role) -> bool:
    model = role.model
    size = _SIZE.search(model.name or model.repo or Path(model.path or "").name)
    if not size or size[1]:
        return False
    return float(size[2]) / (1000 if size[3].lower() == "m" else 1) < REPAIRS_FROM_BILLIONS


def _facts(task: Task) -> dict[str, Fact]:
    is_ir = isinstance(task, TaskIR)
    roles = [agent.role for agent in task.agents] if is_ir else []
    return {
        "task_type": task.task_type,
        "priority": task.priority,
        "objective": task.objective,
        "constraints": "\n".join(task.constraints) if is_ir else "",
        "inputs": "\n".join(f"{item.type} {item.label or ''}" for item in task.inputs),
        "escalation.max_level": task.escalation.max_level if is_ir else None,
        "has_images": any(item.type == "image" for item in task.inputs),
        "needs_math_reasoning": "math" in roles,
    }
