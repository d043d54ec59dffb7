import pytest
from samples import task_ir

from rung.consumers.intake.ladders import Ladders
from rung.ops.starter import choose, starter
from rung.schemas.documents import parse_task
from rung.schemas.errors import BadInput
from rung.schemas.reading import parse_yaml
from rung.schemas.registry import Registry

TIERS = {
    "coder_main": "B",
    "architect": "B",
    "giant": "B",
    "helper": "C",
    "tiny_draft": "D",
    "eye_vision": "C",
    "log_summarizer": "C",
}
ROLES = {name: {"tier": tier, "model": {"path": f"{name}.gguf"}} for name, tier in TIERS.items()}
SHORT = {"objective": "Refactor it"}


def rungs(task=SHORT, actor=None, **registry):
    registry = Registry.parse({"roles": ROLES} | registry, "registry")
    return Ladders(registry, parse_task(task, "task"), "here").for_step(actor)


def roles(*arguments, **registry):
    return [rung.role for rung in rungs(*arguments, **registry)]


def test_a_derived_ladder_climbs_the_tiers_and_leaves_out_special_roles():
    assert roles() == ["helper", "coder_main", "architect", "giant"]


def test_an_explicit_ladder_keeps_its_order_and_attempts():
    ladder = [{"role": "giant", "attempts": 5}, {"role": "helper", "attempts": 1}]
    assert [(r.role, r.attempts) for r in rungs(ladder=ladder)] == [("giant", 5), ("helper", 1)]


@pytest.mark.parametrize(
    ("level", "top"), [("B1", "coder_main"), ("B2", "architect"), ("B3", "giant")]
)
def test_max_level_ends_the_climb(level, top):
    task = task_ir(escalation={"max_level": level, "on_second_failure": False})
    assert roles(task, "nobody")[-1] == roles(task, "giant")[0] == top


def test_on_second_failure_climbs_after_two_attempts():
    task = task_ir(escalation={"max_level": "B3", "on_second_failure": True})
    ladder = [{"role": "helper", "attempts": 5}, {"role": "giant", "attempts": 5}]
    assert [rung.attempts for rung in rungs(task, "nobody", ladder=ladder)] == [2, 5]


def test_a_hint_then_the_actor_choose_where_a_step_starts():
    hinted = task_ir(agents=[{"tier": "B", "role": "coder", "model_hint": "giant"}])
    assert roles(hinted, "coder") == ["giant"]
    assert roles(task_ir(), "coder")[0] == "coder_main"
    assert roles(task_ir(), "nobody")[0] == "helper"


def test_the_most_specific_routing_hint_wins():
    hints = [
        {"if": "task_type == 'code'", "use": ["coder_main"]},
        {
            "if": "task_type == 'code' and 'refactor' in objective",
            "use": ["eye_vision", "architect"],
        },
    ]
    assert roles(routing_hints=hints) == ["architect", "giant"]
    assert roles({"objective": "Fix it"}, routing_hints=hints)[0] == "coder_main"


@pytest.mark.parametrize(
    ("name", "retry"),
    [
        ("SmolLM2-360M-Instruct", "sample"),
        ("qwen2.5-coder:1.5b", "sample"),
        ("Qwen3-30B-A3B", "alternate"),
        ("coder", "alternate"),
    ],
)
def test_only_larger_models_are_asked_to_repair(name, retry):
    assert rungs(roles={"a": {"model": {"name": name, "url": "http://h/v1"}}})[0].retry == retry


def test_a_registry_with_no_role_for_code_is_refused():
    with pytest.raises(BadInput, match="no role can take this task"):
        rungs(roles={"tiny_draft": ROLES["tiny_draft"]})


@pytest.mark.parametrize(
    ("memory_gb", "cores", "sizes"),
    [
        (2, 1, ["0.5b"]),
        (24, 2, ["0.5b", "1.5b"]),
        (16, 8, ["1.5b", "7b"]),
        (128, 32, ["7b", "14b", "32b"]),
    ],
)
def test_the_starter_fits_the_machine(memory_gb, cores, sizes):
    fields = parse_yaml(starter(choose(memory_gb, cores)).encode(), "starter")
    assert roles(**fields) == [f"coder_{size}" for size in sizes]


def test_names_tell_which_model_is_the_strongest_and_which_may_reason():
    names = {"a": "Qwen3-1.7B", "b": "Coder-14B", "c": "Coder-1.5B"}
    given = {role: {"model": {"path": f"{name}.gguf"}} for role, name in names.items()}
    given["c"]["quotas"] = [{"requests": 5, "per": "hour"}]
    ladders = Ladders(Registry.parse({"roles": given}, "registry"), parse_task(SHORT, "task"), "")
    assert [rung.role for rung in ladders.for_json("frontdoor")] == ["b"]
    assert [ladders.pin_role(role).spare_tokens for role in names] == [4096, 4096, 512]
    assert [rung.rationed for rung in ladders.for_step(None)] == [False, False, True]
