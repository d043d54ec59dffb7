"""The scheduler's pure rules. Each test reads: these events, this time, then these words."""

from collections import Counter
from datetime import UTC, datetime

import msgspec
import pytest
from histories import call, check, joined, record, reply, submitted

from rung.consumers.scheduler import explain
from rung.consumers.scheduler.board import Board
from rung.consumers.scheduler.decide import decide
from rung.consumers.scheduler.evolve import evolve
from rung.consumers.scheduler.placing import PATIENCE_S, SEARCH_PATIENCE_S
from rung.consumers.scheduler.sight import Sight
from rung.consumers.scheduler.turns import AGEING_S, QUIET_S
from rung.events.base import Need, WorkRequest
from rung.events.batches import (
    BatchFinished,
    BatchLimited,
    BatchPaused,
    BatchResumed,
    BatchSubmitted,
)
from rung.events.checkpoints import JobRequested
from rung.events.hosts import Gpu, HostDrained, HostLeft
from rung.events.live import Answer
from rung.events.scheduling import (
    LeasesExpired,
    LimitsSet,
    Quota,
    RoleLimits,
    WorkAssigned,
    WorkDeferred,
    WorkRefused,
    WorkYielded,
)
from rung.events.task import TaskEnded

LEASE_S = 15
MIDNIGHT = datetime(2027, 1, 1, tzinfo=UTC).timestamp()


class Run:
    """Each task has one piece of work, with the task's own id."""

    def __init__(self, slots=1, quotas=(), clients=None):
        self.board, self.seq, self.now = Board(), 0, MIDNIGHT - 7200
        self.silent_s, self.lacks, self.refused, self.log = Counter(), {}, {}, []
        limits = LimitsSet(roles={"small": RoleLimits(slots, list(quotas))}, clients=clients or {})
        self.see(joined("a", url=100), limits)

    def see(self, *events):
        for event in events:
            self.seq += 1
            self.log.append(record(self.seq, event, self.now))
            evolve(self.board, self.log[-1])

    def want(self, ids, work=call, tokens=200, **task):
        for id in ids.split() if isinstance(ids, str) else ids:
            self.see(
                submitted(task_id=id, **task),
                call(id, id, tokens=tokens) if work is call else work(id, id),
            )

    def sight(self):
        hosts = [host.joined for host in self.board.hosts.values()]
        answers = {
            h.worker: dict.fromkeys(self.board.queues, Answer(self.seq, self.lacks.get(h.name)))
            for h in hosts
        }
        return Sight(self.now, {h.worker: self.silent_s[h.name] for h in hosts}, answers, LEASE_S)

    def turn(self):
        """Say all that is due, and give the host of each work that was assigned."""
        given = {}
        while words := decide(self.board, self.sight()):
            assert words == decide(self.board, self.sight()), "deciding must change nothing"
            self.see(*words)
            for word in words:
                if isinstance(word, WorkAssigned):
                    given |= {a.work_id: a.worker.partition("/")[0] for a in word.assignments}
                elif isinstance(word, WorkRefused):
                    self.refused[word.work_id] = f"{word.cause}: {word.reason}"
        return given

    def answer(self, id, tokens=100):
        self.see(
            reply(id, id, self.board.leases[id].seq, tokens),
            TaskEnded(id, [], outcome="untested", reason=""),
        )

    def fail(self, id, **how):
        self.see(WorkDeferred(id, id, self.board.leases[id].seq, reason="it is down", **how))

    def serve(self, turns, each_s=1):
        order = []
        for _ in range(turns):
            (id,) = self.turn()
            self.now += each_s
            self.answer(id)
            order.append(id)
        return order

    def why(self, id):
        return explain.why(self.board, self.sight(), id)["work"][0]

    def restart(self):
        self.board = msgspec.json.decode(msgspec.json.encode(self.board), type=Board)


def many(prefix, count):
    return [f"{prefix}{number}" for number in range(count)]


def test_a_role_runs_no_more_than_its_slots_and_the_oldest_task_first():
    run = Run(slots=2)
    run.see(submitted(task_id="old"))
    run.want("x y")
    run.see(call("old", "old"))
    assert list(run.turn()) == ["old", "x"]
    assert (run.turn(), run.why("y")["state"]) == ({}, "slot")
    run.restart()
    run.answer("x")
    assert list(run.turn()) == ["y"]


def test_withdrawn_work_frees_its_slot_or_never_starts():
    run = Run()
    run.want("x y z")
    run.turn()
    run.see(*(TaskEnded(id, [id], outcome="cancelled", reason="") for id in "xy"))
    assert list(run.turn()) == ["z"]


