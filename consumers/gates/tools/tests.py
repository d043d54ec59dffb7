"""Gates that run tests: compare each one with its result in the baseline."""

from ...parts.projects.protection import is_test_code, is_test_file, steers_tests
from ..bench import Bench, Verdict
from .baseline_tests import baseline, details, whole_suite
from .naming import covers, file_of, is_named, scopes
from .suites import JUnit, Pytest, Result, Run, Suite

MAX_REPEATED = 50
MAX_DOUBTED = 5


async def pytest(bench: Bench) -> Verdict:
    return await _judge(bench, Pytest(bench))


async def junit(bench: Bench) -> Verdict:
    return await _judge(bench, JUnit(bench))


async def _judge(bench: Bench, suite: Suite) -> Verdict:
    if bench.is_baseline:
        return await baseline(bench, suite)
    named = bench.gate.tests if bench.purpose == "final" else []
    known = [*bench.baseline.passed, *bench.baseline.findings]

    # The named tests go first, so that most wrong candidates never cost a whole suite.
    run = await suite.run(named) if named and suite.can_select else None
    if run and (wrong := _wrong(bench, run, named, only_named=True)):
        return _failed(wrong)
    if not run or run.problem or not all(is_named(id, named) for id in known):
        run = await whole_suite(bench, suite)
    wrong = _wrong(bench, run, named)
    if run.problem:
        return bench.broke(run.problem, run.output)
    if bench.purpose == "draft":
        return _judge_draft(bench, wrong)
    if wrong and not await _were_flaky_before(bench, suite, wrong, named):
        return _failed(wrong)

    passed = run.having("passed")
    fixed = sorted(
        (id for id in passed if _failed_before(bench, id) and _is_protected(bench, id)),
        key=lambda id: not is_named(id, named),
    )
    if fixed and bench.purpose == "final":
        again = await suite.run(fixed[:MAX_REPEATED], repeated=True)
        if flaky := [id for id in fixed[:MAX_REPEATED] if id not in again.having("passed")]:
            results = [
                Result(id, "passes only sometimes", detail=again.problem or "") for id in flaky
            ]
            if len(flaky) == len(fixed) or any(is_named(id, named) for id in flaky):
                return _failed(results)
            fixed = [id for id in fixed if id not in flaky]
    summary = f"{len(passed)} passed" if passed else "no test ran"
    # If none was named or fixed, the next attempt may want to know what still fails.
    still = [] if named or fixed else [run.results[id] for id in run.having("failed")]
    return Verdict("passed", summary, details(still), fixed=fixed, failing=[r.id for r in still])


def _wrong(bench: Bench, run: Run, named: list[str], only_named: bool = False) -> list[Result]:
    """Named tests must pass, and so must all that passed before. A new test may not fail."""
    failed, passed = run.having("failed"), set(run.having("passed"))
    wrong = [id for id in failed if is_named(id, named) or not _failed_before(bench, id)]
    if not run.problem:
        before = bench.baseline
        expected = before.passed + [
            id for id in before.findings if is_named(id, named) and not bench.tree.under(id)
        ]
        # A test in a file that the task may change may be renamed or removed.
        expected = [
            id for id in expected if id in run.results or file_of(id) not in bench.task.named_files
        ]
        wrong += [id for id in expected if id not in passed]
        wrong += [name for name in named if not any(covers(name, id) for id in [*passed, *wrong])]
    wrong = [id for id in dict.fromkeys(wrong) if not only_named or is_named(id, named)]
    return [run.results.get(id) or Result(id, "did not run") for id in wrong]


async def _were_flaky_before(
    bench: Bench, suite: Suite, wrong: list[Result], named: list[str]
) -> bool:
    """Whether each of a few failures also comes and goes without the edits."""
    ids = sorted(result.id for result in wrong if result.outcome == "failed")
    innocent = set(bench.baseline.passed).issuperset(ids) and not any(
        is_named(id, named) for id in ids
    )
    if not (suite.can_select and innocent and len(ids) == len(wrong) <= MAX_DOUBTED):
        return False
    run = await Pytest(bench.unedited()).run(ids, repeated=True)
    return set(ids) <= run.ever_passed.intersection(run.having("failed"))


def _judge_draft(bench: Bench, wrong: list[Result]) -> Verdict:
    """Drafted tests must fail for want of the feature, and break nothing else."""
    drafted = [result for result in wrong if file_of(result.id) in bench.tree.edits]
    botched = [
        r
        for r in drafted
        if "NameError" in r.detail or ("::" not in r.id and "ImportError" not in r.detail)
    ]
    if others := [result for result in wrong if result not in drafted or result in botched]:
        return _failed(others)
    if not drafted:
        return Verdict("failed", "the new tests must fail until the task is done, but none does")
    return Verdict(
        "passed", f"{len(drafted)} of the new tests fail, as they should", details(drafted)
    )


def _failed(wrong: list[Result]) -> Verdict:
    more = f" (and {len(wrong) - 1} more)" if len(wrong) > 1 else ""
    return Verdict("failed", f"{wrong[0].id[:300]} {wrong[0].outcome}{more}", details(wrong))


def _failed_before(bench: Bench, id: str) -> bool:
    return not bench.baseline.failed.isdisjoint(scopes(id))


def _is_protected(bench: Bench, id: str) -> bool:
    """Whether the patch left alone the test, its helpers and the settings that run it."""
    is_pytest = bench.gate.tool == "pytest"
    return file_of(id) not in bench.task.named_files and not any(
        path == file_of(id)
        or steers_tests(path)
        or (is_test_code(path) and not (is_pytest and is_test_file(path)))
        for path in bench.tree.edits
    )
