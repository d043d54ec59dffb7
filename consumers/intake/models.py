"""From a role in the registry to all that a host must know to run its model."""

import hashlib
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ...events import pinned
from ...schemas.errors import BadInput
from ...schemas.paths import typed_path
from ...schemas.registry import Model, Registry, Role

# Fewer matching tokens lead to drafts that are mostly wrong.
LOOKUP_TOKENS = 7


def pin_model(registry: Registry, name: str) -> pinned.Model:
    role, defaults = registry.roles[name], registry.runtime_defaults
    usual_quant = defaults.draft_quantization if role.tier == "D" else defaults.quantization
    model = _source(registry, name, role.model, role.quant or usual_quant)
    model = replace(model, idle_timeout_s=role.idle_timeout_s)
    if model.url:
        return model
    hot_roles = registry.process_layout.get("hot_resident")
    is_listed = isinstance(hot_roles, list) and name in hot_roles
    return replace(
        model,
        threads=defaults.threads,
        slots=role.slots,
        hot=role.memory.residency == "hot" or (is_listed and not role.memory.residency),
        locked=role.memory.pinned,
        acceleration=_acceleration(registry, name, role),
    )


def key_of(model: pinned.Model) -> str:
    """The same for roles that can share a server."""
    settings = msgspec.json.encode(replace(model, name="", idle_timeout_s=None))
    return hashlib.sha256(settings).hexdigest()[:12]


def _source(registry: Registry, name: str, model: Model, quant: str) -> pinned.Model:
    defaults = registry.runtime_defaults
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
        quant=(model.quant or quant) if model.repo else None,
        mmproj_path=mmproj_path,
    )


def _acceleration(registry: Registry, name: str, role: Role) -> pinned.Acceleration:
    """Prompt lookup changes no reply, so it need not be asked for. What is forbidden stays off."""
    wanted, forbidden = role.acceleration, role.constraints.forbid
    chosen = None if wanted.type in forbidden else wanted.type
    is_welcome = wanted.type != "none" and "speculative_decoding" not in forbidden
    looks_up = chosen == "prompt_lookup" or (is_welcome and "prompt_lookup" not in forbidden)
    drafts, reduces = chosen == "speculative_decoding", chosen == "moe_expert_reduction"
    return pinned.Acceleration(
        draft=_draft(registry, name, role) if drafts else None,
        draft_tokens=wanted.k if drafts else None,
        lookup_tokens=(wanted.ngram_min or LOOKUP_TOKENS) if looks_up else None,
        is_lookup_asked_for=chosen == "prompt_lookup",
        experts=wanted.experts if reduces else None,
        override_key=wanted.override_key if reduces else None,
        force=wanted.force,
    )


def _draft(registry: Registry, name: str, role: Role) -> pinned.Model:
    wanted = role.acceleration
    draft = wanted.draft or registry.roles[str(wanted.draft_role)]
    place = wanted.draft_role or f"{name}.acceleration.draft"
    if draft.model.url:
        raise BadInput(f"registry: roles.{place}.model: a draft must be a `path` or a `repo`")
    quant = draft.quant or registry.runtime_defaults.draft_quantization
    return _source(registry, place, draft.model, quant)
