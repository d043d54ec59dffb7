"""Judge tools that print `path:line: message`, against what the baseline already had."""

import re
from collections import Counter

from ..parts.sandbox.run import Ran
from .bench import Bench, Report, Verdict

_FINDING = re.compile(r"\s*(?P<path>[^\s:][^:]*):\d+(:\d+)?(:| -) (?P<message>.+)")
_ASIDE = re.compile(r"(note|information|warning): ")


def judge(bench: Bench, ran: Ran, counts_warnings: bool = False) -> Verdict:
    if ran.stopped:
        return bench.broke(ran.stopped, ran.output)
    lines = ran.output.decode(errors="replace").replace(f"{bench.root}/", "").splitlines()
    matches = [match for line in lines if (match := _FINDING.fullmatch(line[:2000]))]
    found = [
        m for m in matches if ran.status and (counts_warnings or not _ASIDE.match(m["message"]))
    ]
    if ran.status and not found:
        last = next((line for line in reversed(lines) if line.strip()), "no output")
        return bench.broke(f"exit status {ran.status}: {last[:300]}", ran.output)

    tolerated = Counter(bench.baseline.findings)
    new: list[str] = []
    for match in found:
        tolerated[_identity(match)] -= 1
        if tolerated[_identity(match)] < 0:
            new.append(match[0].strip().removeprefix("./"))
    report = Report(findings=[_identity(match) for match in found])
    if not new:
        return Verdict("passed", "nothing new" if found else "clean", report=report)
    more = f" (and {len(new) - 1} more)" if len(new) > 1 else ""
    return Verdict("failed", f"{new[0][:300]}{more}", "\n".join(new).encode(), report)


def _identity(finding: re.Match[str]) -> str:
    """Without line numbers, which an edit above the finding shifts."""
    message = re.sub(r"\bline \d+", "line", finding["message"])
    return f"{finding['path'].removeprefix('./')}: {message}"