def test_interactive_work_overtakes_batches_however_old_they_are_and_however_slow_their_calls():
    run = Run()
    for batch in "abc":
        run.want(many(batch, 9), batch_id=batch)
    run.serve(7, each_s=10 * AGEING_S)
    (running,) = run.turn()
    run.now += 5 * AGEING_S
    run.want("urgent", priority="interactive")
    run.now += 5 * AGEING_S
    run.answer(running)
    assert list(run.turn()) == ["urgent"]


def test_endless_interactive_work_starves_no_batch():
    run = Run()
    run.want("b0 b1 b2", batch_id="b")
    run.want(many("i", 100), priority="interactive")
    order = run.serve(40, each_s=AGEING_S / 10)
    assert [id for id in order if id[0] == "b"] == ["b0", "b1", "b2"]
    assert order.index("b0") >= 10


@pytest.mark.parametrize("slots", [1, 4])
def test_a_small_late_batch_takes_turns_with_a_large_one(slots):
    run = Run(slots)
    run.want(many("a", 100), batch_id="a")
    run.now += 1
    run.want(many("b", 10), batch_id="b")
    running, order = [], []
    while len(order) < 20:
        running += run.turn()
        run.now += 1
        order.append(running.pop(0))
        run.answer(order[-1])
    assert 9 <= sum(id[0] == "b" for id in order) <= 10


def test_with_1000_tokens_left_five_of_twenty_calls_start_and_the_same_after_a_restart():
    run = Run(slots=20, quotas=[Quota("hour", tokens=1000)])
    run.want(many("t", 20))
    assert len(run.turn()) == 5
    run.restart()
    assert run.turn() == {}
    assert run.why("t5")["until"].timestamp() == MIDNIGHT - 3600
    run.answer("t0", tokens=60)
    assert run.turn() == {}
    run.answer("t1", tokens=60)
    assert list(run.turn()) == ["t5"], "what a call did not use comes back"
    run.now += 3600
    assert len(run.turn()) == 5


def test_a_lost_call_is_charged_in_full_and_a_call_that_never_left_is_not():
    run = Run(quotas=[Quota("day", requests=2)])
    run.want("x")
    run.turn()
    run.fail("x", spent="nothing")
    run.now += 1
    for start in (2, 3):
        assert run.turn() == {"x": "a"}
        run.see(joined("a", start))
    assert (run.turn(), run.why("x")["state"]) == ({}, "quota")
    assert explain.overview(run.board, run.sight())["quotas"][0]["tokens"] == 400


def test_a_call_that_ends_after_midnight_settles_in_the_day_that_it_began():
    run = Run(slots=9, quotas=[Quota("day", tokens=200)])
    run.now = MIDNIGHT - 1
    run.want("x y z")
    assert list(run.turn()) == ["x"]
    run.now += 2
    run.answer("x", tokens=50)
    assert list(run.turn()) == ["y"]


def test_a_clients_quota_holds_up_no_other_client_and_what_never_fits_is_given_up():
    run = Run(slots=9, clients={"ci": [Quota("minute", requests=1, tokens=500)]})
    run.want("huge", client="ci", tokens=501)
    run.want("c1 c2", client="ci")
    run.want("mine")
    assert set(run.turn()) == {"c1", "mine"}
    assert "never fits the quota of client ci" in run.refused["huge"]


def test_a_429_pauses_its_endpoint_for_as_long_as_it_asks():
    run = Run(slots=2)
    run.want("x y z")
    run.turn()
    run.fail("x", throttled=True, retry_after_s=90)
    run.answer("y")
    run.now += 89
    assert (run.turn(), run.why("z")["state"]) == ({}, "server")
    run.now += 2
    assert list(run.turn()) == ["x", "z"]


def test_a_failing_server_is_tried_ever_less_often_with_one_call_until_the_work_is_given_up():
    run, tries = Run(slots=3), []
    run.want("x y z", batch_id="b")
    for id in run.turn():
        run.fail(id)
    started = run.now
    while not run.refused:
        run.now += 0.5
        for id in run.turn():
            tries.append(run.now - started)
            run.fail(id)
    assert tries[:5] == [0.5, 1.5, 3.5, 7.5, 15.5]
    assert PATIENCE_S <= tries[-1] < PATIENCE_S + 60
    assert set(run.refused.values()) == {"model: for 600 s, it is down"}


def test_a_night_without_the_stack_does_not_count_against_a_server():
    run = Run()
    run.want("x", batch_id="b")
    for _ in range(2):
        run.fail(*run.turn())
        run.now += 36_000
    assert (run.turn(), run.refused) == ({"x": "a"}, {})


def test_a_call_that_alone_makes_its_server_fail_is_given_up_and_the_others_go_on():
    run = Run()
    run.want("bad")
    for number in range(12):
        run.want([f"good{number}"])
        for _ in range(2):
            run.now += 1
            for id in run.turn():
                run.fail(id) if id == "bad" else run.answer(id)
    assert list(run.refused) == ["bad"] and list(run.board.tasks) == ["bad"]


