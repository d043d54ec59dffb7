"""The unit gate: run pytest, and compare each test with its result in the baseline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import msgspec
from msgspec import Struct

from ...parts.projects import steers_tests
from ...parts.sandbox.run import Ran
from ...parts.snapshots.store import files_in
from ..bench import GUEST, Bench, Report, Verdict
from . import programs

MIN_TEST_TIMEOUT_S = 30

_REPORT = "/tmp/rung-report"


class Result(Struct):
    """A line of the guest's report: a test, or a file that could not be collected.

    `missing` is a module that was not found, and `importer` the file that asked for it.
    """

    id: str
    outcome: str
    seconds: float = 0
    detail: str = ""
    missing: str = ""
    importer: str = ""


@dataclass(frozen=True)
class Run:
    ran: Ran
    results: dict[str, Result]
    finished: bool

    def having(self, outcome: str) -> list[str]:
        return [id for id, result in self.results.items() if result.outcome == outcome]


async def pytest(bench: Bench) -> Verdict:
    named = bench.task.tests
    run = await _run(bench, [])
    # A named file need not be one that pytest collects by itself.
    uncollected = [name for name in named if not any(_covers(name, id) for id in run.results)]
    if extra := [name for name in uncollected if name.partition("::")[0] in bench.tree]:
        more = await _run(bench, sorted({name.partition("::")[0] for name in extra}))
        run = Run(more.ran, run.results | more.results, run.finished and more.finished)
    return _baseline(bench, run) if bench.is_baseline else _compare(bench, run)


async def _run(bench: Bench, selection: Sequence[str]) -> Run:
    timeout_s = bench.task.caps.test_timeout_s
    if not bench.is_baseline:
        timeout_s = min(timeout_s, max(MIN_TEST_TIMEOUT_S, math.ceil(3 * bench.baseline.slowest_s)))
    options = ["-p", "rung_report", "--rootdir=.", "--continue-on-collection-errors", "--maxfail=0"]
    ran = await bench.run(
        [
            *programs.module(bench, "pytest"),
            *options,
            "-q",
            "--tb=short",
            *(f"./{s}" for s in selection),
        ],
        variables={
            # Ahead of any installed copy of the project.
            "PYTHONPATH": f"{GUEST}:{bench.root}/src",
            "RUNG_REPORT": _REPORT,
            "RUNG_TEST_TIMEOUT_S": str(timeout_s),
        },
        collect=[_REPORT],
    )
    try:
        lines = msgspec.json.Decoder(Result).decode_lines(files_in(ran.collected).get(_REPORT, b""))
    except (msgspec.DecodeError, UnicodeDecodeError):
        lines = []
    results: dict[str, Result] = {}
    for line in lines:
        # A test reports each of its phases and subtests, and one failure is enough.
        if (
            line.id not in results
            or results[line.id].outcome != "failed"
            or line.outcome == "failed"
        ):
            results[line.id] = line
    return Run(ran, results, finished=results.pop("", None) is not None and not ran.stopped)


def _baseline(bench: Bench, run: Run) -> Verdict:
    if not run.finished:
        return bench.broke(_why_unfinished(run), run.ran.output)
    named, failed, passed = bench.task.tests, run.having("failed"), run.having("passed")
    relevant = [run.results[id] for id in failed if not named or _is_named(id, named)]
    for result in relevant if named or not passed else []:
        if _lacks_dependency(bench, result):
            problem = (
                f"{result.importer} imports {result.missing}, which {bench.python} does not have"
            )
            return Verdict("error", f"{problem}; install it, or use --python", run.ran.output)
    for name in named:
        if problem := _cannot_pass(bench, run, name):
            return Verdict("error", problem, run.ran.output)
    slowest_s = max((result.seconds for result in run.results.values()), default=0)
    report = Report(findings=failed, passed=passed, slowest_s=slowest_s)
    summary = f"{len(failed)} failed, {len(passed)} passed"
    return Verdict("failed" if failed else "passed", summary, _details(relevant), report)


def _compare(bench: Bench, run: Run) -> Verdict:
    if not run.finished:
        return bench.broke(_why_unfinished(run), run.ran.output)
    before, passed = bench.baseline, set(run.having("passed"))
    named = bench.task.tests if bench.purpose == "final" else []
    failed_before = set(before.findings)

    def did_fail(id: str) -> bool:
        return not failed_before.isdisjoint(_scopes(id))

    # A test in a file that the task may change may be renamed or removed.
    expected = [id for id in before.passed if id in run.results or _file(id) not in bench.writable]
    expected += [
        id
        for id in before.findings
        if "::" in id and _is_named(id, named) and _file(id) not in bench.writable
    ]
    wrong = [id for id in run.having("failed") if _is_named(id, named) or not did_fail(id)]
    wrong += [id for id in expected if id not in passed]
    wrong += [name for name in named if not any(_covers(name, id) for id in [*passed, *wrong])]
    if wrong:
        results = [run.results.get(id) or Result(id, "did not run") for id in dict.fromkeys(wrong)]
        more = f" (and {len(results) - 1} more)" if len(results) > 1 else ""
        summary = f"{results[0].id[:300]} {results[0].outcome}{more}"
        return Verdict("failed", summary, _details(results))

    protected = [] if any(map(steers_tests, bench.tree.edits)) else sorted(passed)
    fixed = [id for id in protected if did_fail(id) and _file(id) not in bench.writable]
    return Verdict("passed", f"{len(passed)} passed" if passed else "no test ran", fixed=fixed)


def _why_unfinished(run: Run) -> str:
    lines = run.ran.output.decode(errors="replace").strip().splitlines() or ["no output"]
    return (
        run.ran.stopped
        or f"pytest did not finish (exit status {run.ran.status}): {lines[-1][:300]}"
    )


def _lacks_dependency(bench: Bench, result: Result) -> bool:
    """Not so if the module is the project's own, or if the task can mend the import."""
    parts = (
        PurePosixPath(path).with_suffix("").parts for path in [*bench.tree.paths, *bench.writable]
    )
    is_own = any(result.missing.partition(".")[0] in names for names in parts)
    return bool(result.missing) and not is_own and result.importer not in bench.writable


def _cannot_pass(bench: Bench, run: Run, name: str) -> str | None:
    """Why no patch could make a named test pass."""
    if any(_covers(_file(name), path) for path in bench.writable):
        return None
    outcomes = {r.outcome for r in run.results.values() if _is_named(r.id, [name])}
    if not outcomes:
        return f"no test is called {name}; `pytest --collect-only` lists their names"
    return f"{name} is skipped here, so it cannot pass" if outcomes == {"skipped"} else None


def _details(results: list[Result]) -> bytes:
    return "\n\n".join(f"{r.id} {r.outcome}\n{r.detail}".strip() for r in results).encode()


def _file(id: str) -> str:
    return id.partition("::")[0]


def _scopes(id: str) -> list[str]:
    """A test's id, and those of the function, class, file and folders that it lies in."""
    names = id.partition("[")[0].split("::")
    inner = ["::".join(names[: count + 1]) for count in range(len(names))]
    return [id, *inner, *map(str, PurePosixPath(_file(id)).parents)]


def _covers(name: str, id: str) -> bool:
    return name in _scopes(id)


def _is_named(id: str, named: list[str]) -> bool:
    """Whether a result is that of a named test, or of a file that holds one."""
    return any(_covers(name, id) or _covers(id, name) for name in named)
