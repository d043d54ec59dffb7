"""Quotas, limits and priorities, through the command."""

import json
import os
import signal
import threading
import time
import uuid
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from pathlib import Path

import psutil
import pytest
import yaml
from command import alive, every_row, family
from samples import (
    ASK,
    FIX_ADD,
    RIGHT,
    TEST_CALC,
    eventually,
    step,
    submit_questions,
    task_ir,
    write,
)
from scripted import Say

from rung.events.connection import connect
from rung.events.log import SCHEDULER_SUBJECT, Log
from rung.events.scheduling import Assignment, WorkAssigned
from rung.ops.home import Home
from rung.ops.plan import read_plan


@pytest.fixture
def role(rung, models):
    """Set up a role whose quotas no other test has used."""
    name = f"r{uuid.uuid4().hex[:8]}"

    def role(script="Yes.", **fields):
        models.script(**{name: script})
        rung.use(models.url, role=fields, **{name: 1})
        return name

    return role


@pytest.fixture
def one_day():
    """Keep a test's calls within one day's window."""
    if (left_s := -time.time() % 86_400) < 60:
        time.sleep(left_s)


def is_waiting(rung, id, on):
    return any(row["state"] == on for row in rung.json("why", id)["work"])


def test_of_twenty_calls_five_start_on_a_quota_for_five_and_the_same_after_a_restart(
    own_rung, models, one_day
):
    models.script(small=Say("Yes.", hold=(hold := threading.Event())))
    quota = {"slots": 20, "max_tokens": 120, "quotas": [{"tokens": 1000, "per": "day"}]}
    own_rung.use(models.url, role=quota, small=1)
    batch_id = submit_questions(own_rung, 20)
    eventually(lambda: len(models.requests) == 5 and is_waiting(own_rung, batch_id, "quota"))
    (before,) = own_rung.json("quota")
    assert (before["requests"], 1000 * 5 / 6 < before["tokens"] <= 1000) == (5, True)

    os.kill(own_rung.pids()["supervisor"], signal.SIGKILL)
    for bookmark in (own_rung.home / "bookmarks").iterdir():
        bookmark.unlink()
    own_rung("up")
    hold.set()
    eventually(lambda: own_rung.json("top")["queue"][0]["waiting"] == 20)
    assert (own_rung.json("quota"), len(models.requests)) == ([before], 5), (
        "a lost call is charged in full"
    )
    assert (
        "role small has used its quota of 1,000 tokens per day; until"
        in own_rung("why", batch_id).out
    )

    own_rung.use(models.url, role={"slots": 20}, small=1)
    assert own_rung.json("quota", "--apply") == []
    assert own_rung("wait", batch_id).status == 0


async def test_quota_spent_at_23_59_stays_in_its_day_across_a_stop_and_a_rebuild(
    own_rung, models, one_day
):
    own_rung("up")
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    async with connect(read_plan(Home(own_rung.home)).nats.coordinator, "test") as connection:
        given = Assignment("old/call", "old", "gone/1", "small", "default", 700)
        await Log(connection).add(
            SCHEDULER_SUBJECT, WorkAssigned(midnight - timedelta(seconds=30), [given])
        )
    own_rung("down")
    models.script(small="Yes.")
    own_rung.use(models.url, role={"quotas": [{"requests": 1, "per": "day"}]}, small=1)
    assert own_rung(*ASK).status == 0
    days = "SELECT window_start, requests, tokens FROM quota_usage WHERE per = 'day' ORDER BY 1"
    assert [tuple(row.values()) for row in own_rung.sql(days)] == [
        ((midnight - timedelta(days=1)).isoformat(), 1, 700),
        (midnight.isoformat(), 1, 120),
    ]
    before = every_row(own_rung)
    own_rung("rebuild")
    assert every_row(own_rung) == before
    assert own_rung.json("quota")[0]["tokens"] == 120


def test_a_call_that_can_never_fit_ends_environment_and_can_be_retried(rung, role):
    role(quotas=[{"tokens": 50, "per": "hour"}])
    done = rung(*ASK, "--json")
    assert (done.status, "never fits the quota" in done.json["reason"]) == (3, True)
    role()
    (again,) = rung.json("retry", done.json["task_id"])["task_ids"]
    assert rung.json("wait", again)["outcome"] == "untested"


def test_a_clients_quota_follows_its_credentials(rung, role, one_day):
    name = role()
    registry = Path(rung.env["RUNG_REGISTRY"])
    limits = {"clients": {name: {"quotas": [{"requests": 1, "per": "day"}]}}}
    registry.write_text(yaml.dump(yaml.safe_load(registry.read_text()) | limits))
    own, rung.env = rung.env, rung.env | rung.json("env", "--client", name)
    batch_id = submit_questions(rung, 2)
    eventually(lambda: is_waiting(rung, batch_id, "quota"))
    rung.env = own
    assert rung(*ASK).status == 0
    assert rung.json("cancel", batch_id)["counts"]["cancelled"] == 1


@pytest.mark.parametrize("as_date", [False, True])
def test_a_429_pauses_the_endpoint_for_its_retry_after(rung, role, models, as_date):
    def throttle(_):
        later = format_datetime(datetime.now(UTC) + timedelta(seconds=2.5), usegmt=True)
        return Say("slow down", status=429, retry_after=later if as_date else "1.5")

    role([throttle, "Yes."], give_up_after_s=60)
    assert rung("wait", submit_questions(rung, 2)).status == 0
    first, *later = models.requests
    assert len(later) == 2 and min(request.at for request in later) - first.at >= 1.49