def test_a_host_that_cannot_reach_a_server_leaves_it_to_one_that_can():
    run = Run()
    run.see(joined("b", url=1))
    run.want("x")
    assert run.turn() == {"x": "a"}
    run.fail("x")
    assert run.turn() == {"x": "b"}


def test_work_goes_to_a_host_that_can_do_it_and_is_given_up_only_if_none_ever_will():
    run = Run()
    run.see(joined("b"))
    run.lacks["a"] = "no such interpreter"
    run.want("x y", work=check)
    assert run.turn() == {"x": "b"}
    run.see(HostLeft("b/1"))
    assert (run.turn(), run.why("x")["reason"]) == ({}, "b is gone, and a: no such interpreter")
    run.now += 10 * PATIENCE_S
    assert (run.turn(), run.refused) == ({}, {}), "time in which nobody listened does not count"
    run.silent_s["b"] = PATIENCE_S
    run.turn()
    assert run.refused["x"] == "host: no host can do it. a: no such interpreter"


def test_a_drained_host_finishes_its_work_and_gets_no_more():
    run = Run(slots=9)
    run.want("x")
    run.turn()
    run.see(HostDrained("a", True))
    run.want("y")
    run.now += 10 * PATIENCE_S
    assert (run.turn(), run.refused, list(run.board.leases)) == ({}, {}, ["x"])
    run.see(HostDrained("a", False))
    assert run.turn() == {"y": "a"}


def test_a_silent_hosts_work_moves_on_when_its_lease_ends_and_keeps_its_place():
    run = Run()
    run.want("x y", work=check)
    run.turn()
    run.silent_s["a"] = LEASE_S
    run.see(joined("b", gates=0))
    assert run.turn() == {}
    run.silent_s["a"] += 1
    run.see(joined("b", 2))
    assert run.turn() == {"x": "b"}


def test_work_that_kills_every_worker_is_quarantined_and_the_work_beside_it_is_not():
    run = Run(slots=9)
    run.want("x poison y")
    for start in range(2, 12):
        given = run.turn()
        if "poison" in given:
            run.see(joined("a", start))
        else:
            list(map(run.answer, given))
    assert (list(run.refused), list(run.board.tasks)) == (["poison"], ["poison"])
    assert run.refused["poison"].startswith("quarantine: 4 workers died")


def test_stopping_a_worker_never_leads_to_quarantine():
    run = Run()
    run.want("x")
    for start in range(1, 10):
        assert run.turn() == {"x": "a"}
        run.see(HostLeft(f"a/{start}"), joined("a", start + 1))


def test_a_batch_can_be_paused_and_ends_at_its_deadline_with_what_is_running():
    run = Run()
    run.see(BatchLimited("b", deadline=datetime.fromtimestamp(MIDNIGHT, UTC)), BatchPaused("b"))
    run.want("x y", batch_id="b")
    assert (run.turn(), run.why("b")["reason"]) == ({}, "its batch is paused")
    run.see(BatchResumed("b"))
    assert list(run.turn()) == ["x"]
    run.now = MIDNIGHT
    run.turn()
    assert run.refused == dict.fromkeys("xy", "deadline: the batch's deadline passed")


def test_a_batchs_budget_counts_running_calls_at_their_most():
    run = Run(slots=9)
    run.see(BatchLimited("b", max_tokens=500))
    run.want("w x y z", batch_id="b")
    assert (list(run.turn()), run.refused) == (["w", "x"], {})
    run.answer("w", tokens=100)
    assert list(run.turn()) == ["y"]
    run.answer("x", tokens=200)
    run.answer("y", tokens=100)
    assert (run.turn(), list(run.refused)) == ({}, ["z"])


def test_a_batch_finishes_once_when_its_last_task_ends_even_one_older_than_the_batch():
    run = Run(slots=2)
    run.want("older")
    run.want("x", batch_id="b")
    run.see(BatchSubmitted(batch_id="b", task_ids=["older", "x"]))
    run.turn()
    run.answer("x")
    assert decide(run.board, run.sight()) == []
    run.answer("older")
    assert decide(run.board, run.sight()) == [BatchFinished("b")]
    run.turn()
    run.see(BatchSubmitted(batch_id="b", task_ids=["older", "x"]))
    assert decide(run.board, run.sight()) == []


def test_a_pick_looks_at_no_more_work_in_a_long_queue_than_in_a_short_one():
    class Counting(dict):
        looks = 0

        def get(self, key):
            self.looks += 1
            return super().get(key)

    def looks(count):
        run = Run(slots=2)
        run.want(many("t", count), batch_id="b")
        run.board.work = Counting(run.board.work)
        run.turn()
        return run.board.work.looks

    assert 0 < looks(10) == looks(2000)


