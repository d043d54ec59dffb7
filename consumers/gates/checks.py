"""The trade of running checks: each gate in turn, until one stops the chain."""

import time

import msgspec

from ...events.base import Need, WorkResult
from ...events.gates import GateFinished, GatesRequested
from ...events.pinned import Gate
from ...schemas.errors import Unavailable
from ..parts.jobs import Job
from ..parts.sandbox.run import try_out
from ..parts.snapshots.tree import Tree
from .bench import Bench, Programs, Report, Verdict
from .interpreters import Interpreters
from .memo import Memo

MAX_TESTS_LISTED = 100


class Checks:
    def __init__(self, programs: Programs, pythons: list[str]) -> None:
        self._programs = programs
        self._interpreters = Interpreters(pythons)
        self._memo = Memo()
        self._has_a_sandbox = False

    async def check(self, need: Need) -> None:
        environment = await self._interpreters.meeting(need)
        if not self._has_a_sandbox:
            await try_out(await self._programs("bwrap"), environment)
            self._has_a_sandbox = True

    async def perform(self, job: Job) -> None:
        request = job.request
        assert isinstance(request, GatesRequested)
        environment = await self._interpreters.meeting(request.need)
        task = msgspec.structs.replace(job.task, environment=environment)
        tree = (await Tree.open(job.log.blobs, job.task.snapshot)).edited(request.edits)
        built: bytes | None = None
        for gate in job.task.gates:
            # A worker that takes over keeps the recorded verdicts, but needs the build again.
            if not job.settled and (gate.name == "build" or not _recorded(job, gate)):
                baseline = await _baseline(job, gate)
                bench = Bench(
                    task,
                    gate,
                    request.purpose,
                    tree,
                    baseline,
                    self._programs,
                    self._memo,
                    built,
                )
                started = time.monotonic()
                verdict = await self._judge(bench)
                built = built if verdict.built is None else verdict.built
                await job.record(await _finished(job, bench, verdict, time.monotonic() - started))
            if recorded := _recorded(job, gate):
                tree = tree.edited(recorded.repairs)

    def failure(self, job: Job, reason: str) -> WorkResult:
        gates = job.task.gates
        return GateFinished(
            task_id=job.task_id,
            work_id=job.work_id,
            gate=next((gate for gate in gates if not _recorded(job, gate)), gates[-1]).name,
            status="error",
            summary=reason,
            last=True,
            duration_s=0,
        )

    async def _judge(self, bench: Bench) -> Verdict:
        # They take 10 MB, which a worker that only waits or makes calls can spare.
        from .tools import TOOLS

        try:
            verdict = await TOOLS[bench.gate.tool](bench)
        except Unavailable as error:
            verdict = Verdict("error", str(error))
        if verdict.status == "error":  # The user may mend the machine and try again.
            self._memo.forget(bench.recalled)
        return verdict


def _recorded(job: Job, gate: Gate) -> GateFinished | None:
    return next(
        (r for r in job.results if isinstance(r, GateFinished) and r.gate == gate.name), None
    )


async def _baseline(job: Job, gate: Gate) -> Report:
    for event in job.events:
        if isinstance(event, GateFinished) and event.gate == gate.name and event.report:
            return msgspec.json.decode(await job.log.blobs.bytes_of(event.report), type=Report)
    return Report()


async def _finished(job: Job, bench: Bench, verdict: Verdict, duration_s: float) -> GateFinished:
    blobs = job.log.blobs
    stops = verdict.status == "error" or (verdict.status == "failed" and not bench.is_baseline)
    report = msgspec.json.encode(verdict.report) if bench.is_baseline and verdict.report else b""
    return GateFinished(
        task_id=job.task_id,
        work_id=job.work_id,
        gate=bench.gate.name,
        status=verdict.status,
        summary=verdict.summary,
        output=await blobs.keep(verdict.output),
        # The tasks of a batch share one.
        report=await blobs.put(report) if report else "",
        fixed=verdict.fixed[:MAX_TESTS_LISTED],
        failing=verdict.failing[:MAX_TESTS_LISTED],
        suspects=verdict.suspects,
        repairs=verdict.repairs,
        reused=bench.is_baseline and bool(bench.recalled) and all(bench.recalled.values()),
        last=stops or bench.gate == job.task.gates[-1],
        duration_s=round(duration_s, 3),
    )
