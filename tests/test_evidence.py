"""The pure rules of learning: rewards, statistics, canaries, and when a run is due."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from histories import BLOB, record
from msgspec.structs import replace
from scipy import stats

from rung.consumers.canary.consumer import observed
from rung.consumers.canary.judging import LAST_TASKS, Observation, Stage
from rung.consumers.coach import register
from rung.consumers.coach.occasions import due
from rung.consumers.coach.rebuilds import Score, reward
from rung.consumers.coach.statistics import compared, verdict_on
from rung.consumers.parts.learning import rollouts
from rung.events.checkpoints import Checkpoint
from rung.events.rollouts import CheckpointChosen, ContextRefined, RolledBack, RolloutAdvanced
from rung.events.scheduling import WorkRefused
from rung.events.task import TaskEnded
from rung.events.training import (
    CanarySetScored,
    PhaseFinished,
    TrainingEnded,
    TrainingStarted,
    WorkGathered,
)
from rung.schemas.training import Continuous

OLD, NEW = (Checkpoint(name, "writer", "a/b", BLOB) for name in ("old", "new"))
# Student's own example, of 1908: hours of sleep gained with two drugs.
SLEEP = (
    [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4],
    [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0],
)


def compare(own, other, rival="base", deciding=True):
    pairs = list(zip(own, other, strict=True))
    return compared(pairs, metric="pass rate", rival=rival, deciding=deciding)


def test_the_reward_is_the_stated_sum():
    scores = {"a": Score("", 1.0, 1.0), "b": Score("", 0.5, 0.5)}
    assert reward(scores) == pytest.approx(0.75 - 0.3 * 0.0625 + 0.2 * 0.75 + 0.1 * 0.5)


def test_students_example_gives_the_published_figures():
    it = compare(*SLEEP)
    assert (it.t, it.p, it.effect) == pytest.approx((4.0621, 0.002833, 1.2846), rel=1e-3)
    assert (it.low, it.high) == pytest.approx((0.7001, 2.4599), rel=1e-3)


@pytest.mark.parametrize("size", [2, 3, 12, 400])
def test_the_paired_test_agrees_with_scipy(size):
    chance = random.Random(size)
    own, other = ([chance.random() + lead for _ in range(size)] for lead in (0.1, 0))
    it, expected = compare(own, other), stats.ttest_rel(own, other)
    assert (it.t, it.p) == pytest.approx((expected.statistic, expected.pvalue))
    assert (it.low, it.high) == pytest.approx(tuple(expected.confidence_interval(0.95)))


def test_the_power_is_how_often_scipys_test_finds_an_effect_of_that_size():
    it = compare([own - 0.8 for own in SLEEP[0]], SLEEP[1])
    draws = stats.norm(it.effect).rvs((20_000, it.pairs), random_state=0)
    found = (stats.ttest_1samp(draws, 0, axis=1).pvalue < 0.05).mean()
    assert 0.3 < it.power < 0.7 and it.power == pytest.approx(found, abs=0.01)


def test_a_checkpoint_wins_only_if_it_clearly_beats_every_rival_with_a_vote():
    ahead, behind = compare(*SLEEP), compare(*SLEEP[::-1], rival="people", deciding=False)
    level = compare([0, 1] * 10, [1, 0] * 10, rival="names")
    assert verdict_on([ahead, behind]) == ("better", "it beats base")
    assert verdict_on([ahead, level]) == ("not enough evidence", "it does not clearly beat names")
    assert verdict_on([level, compare(*SLEEP[::-1])]) == ("worse", "it does worse than base")


def test_a_writer_that_only_holds_its_own_is_worse_if_its_loss_has_risen():
    level, higher = compare([0, 1] * 10, [1, 0] * 10), compare(*SLEEP, deciding=False)
    loss = replace(higher, metric="loss")
    assert [verdict_on([it, loss])[0] for it in (level, compare(*SLEEP))] == ["worse", "better"]


@pytest.mark.parametrize("size", [0, 1, 3])
def test_a_few_pairs_prove_nothing_however_alike(size):
    assert verdict_on([compare([1] * size, [0] * size)])[0] == "not enough evidence"


def at(percent, checkpoint=NEW, least=100):
    return RolloutAdvanced(checkpoint=checkpoint, percent=percent, least_sample=least, reason="")


def test_a_stage_takes_its_share_keeps_its_tasks_and_leaves_the_rest_to_the_one_before():
    def takers(percent):
        chosen = {n: rollouts.choose([at(100, OLD), at(percent)], f"{n}") for n in range(5000)}
        assert {it.checkpoint for it in chosen.values()} <= {OLD, NEW}
        return {n for n, it in chosen.items() if it.checkpoint == NEW}

    tenth, half, every = map(takers, rollouts.STAGES)
    assert tenth < half < every
    assert [len(it) for it in (tenth, half, every)] == pytest.approx([500, 2500, 5000], rel=0.1)


def test_a_rollback_returns_to_the_checkpoint_that_was_in_full_use():
    state = {}
    for event in (at(100, OLD), at(10), at(50), at(100), RolledBack(checkpoint=NEW, reason="")):
        rollouts.evolve(state, record(1, event, 0))
    assert state == {"writer": [at(100, OLD)]}


def roll_out(seed, passes=0.0, errs=0.0, slower=1.0):
    """To its end, on tasks whose difficulty and length change as batches come and go."""
    chance, stage = random.Random(seed), Stage(at(10))
    for count in range(10**6):
        if count % 150 == 0:
            usual, length_s = chance.uniform(0.4, 0.9), chance.uniform(20, 60)
        is_in = bool(rollouts.choose([stage.rollout], f"{seed} {count}").checkpoint)
        erred = chance.random() < 0.02 + errs * is_in
        passed = not erred and chance.random() < usual + passes * is_in
        seconds = length_s * chance.lognormvariate(0, 0.5) * (slower if is_in else 1)
        stage.add(Observation(passed, erred, False, seconds), is_in)
        if isinstance(word := stage.look(), RolledBack):
            return word.reason
        if word and word.percent == 100:
            return "in full use"
        stage = Stage(word) if word else stage
    raise AssertionError("it never ended")


def test_a_checkpoint_that_is_as_good_is_rolled_back_in_under_5_per_cent_of_rollouts():
    endings = Counter(roll_out(seed) == "in full use" for seed in range(400))
    assert endings[False] < 0.05 * 400


@pytest.mark.parametrize(
    ("harm", "said"),
    [({"passes": -0.3}, "failed"), ({"errs": 0.2}, "error"), ({"slower": 3}, "median")],
)
def test_clear_harm_to_any_of_the_three_measures_is_rolled_back(harm, said):
    endings = [roll_out(seed, **harm) for seed in range(30)]
    assert "in full use" not in endings and sum(said in it for it in endings) > 20


def test_no_stage_ends_before_both_arms_have_their_least_sample():
    stage, fine = Stage(at(10, least=8)), Observation(True, False, False, 1)
    words = [stage.add(fine, count >= 50) or stage.look() for count in range(58)]
    assert [word and word.percent for word in words] == [None] * 57 + [50]


def test_in_full_use_only_a_checkpoints_own_errors_take_it_back():
    stage = Stage(at(100))
    for broke in [False] * 100 + [True] * (LAST_TASKS // 2):
        assert not (stage.add(Observation(False, True, broke, 1), True) or stage.look())
    stage.add(Observation(True, True, True, 1), True)
    assert isinstance(stage.look(), RolledBack)


class Past:
    def __init__(self):
        self.register, self.seq, self.now = register.Register(), 0, datetime(2027, 1, 1, tzinfo=UTC)

    def run(self, *said, goal="train", rolls_out=True, outcome="done"):
        id = f"run {self.seq}"
        about = {"goal": goal, "client": "", "dataset_id": "", "syllabus": None}
        events = [TrainingStarted(id, rolls_out=rolls_out, **about), *(it(id) for it in said)]
        events += [TrainingEnded(id, outcome=outcome, reason="")] * bool(outcome)
        for event in events:
            self.seq += 100
            register.evolve(self.register, record(self.seq, event, self.now.timestamp()))
        return self

    def due(self, tasks=0, hours=0, **wanted):
        now = self.now + timedelta(hours=hours)
        return due(self.register, [1] + [self.seq + 1] * tasks, Continuous(**wanted), now)


def scored(has_dropped):
    return lambda id: CanarySetScored(id, checkpoint_id="", rates={"u": 1}, has_dropped=has_dropped)


TRAINED = (
    lambda id: WorkGathered(id, new=[], older=[]),
    lambda id: PhaseFinished(id, phase=4, checkpoints=[NEW]),
    scored(False),
)


def test_training_is_due_after_enough_work_on_schedule_or_when_the_canary_set_drops():
    past = Past().run(*TRAINED)
    assert (past.due(tasks=199), past.due(tasks=200)) == (None, ("train", "new work"))
    assert past.due(tasks=1, hours=168) == ("train", "schedule")
    assert past.due(hours=168) == ("watch", "schedule"), "there is nothing new to learn"
    assert past.run(scored(False), goal="watch", rolls_out=False).due(hours=23) is None
    assert past.run(scored(True), goal="watch", rolls_out=False).due() == ("train", "canary set")
    assert past.run(outcome="failed").due() is None, "a failure is not repeated at once"


def test_nothing_starts_by_itself_after_a_demo_beside_a_run_or_against_the_registry():
    assert Past().run(*TRAINED, rolls_out=False).due(tasks=500) is None
    assert Past().run(*TRAINED).run(outcome=None).due(tasks=500) is None
    assert Past().run(*TRAINED).due(tasks=500, enabled=False) is None


def test_no_run_goes_on_from_a_checkpoint_that_was_rolled_back_or_from_a_demos():
    def made(checkpoint):
        return lambda id: PhaseFinished(id, phase=2, checkpoints=[checkpoint])

    past = Past().run(made(OLD)).run(made(NEW))
    past.run(made(Checkpoint("demo", "writer", "a/b", BLOB)), rolls_out=False)
    assert past.register.newest() == {"writer": NEW}
    register.evolve(past.register, record(1, RolledBack(checkpoint=NEW, reason=""), 0))
    assert past.register.newest() == {"writer": OLD}


@pytest.mark.parametrize(
    ("use", "broke"), [("writer", True), ("retriever", None), ("a model", False)]
)
def test_a_failed_search_counts_only_against_the_checkpoint_that_caused_it(use, broke):
    failed = ContextRefined("t", "t/S1/search", problem="no", blamed=["writer"])
    chosen = CheckpointChosen("t", use=use, checkpoint=NEW, trial="new", percent=100)
    seen = observed([failed], TaskEnded("t", [], outcome="verified", reason=""), chosen)
    assert (seen and seen.broke) == broke


def test_a_task_that_spends_its_own_budget_has_failed_but_not_one_that_its_batch_cuts_short():
    chosen = CheckpointChosen("t", use="writer", checkpoint=NEW, trial="new", percent=10)
    ending = TaskEnded("t", [], outcome="failed", cause="budget", reason="")
    assert observed([], ending, chosen) == Observation(False, False, False, 0)
    assert not observed(
        [WorkRefused("t", "t/S1/1/call", cause="budget", reason="")], ending, chosen
    )
