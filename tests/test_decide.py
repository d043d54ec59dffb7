"""Each test reads: this history, then this decision."""

from dataclasses import replace
from functools import reduce

from histories import a_step, call, check, ladder, reply, submitted
from hypothesis import given
from hypothesis import strategies as st

from rung.consumers.dispatcher.choosing import Choice
from rung.consumers.dispatcher.decide import Call, End, FinishStep, ReadReply, RunGates, decide
from rung.consumers.dispatcher.state import evolve
from rung.events.base import Blob
from rung.events.calls import LlmFailed
from rung.events.gates import GateFinished
from rung.events.pinned import Budget, Limit
from rung.events.scheduling import WorkRefused
from rung.events.task import (
    CancelRequested,
    CandidateMade,
    ReplyRefused,
    RungSkipped,
    StepFinished,
)


def called(n, rung=0, repairs=None, step="S1"):
    return call("t", f"{step}/{n}", rung, step, n, repairs)


def replied(n, step="S1"):
    return reply("t", f"{step}/{n}")


def no_reply(n, cause, step="S1"):
    return LlmFailed("t", f"{step}/{n}", cause=cause, reason="silence", host="h", duration_s=1)


def made(n, step="S1"):
    return CandidateMade("t", step_id=step, attempt=n, edits={f"{step}.py": Blob(str(n), 1)})


def requested(purpose, step=None, n=None):
    return check("t", f"{purpose}/{step}/{n}", purpose, step, n)


def verdict(work_id, status, fixed=()):
    fields = {"gate": "unit", "summary": "so", "last": True, "host": "h", "duration_s": 1}
    return GateFinished("t", work_id, status=status, fixed=list(fixed), **fields)


def checked(status, purpose="final", step=None, n=None, fixed=()):
    request = requested(purpose, step, n)
    return [request, verdict(request.work_id, status, fixed)]


def judged(n, status, fixed=()):
    return [replied(n), made(n), *checked(status, "final", "S1", n, fixed)]


def failed(n, **how):
    return [called(n, **how), *judged(n, "failed")]


def finished(n=1, step="S1"):
    return StepFinished("t", [], step_id=step, attempt=n)


def done(step):
    return [called(1, step=step), replied(1, step), made(1, step), finished(1, step)]


def a_call(step, rung, repairs=None, tokens_left=None):
    return Call(step, Choice(rung, repairs), tokens_left)


def after(task, *events):
    """The decision, without a call's wave."""
    due = decide(reduce(evolve, [task, *checked("failed", "baseline"), *events], None))
    return replace(due, choice=replace(due.choice, wave=0)) if isinstance(due, Call) else due


def test_the_gates_run_once_before_the_first_call():
    task = evolve(None, submitted())
    assert decide(task) == RunGates("baseline")
    assert decide(evolve(task, requested("baseline"))) is None
    assert after(submitted()) == a_call("S1", 0)


def test_a_baseline_that_cannot_run_ends_the_task_before_any_call():
    task = reduce(evolve, [submitted(), *checked("error", "baseline")], None)
    assert decide(task) == End("environment", "unit", "unit: so")


def test_a_reply_is_read_then_judged_then_wins():
    assert after(submitted(), called(1)) is None
    assert after(submitted(), called(1), replied(1)) == ReadReply("S1", 1)
    assert after(submitted(), called(1), replied(1), made(1)) == RunGates("final", "S1", 1)
    assert after(submitted(), called(1), *judged(1, "passed")) == FinishStep("S1", 1)


def test_only_a_fixed_test_makes_a_task_verified():
    assert (
        after(submitted(), called(1), *judged(1, "passed", ["x"]), finished()).outcome == "verified"
    )
    assert after(submitted(), called(1), *judged(1, "passed"), finished()).outcome == "untested"


def test_a_rung_alternates_repairs_and_fresh_samples():
    task = submitted(a_step(ladder=ladder(attempts=4)))
    assert after(task, *failed(1)) == a_call("S1", 0, repairs=1)
    assert after(task, *failed(1), *failed(2, repairs=1)) == a_call("S1", 0)


def test_a_sampling_rung_hears_only_why_a_reply_was_refused():
    task = submitted(a_step(ladder=ladder(retry="sample")))
    refused = ReplyRefused("t", step_id="S1", attempt=1, reason="no code")
    assert after(task, *failed(1)) == a_call("S1", 0)
    assert after(task, called(1), replied(1), refused) == a_call("S1", 0, repairs=1)


def test_a_step_climbs_when_its_rung_is_spent_and_fails_at_the_top():
    assert after(submitted(), *failed(1), *failed(2)) == a_call("S1", 1)
    spent = [*failed(1), *failed(2), *failed(3, rung=1), *failed(4, rung=1)]
    assert after(submitted(), *spent) == End(
        "failed", "unit", "the ladder ran out; S1: large: unit: so"
    )


def test_a_step_climbs_past_a_rung_whose_window_is_too_small():
    assert after(submitted(), RungSkipped("t", step_id="S1", rung=0, reason="big")) == a_call(
        "S1", 1
    )


