"""From the registry to all that a run of training goes by."""

from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from ...events.checkpoints import RETRIEVER, WRITER, Regimen
from ...events.training import Learner, Syllabus
from ...schemas.errors import BadInput
from ...schemas.fields import suggest
from ...schemas.registry import Registry
from ...schemas.task import ShortTask
from ...schemas.training import Fitting, Preset, Training
from ..parts.machine import MACHINE
from .ladders import Ladders

ORCHESTRA_ROLES = 3
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"


@dataclass(frozen=True)
class _Preset:
    retriever: Fitting
    writer: Fitting
    coder: Fitting
    feedback_units: int
    evaluation_units: int


def _on_a_card(model: str, batch: int) -> _Preset:
    """For one card of 24 GB."""
    causal = Fitting(
        steps=1000,
        batch=batch,
        accumulate=16 // batch,
        learning_rate=2e-4,
        rank=16,
        max_tokens=2048,
        gradient_checkpointing=True,
        memory_gb=22,
    )
    retriever = Fitting(
        model=EMBEDDER, steps=2000, batch=128, learning_rate=1e-3, rank=16, memory_gb=8
    )
    return _Preset(retriever, causal.model_copy(update={"model": model}), causal, 200, 300)


_PRESETS: dict[Preset, _Preset] = {
    "cpu": _Preset(
        Fitting(model=EMBEDDER, steps=250, batch=32, learning_rate=1e-3, rank=16, memory_gb=4),
        Fitting(
            model="HuggingFaceTB/SmolLM2-135M-Instruct",
            steps=200,
            batch=4,
            learning_rate=5e-4,
            max_tokens=384,
            memory_gb=6,
        ),
        Fitting(steps=60, batch=1, accumulate=4, learning_rate=2e-4, max_tokens=1024, memory_gb=8),
        feedback_units=24,
        evaluation_units=48,
    ),
    "gpu-1.5b": _on_a_card("Qwen/Qwen2.5-Coder-1.5B-Instruct", batch=4),
    "gpu-3b": _on_a_card("HuggingFaceTB/SmolLM3-3B", batch=2),
    "gpu-4b": _on_a_card("Qwen/Qwen3-4B-Instruct-2507", batch=2),
}


def pin_syllabus(registry: Registry, orchestra: list[str] | None = None) -> Syllabus:
    """By default the orchestra is the ladder's smallest roles."""
    wanted, preset = registry.training, _PRESETS[registry.training.preset]
    ladders = Ladders(registry, ShortTask(objective="Train"), MACHINE)
    smallest = [*dict.fromkeys(ladders.by_size())]
    orchestra = [*dict.fromkeys(orchestra or wanted.orchestra or smallest[:ORCHESTRA_ROLES])]
    for name in set(orchestra) - registry.roles.keys():
        raise BadInput(f"there is no role {name[:80]!r}{suggest(name, [*registry.roles])}")
    coder_role = wanted.coder.role or smallest[0]
    # The likeliest reply, so that two arms differ by their requirements and not by chance.
    roles = {it: replace(ladders.pin_role(it), temperature=0) for it in [*orchestra, coder_role]}
    model = roles[coder_role].model
    base = wanted.coder.model or (model.repo if "gguf" not in str(model.repo).lower() else None)
    adapting = preset.coder.model_copy(update={"model": base})
    return Syllabus(
        retriever=_learner(RETRIEVER, preset.retriever, wanted.retriever, wanted, max_tokens=128),
        writer=_learner(WRITER, preset.writer, wanted.writer, wanted),
        coder=_learner(model.identity, adapting, wanted.coder, wanted)
        if base and not model.url
        else None,
        coder_role=coder_role,
        roles=roles,
        orchestra=orchestra,
        feedback_units=wanted.feedback_units or preset.feedback_units,
        samples=wanted.samples,
        evaluation_units=wanted.evaluation_units or preset.evaluation_units,
        least_sample=wanted.least_sample,
    )


def _learner(use: str, usual: Fitting, stated: Fitting, wanted: Training, **more: Any) -> Learner:
    fields = more | usual.model_dump(exclude_none=True)
    fields |= stated.model_dump(exclude_none=True, exclude={"role"})
    return Learner(
        use=use,
        base=fields.pop("model"),
        memory_mb=int(fields.pop("memory_gb") * 1024),
        gpus=wanted.gpus or int(wanted.preset != "cpu"),
        regimen=Regimen(**fields, save_every_s=wanted.save_every_s, seed=wanted.seed),
    )