def test_an_outage_that_is_long_past_ends_nothing_that_was_paused_through_it():
    run = Run()
    run.see(BatchPaused("p"))
    run.want("paused", batch_id="p")
    run.want("x", batch_id="b")
    while not run.refused:
        run.now += 10
        list(map(run.fail, run.turn()))
    run.now += 8 * 3600
    run.see(BatchResumed("p"))
    run.fail(*run.turn())
    assert (run.turn(), list(run.refused)) == ({}, ["x"])


def test_one_blip_seen_from_many_hosts_is_not_blamed_on_the_call():
    run = Run()
    run.see(*map(joined, "bcdefg"))
    run.want("x")
    for _ in range(7):
        run.fail(*run.turn())
    assert (run.turn(), run.refused) == ({}, {})


def test_the_newest_batch_steers_the_tasks_that_it_repeats():
    run = Run(slots=9)
    run.see(BatchPaused("old"))
    run.want("x y", batch_id="old")
    run.see(BatchPaused("new"), BatchResumed("old"), BatchSubmitted(batch_id="new", task_ids=["x"]))
    assert list(run.turn()) == ["y"]
    run.see(BatchResumed("new"))
    assert list(run.turn()) == ["x"]


def test_small_calls_do_not_starve_a_large_one_under_a_quota():
    run, started = Run(slots=9, quotas=[Quota("minute", tokens=1000)]), []
    run.want(many("small", 50), batch_id="s")
    run.want("large", batch_id="l", tokens=900)
    for minute in range(5):
        run.want([f"urgent{minute}"], priority="interactive")
        started += (given := run.turn())
        for id in given:
            run.answer(id, tokens=200)
        run.now += 60
    assert "large" in started


def test_work_that_must_run_alone_gets_its_turn_on_busy_hosts():
    run = Run()
    run.want("suspect", batch_id="s")
    for start in (2, 3):
        run.turn()
        run.see(joined("a", start))
    run.see(HostDrained("a", True))
    run.turn()
    run.see(joined("b"), HostDrained("a", False))
    run.want(many("check", 40), work=check, batch_id="o")
    run.want(many("call", 40), batch_id="o")
    run.board.queues[check("", "").need.key].served_at -= 1
    running = []
    for _ in range(10):
        running += run.turn()
        run.now += 1
        if "suspect" in running:
            return
        run.answer(running.pop(0))
    pytest.fail("it starves")


def job(task_id, work_id):
    return JobRequested(task_id, work_id, Need("training", "a/b"), 0)


def local_call(task_id, work_id):
    need = Need("local", "a/b", "small", model="m")
    return msgspec.structs.replace(call(task_id, work_id), need=need)


def with_trainers(*hosts):
    run = Run()
    for name, gpus in hosts:
        slots = {"gates": 1, "local": 1, "training": 1}
        run.see(msgspec.structs.replace(joined(name, start=2), slots=slots, gpus=gpus))
    return run


def test_a_job_goes_to_a_gpu_and_waits_for_it():
    run = with_trainers(("a", []), ("b", [Gpu("Card", 24_000)]))
    run.want("j1 j2", job)
    assert run.turn() == {"j1": "b"}


def test_a_job_yields_only_to_a_call_that_no_other_host_takes_and_goes_on_when_it_is_quiet():
    run = with_trainers(("a", []), ("b", [Gpu("Card", 24_000)]))
    run.want("j", job)
    assert run.turn() == {"j": "b"}
    run.want("c1", local_call)
    assert (run.turn(), run.board.leases["j"].is_yielding) == ({"c1": "a"}, False)
    run.want("c2", local_call, priority="interactive")
    assert (run.turn(), run.board.leases["j"].is_yielding) == ({}, True)
    run.see(WorkYielded("j", "j", run.board.leases["j"].seq))
    assert run.turn() == {"c2": "b"}
    run.answer("c2")
    assert (run.turn(), run.why("j")["reason"]) == ({}, "calls to local models go before training")
    run.now += QUIET_S + 1
    assert run.turn() == {"j": "b"}


def test_a_job_that_was_lost_twice_keeps_no_check_from_its_host():
    run = with_trainers(("a", []))
    run.want("j", job)
    for _ in range(2):
        run.turn()
        run.see(LeasesExpired(["j"]))
    run.want("g", check)
    assert run.turn() == {"j": "a", "g": "a"}


def test_a_search_with_checkpoints_is_given_up_soon_if_no_worker_runs():
    run = Run()
    run.want("s", lambda task_id, id: WorkRequest(task_id, id, Need("context", ""), 0))
    run.silent_s["a"] = 5
    assert (run.turn(), run.refused) == ({}, {})
    run.now += SEARCH_PATIENCE_S + 1
    assert (run.turn(), run.refused) == ({}, {"s": "host: no worker is running"})
