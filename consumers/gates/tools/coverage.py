"""Find a project's stable tests, and the lines of the named files that each one runs."""

from ....events.gates import Coverage
from ..bench import Bench, Report, Verdict
from .suites import Pytest

TRACE_S = 120


async def coverage(bench: Bench) -> Verdict:
    """A test is stable if it passes all three runs."""
    suite, stable = Pytest(bench), Coverage()
    traced = await suite.lines(bench.task.named_files, TRACE_S)
    files = sorted({id.partition("::")[0] for id in traced})
    # Each run has another hash seed. A test that needs the tracer's slowness is not stable either.
    runs = [await suite.run(files, round=round) for round in range(2)]
    if not traced:
        return Verdict("failed", runs[0].problem or "no test passes", runs[0].output)
    for id in sorted(set(traced).intersection(*(run.having("passed") for run in runs))):
        for path, _, line in (place.rpartition(":") for place in traced[id]):
            stable.setdefault(id, {}).setdefault(path, []).append(int(line))
    return Verdict("passed", f"{len(stable)} stable tests", report=Report(lines=stable))
