import msgspec

from rung.consumers.scheduler.board import Board, decide, evolve
from rung.events.base import Withdrawal, WorkRequest, WorkResult
from rung.events.envelope import Record
from rung.events.live import Heartbeat
from rung.events.scheduling import LeasesExpired

CALLER = Heartbeat("a/1", "a", "calls", 10)
JUDGE = Heartbeat("b/1", "b", "gates", 1)


class Run:
    def __init__(self, *events):
        self.board, self.seq = Board(slots={"small": 2}), 0
        self.see(*events)

    def see(self, *events):
        for event in events:
            self.seq += 1
            evolve(self.board, Record(self.seq, "", {}, event))

    def assign(self, workers=(CALLER, JUDGE)):
        event = decide(self.board, workers, lost=[])
        assert event == decide(self.board, workers, lost=[]), "deciding must change nothing"
        self.see(*filter(None, [event]))
        return {a.work_id: a.worker for a in event.assignments} if event else {}


def wanted(id, pool="small", priority="batch"):
    return WorkRequest("t", id, pool, priority, 0)


def test_a_pool_runs_no_more_than_its_slots_oldest_first():
    run = Run(wanted("x"), wanted("y"), wanted("z"))
    assert list(run.assign()) == ["x", "y"]
    assert run.assign() == {}
    run.see(WorkResult("t", "x"))
    assert list(run.assign()) == ["z"]


def test_work_waits_for_a_worker_of_its_kind_with_a_free_slot():
    run = Run(wanted("x", "gates"), wanted("y", "gates"))
    assert run.assign([CALLER]) == {}
    assert run.assign() == {"x": JUDGE.id}


def test_interactive_work_goes_first():
    run = Run(wanted("x"), wanted("y"), wanted("z", priority="interactive"))
    assert list(run.assign()) == ["z", "x"]


def test_withdrawn_work_frees_its_slot_or_never_starts():
    run = Run(*map(wanted, "wxyz"))
    run.assign()
    run.see(Withdrawal("t", ["w", "y"]))
    assert list(run.assign()) == ["z"]


def test_a_lost_workers_work_keeps_its_place():
    run = Run(wanted("x", "gates"), wanted("y", "gates"))
    run.assign()
    assert decide(run.board, [], lost=[JUDGE.id]) == LeasesExpired(["x"])
    run.see(LeasesExpired(["x"]))
    assert run.assign([Heartbeat("b/2", "b", "gates", 1)]) == {"x": "b/2"}


def test_a_stored_board_goes_on_where_it_was():
    run = Run(*map(wanted, "xyz"))
    run.assign()
    run.board = msgspec.json.decode(msgspec.json.encode(run.board), type=Board)
    run.see(WorkResult("t", "y"), wanted("later"))
    assert list(run.assign()) == ["z"]