def test_only_a_failure_of_the_model_climbs():
    task = submitted(a_step(ladder=ladder(attempts=1)))
    assert after(task, called(1), no_reply(1, "model")) == a_call("S1", 1)
    assert after(task, called(1), no_reply(1, "environment")).outcome == "environment"
    assert after(task, called(1), *judged(1, "error")).outcome == "environment"


def test_work_that_the_scheduler_gives_up_ends_the_task_once_no_other_sample_can_win():
    task = submitted(a_step(ladder=ladder(samples=2)))
    spent = WorkRefused("t", "S1/2", cause="budget", reason="spent")
    assert after(task, called(1), called(2), spent) is None
    assert after(task, called(1), called(2), spent, *judged(1, "passed")) == FinishStep("S1", 1)
    assert after(task, called(1), called(2), spent, *judged(1, "failed")) == End(
        "failed", "budget", "small: spent"
    )
    poison = WorkRefused("t", "final/S1/1", cause="quarantine", reason="")
    assert after(task, *failed(1)[:-1], poison).outcome == "environment"


def test_samples_fly_together_and_the_climb_waits_for_the_last():
    task = submitted(a_step(ladder=ladder(samples=2)))
    assert after(task, called(1)) == a_call("S1", 0)
    assert after(task, called(1), called(2), *judged(2, "failed")) is None
    assert after(task, called(1), called(2), *judged(2, "passed")) == FinishStep("S1", 2)


def test_a_budget_of_calls_lets_the_last_one_finish():
    task = submitted(a_step(ladder=ladder(samples=2)), budget=Budget(calls=1))
    assert after(task, called(1)) is None
    assert "budget of 1 calls" in after(task, *failed(1)).reason


def test_a_budget_of_tokens_counts_calls_in_flight_at_their_most():
    task = submitted(a_step(ladder=ladder(samples=2, retry="sample")), budget=Budget(tokens=200))
    assert after(task, called(1)) is None
    assert after(task, *failed(1)) == a_call("S1", 0, tokens_left=100)
    assert "budget of 200 tokens" in after(task, *failed(1), *failed(2)).reason


def test_steps_wait_for_their_dependencies_and_their_group():
    steps = [a_step("S1", check=None), a_step("S2"), a_step("S3", after=["S1"])]
    assert after(submitted(*steps), called(1)) == a_call("S2", 0)
    assert after(submitted(*steps, limits=[Limit(["S1", "S2"], 1)]), called(1)) is None
    assert after(submitted(*steps), *done("S1"), called(1, step="S2")) == a_call("S3", 0)


def test_finished_steps_are_judged_together_and_repaired_if_they_fail():
    task = submitted(
        a_step("S1", check=None),
        a_step("S2", check=None),
        repair=a_step("repair", after=["S1", "S2"]),
    )
    both = [*done("S1"), *done("S2")]
    assert after(task, *both) == RunGates("final")
    assert after(task, *both, *checked("passed", fixed=["x"])).outcome == "verified"
    assert after(task, *both, *checked("failed")) == a_call("repair", 0)


def test_cancelling_ends_a_task_even_with_a_winner_at_hand():
    assert (
        after(submitted(), called(1), *judged(1, "passed"), CancelRequested("t")).outcome
        == "cancelled"
    )


@given(st.data(), st.integers(1, 3), st.integers(1, 3), st.none() | st.integers(1, 9))
def test_whatever_comes_back_in_whatever_order_a_task_ends_within_its_limits(
    data, attempts, samples, calls
):
    rungs = ladder(attempts, samples)
    steps = [
        a_step(id, ladder=rungs, check=data.draw(st.sampled_from(["step", None])))
        for id in ("S1", "S2", "S3")
    ]
    limits, repair = [Limit(["S1", "S2", "S3"], 2)], a_step("repair", ladder=rungs)
    task = evolve(None, submitted(*steps, limits=limits, repair=repair, budget=Budget(calls=calls)))
    while not isinstance(decision := decide(task), End):
        match decision:
            case Call(step, Choice(rung, repairs)):
                event = called(len(task.steps[step].attempts) + 1, rung, repairs, step)
            case ReadReply(step, n):
                event = made(n, step)
            case RunGates(purpose, step, n):
                event = requested(purpose, step, n)
            case FinishStep(step, n):
                event = finished(n, step)
            case None:
                assert task.open_work, "the task waits for nothing"
                work_id = data.draw(st.sampled_from(task.open_work))
                if attempt := task.calls.get(work_id):
                    n, step = attempt.number, attempt.call.step_id
                    event = data.draw(
                        st.sampled_from([replied(n, step), no_reply(n, "model", step)])
                    )
                else:
                    event = verdict(work_id, data.draw(st.sampled_from(["passed", "failed"])))
        evolve(task, event)
        assert len(task.calls) <= (calls or 99)
        assert sum(progress.running for progress in task.steps.values()) <= 2
        for progress in task.steps.values():
            assert len(progress.open_work) <= samples
            assert len(progress.attempts) <= 2 * attempts
    assert (decision.outcome == "untested") == all(p.winner for p in task.steps.values())
