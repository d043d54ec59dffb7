"""Gates that are a project's own commands."""

import re

from ...parts.sandbox.run import Ran
from ..bench import Bench, Report, Verdict, last_words
from ..findings import findings_in, judge

# The shell's own statuses for a program that is not there or cannot run.
_CANNOT_RUN = (126, 127)


async def build(bench: Bench) -> Verdict:
    """It must pass, whatever the baseline did, since the later gates run on what it leaves."""
    ran = await bench.run(str(bench.gate.command), collect=["."])
    if ran.stopped or ran.status in _CANNOT_RUN:
        return bench.broke(ran.stopped or last_words(ran), ran.output)
    if ran.status:
        summary = next(iter(findings_in(bench, ran)), last_words(ran))[:300]
        return Verdict("failed", summary, _from_the_root(bench, ran), built=b"")
    return Verdict("passed", "built", built=ran.collected)


async def command(bench: Bench) -> Verdict:
    """If it failed before, it may fail again with no new finding, or in the same words."""
    ran = await bench.run(str(bench.gate.command))
    if ran.stopped or ran.status in _CANNOT_RUN:
        return bench.broke(ran.stopped or last_words(ran), ran.output)
    if not ran.status:
        return Verdict("passed", "clean")
    if found := findings_in(bench, ran, with_warnings=True):
        return judge(bench, found)
    # Times differ from run to run, but counts must not.
    words = re.sub(r"\d+\.\d+", "0", ran.output[-100_000:].decode(errors="replace"))
    report = Report(findings=[f"{ran.status} {words}"])
    is_named = re.search(rf"\b{re.escape(bench.gate.name)}\b", bench.task.objective, re.IGNORECASE)
    # A command that runs tests without a report cannot show that the same ones fail.
    if report == bench.baseline and not is_named and bench.gate.name not in ("unit", "integration"):
        return Verdict("passed", "fails as it did before")
    return Verdict("failed", last_words(ran), _from_the_root(bench, ran), report)


def _from_the_root(bench: Bench, ran: Ran) -> bytes:
    return ran.output.replace(f"{bench.root}/".encode(), b"")