def test_interactive_work_overtakes_a_batch_between_calls(rung, role, models):
    role(Say("Yes.", hold=(hold := threading.Event())))
    batch_id = submit_questions(rung, 3)
    eventually(lambda: models.requests)
    running = rung.start(*ASK)
    eventually(lambda: any(lane["priority"] == "interactive" for lane in rung.json("top")["queue"]))
    assert "every slot of role" in rung("top").out
    hold.set()
    assert (rung.finish(running).status, rung("wait", batch_id).status) == (0, 0)
    assert ["Why?" in request.prompt for request in models.requests] == [False, True, False, False]


def test_a_paused_batch_starts_nothing_until_it_is_resumed(rung, role, models):
    role(Say("Yes.", hold=(hold := threading.Event())))
    batch_id = submit_questions(rung, 3)
    eventually(lambda: models.requests)
    assert rung("pause", batch_id[:8]).status == 0
    hold.set()
    eventually(lambda: rung.json("report", batch_id)["counts"]["untested"])
    waiting = rung.json("report", batch_id)["tasks"][-1]["task_id"]
    assert rung("why", waiting).out.endswith(", 1 ahead: its batch is paused\n")
    assert "waiting: its batch is paused" in rung("wait", batch_id, "--timeout", "1").err
    assert (len(models.requests), "is a task" in rung("pause", waiting).err) == (1, True)
    rung("resume", batch_id)
    assert (rung("wait", batch_id).status, len(models.requests)) == (0, 3)
    assert "has ended untested" in rung("why", waiting).out


def test_a_deadline_ends_what_is_left_of_a_batch_and_can_be_lifted(rung, role):
    role(["Yes.", Say("Late.", hold=(hold := threading.Event())), "Yes."])
    batch_id = submit_questions(rung, 3, "--deadline", "2s")
    assert [task["cause"] for task in rung.json("wait", batch_id)["tasks"]] == [
        None,
        "deadline",
        "deadline",
    ]
    hold.set()
    assert "--deadline none" in rung("retry", batch_id).err
    rung("resume", batch_id, "--deadline", "none")
    rung("retry", batch_id)
    assert rung.json("wait", batch_id)["counts"]["untested"] == 3


def test_a_batch_stops_at_its_budget_of_tokens(rung, role):
    role(max_tokens=100)
    report = rung.json("wait", submit_questions(rung, 5, "--max-tokens", "450"))
    assert [task["cause"] for task in report["tasks"]] == [None, None, None, "budget", "budget"]


@pytest.mark.parametrize(
    "option", ["--deadline=soon", "--deadline=25:00", "--deadline=2020-01-01", "--max-tokens=0"]
)
def test_a_limit_that_makes_no_sense_is_refused(rung, option):
    done = rung("submit", "tasks.jsonl", option)
    assert (done.status, option.partition("=")[0] in done.err) == (2, True)


def test_cancelling_in_a_gate_ends_the_sandbox_and_frees_the_slot(rung, models, project):
    write(project, {"test_calc.py": f"import time\n\ntime.sleep(600)\n{TEST_CALC}"})
    worker, running = rung.pids()["worker"], rung.start(*FIX_ADD, "--json")

    def sandbox():
        with suppress(psutil.Error):
            return [p for p in family(worker) if "rung_report" in p.cmdline()]
        return []

    processes = eventually(sandbox)
    rung("cancel", task_id := rung.json("list")[-1]["task_id"])
    assert eventually(lambda: not alive(processes), timeout_s=10)
    assert (rung.finish(running).json["outcome"], rung.json("hosts")[0]["running"]) == (
        "cancelled",
        0,
    )
    assert [event["type"] for event in rung.events(task_id)][-2:] == [
        "rung.cancel.requested.v1",
        "rung.task.ended.v1",
    ]


def test_cancelling_while_queued_or_generating_gives_one_ending_and_no_late_patch(
    rung, role, models
):
    role([Say(RIGHT, hold=(hold := threading.Event())), "Yes."])
    batch_id = submit_questions(rung, 2)
    eventually(lambda: models.requests)
    report = rung.json("cancel", batch_id)
    assert rung(*ASK).status == 0, "the only slot is free, though the first call never came back"
    hold.set()
    for task in report["tasks"]:
        assert [
            (end["outcome"], end["patch"]) for end in rung.data(task["task_id"], "task.ended")
        ] == [("cancelled", None)]
        assert rung.data(task["task_id"], "llm.responded") == []


def test_parallel_steps_that_finish_out_of_order_replay_under_any_hash_seed(rung, role, project):
    role(lambda request: Say("Done.", delay_s=0.3 * ("Do S1" in request.prompt)), slots=3)
    steps = [step(f"S{n}", f"note {n}", depends_on=[]) for n in (1, 2, 3)]
    write(
        project,
        {
            "task.json": json.dumps(
                task_ir(*steps, step("S4", "sum", depends_on=["S1", "S2", "S3"]))
            )
        },
    )
    task_id = rung.json("run", "task.json")["task_id"]
    assert [done["step_id"] for done in rung.data(task_id, "step.finished")][2:] == ["S1", "S4"]
    for seed in "12":
        rung.env["PYTHONHASHSEED"] = seed
        assert rung.installed("replay", task_id, "--json").json["identical"]


def test_a_finished_batch_calls_its_command_and_its_webhook(rung, role, models):
    role()
    hooks = {"command": "cat > told; echo $RUNG_BATCH_ID >> told", "webhook": f"{models.url}/hook"}
    write(rung.home, {"stack.yaml": yaml.dump({"batch_finished": hooks})})
    try:
        batch_id = submit_questions(rung, 2)
        (news,) = eventually(lambda: models.hooks)
    finally:
        (rung.home / "stack.yaml").unlink()
    assert (news["batch_id"], news["counts"]) == (batch_id, {"untested": 2})
    assert (
        rung.home / "told"
    ).read_text() == f"{json.dumps(news, separators=(',', ':'))}{batch_id}\n"
