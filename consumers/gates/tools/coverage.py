"""Find a project's stable tests, and the lines of the named files that each one runs."""

from ....events.gates import Coverage
from ..bench import Bench, Report, Verdict
from .suites import Pytest

# A longer suite gives only its first tests.
RUN_S = 40


async def coverage(bench: Bench) -> Verdict:
    """A test is stable if it passes three runs, each with another hash seed."""
    suite, stable = Pytest(bench), Coverage()
    run, lines = await suite.lines(bench.task.named_files, RUN_S)
    if not (passed := set(run.having("passed"))):
        return Verdict("failed", run.problem or "no test passes", run.output)
    for round in (1, 2):
        passed.intersection_update((await suite.lines([], RUN_S, round))[0].having("passed"))
    for id in sorted(passed):
        for path, _, line in (place.rpartition(":") for place in lines.get(id, [])):
            stable.setdefault(id, {}).setdefault(path, []).append(int(line))
    return Verdict("passed", f"{len(passed)} stable tests", report=Report(lines=stable))
