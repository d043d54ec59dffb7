import pytest
from samples import FIX_ADD, RIGHT, WRONG

from rung.consumers.dispatcher import decide as rules
from rung.consumers.dispatcher import replay as replaying
from rung.consumers.dispatcher.replay import replay
from rung.events.pinned import RULES
from rung.events.task import TaskEnded


@pytest.fixture
def recorded(rung, models):
    models.script(small=["No idea.", WRONG], large=RIGHT)
    result = rung.json(*FIX_ADD)
    models.stop()
    return result


def test_with_every_model_off_replay_gives_the_same_patch_and_writes_nothing(rung, recorded):
    count = rung.sql("SELECT count(*) FROM events")
    for seed in ("1", "2"):
        rung.env["PYTHONHASHSEED"] = seed
        replayed = rung.installed("replay", recorded["task_id"], "--json").json
        assert (replayed["identical"], replayed["patch"]) == (True, recorded["patch"])
    assert rung("replay", recorded["task_id"]).out == recorded["patch"]
    assert rung.sql("SELECT count(*) FROM events") == count


def test_replay_reports_the_first_decision_that_was_changed(rung, recorded, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "from rung.consumers.dispatcher import calling\ncalling.RETRY_TEMPERATURE = 0.9\n"
    )
    rung.env["PYTHONPATH"] = str(tmp_path)
    done = rung.installed("replay", recorded["task_id"], "--json")
    difference = done.json["difference"]
    assert (done.status, done.json["identical"]) == (1, False)
    assert (difference["recorded"]["data"]["attempt"], difference["fields"]) == (
        2,
        {"temperature": [0.8, 0.9]},
    )
    assert (
        "temperature: recorded 0.8, replayed 0.9"
        in rung.installed("replay", recorded["task_id"]).out
    )


async def test_a_run_from_other_rules_says_so_and_still_gives_its_patch(log, recorded, monkeypatch):
    monkeypatch.setattr(replaying, "RULES", 99)
    monkeypatch.setattr(rules, "decide", lambda _: rules.End("failed", None, "new rules"))
    result = await replay(log, recorded["task_id"])
    assert isinstance(result.difference.replayed, TaskEnded)
    assert (result.other_rules, result.patch.decode()) == (RULES, recorded["patch"])
