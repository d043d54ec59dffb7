"""Which of the accelerations that the registry allows suit a model's files. This is pure."""

from dataclasses import dataclass, field

from ...events.models import Speculation
from ...events.pinned import Acceleration
from .facts import Facts

_INSIST = "`acceleration.force: true` insists"


@dataclass
class Suitable:
    """`speculations` has the one to use without a measurement first."""

    speculations: list[Speculation] = field(default_factory=lambda: ["none"])
    # The metadata key and the number that it is set to.
    experts: tuple[str, int] | None = None
    refusals: list[str] = field(default_factory=list)


def suitable(wanted: Acceleration, facts: Facts, draft: Facts | None) -> Suitable:
    found = Suitable()
    if wanted.experts:
        _reduce_experts(found, wanted.experts, wanted.override_key, facts)
    if facts.is_state_space and not wanted.force:
        if wanted.is_lookup_asked_for or draft:
            found.refusals.append(f"no speculation: a state-space model cannot go back; {_INSIST}")
        return found
    if wanted.lookup_tokens:
        found.speculations.insert(0, "lookup")
    if draft and (problem := _mismatch(facts, draft)) and not wanted.force:
        found.refusals.append(f"no draft model: {problem}; {_INSIST}")
    elif draft:
        found.speculations.insert(0, "draft")
    return found


def _mismatch(target: Facts, draft: Facts) -> str | None:
    if draft.vocabulary != target.vocabulary:
        return "its vocabulary differs from the model's"
    if draft.bos != target.bos:
        return f"its BOS token is {draft.bos}, and the model's is {target.bos}"
    return "it is a state-space model" if draft.is_state_space else None


def _reduce_experts(found: Suitable, experts: int, stated_key: str | None, facts: Facts) -> None:
    key = f"{facts.architecture}.expert_used_count"
    if not facts.experts:
        found.refusals.append("no expert reduction: the model has no experts")
    elif experts >= facts.experts:
        found.refusals.append(f"no expert reduction: the model uses only {facts.experts}")
    else:
        found.experts = key, experts
        if stated_key not in (None, key):  # llama.cpp would ignore it without a word.
            found.refusals.append(f"`override_key` is not this architecture's, so {key} is used")
