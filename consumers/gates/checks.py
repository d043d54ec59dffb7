"""The trade of running checks: each gate in turn, until one stops the chain."""

import os
import time
from pathlib import Path

import msgspec

from ...events.base import WorkResult
from ...events.gates import GateFinished, GatesRequested
from ...events.pinned import Environment, Gate
from ...schemas.errors import Unavailable
from ..parts.environments import fingerprint
from ..parts.snapshots.store import Tree
from ..parts.worker import HOST, Job
from .bench import Bench, Programs, Report, Verdict
from .tools import TOOLS

MAX_FIXED_LISTED = 100


class Checks:
    kind = "gates"
    slots = min(len(os.sched_getaffinity(0)), 8)

    def __init__(self, programs: Programs) -> None:
        self._programs = programs

    async def perform(self, job: Job) -> None:
        request = job.request
        assert isinstance(request, GatesRequested)
        _check_unchanged(job.task.environment)
        tree = (await Tree.open(job.log.blobs, job.task.snapshot)).edited(request.edits)
        # A worker that takes over goes on after the verdicts that are recorded.
        while not job.settled:
            gate, started = _next_gate(job), time.monotonic()
            for result in job.results:
                assert isinstance(result, GateFinished)
                tree = tree.edited(result.repairs)
            bench = Bench(
                job.task, request.purpose, tree, await _baseline(job, gate), self._programs
            )
            verdict = await TOOLS[gate.tool](bench)
            await job.record(await _finished(job, bench, verdict, time.monotonic() - started))

    def failure(self, job: Job, reason: str) -> WorkResult:
        return GateFinished(
            task_id=job.task_id,
            work_id=job.work_id,
            gate=_next_gate(job).name,
            status="error",
            summary=reason,
            last=True,
            host=HOST,
            duration_s=0,
        )


def _next_gate(job: Job) -> Gate:
    return job.task.gates[min(len(job.results), len(job.task.gates) - 1)]


def _check_unchanged(environment: Environment) -> None:
    if not Path(environment.python).exists():
        raise Unavailable(f"the interpreter {environment.python} is gone")
    if fingerprint(environment.site_packages) != environment.fingerprint:
        raise Unavailable(
            f"the packages of {environment.python} changed while the task ran, "
            "so its baseline no longer holds; submit it again"
        )


async def _baseline(job: Job, gate: Gate) -> Report:
    for event in job.events:
        if isinstance(event, GateFinished) and event.gate == gate.name and event.report:
            return msgspec.json.decode(await job.log.blobs.bytes_of(event.report), type=Report)
    return Report()


async def _finished(job: Job, bench: Bench, verdict: Verdict, duration_s: float) -> GateFinished:
    gate, blobs = _next_gate(job), job.log.blobs
    stops = verdict.status == "error" or (verdict.status == "failed" and not bench.is_baseline)
    return GateFinished(
        task_id=job.task_id,
        work_id=job.work_id,
        gate=gate.name,
        status=verdict.status,
        summary=verdict.summary,
        output=await blobs.keep(verdict.output),
        report=await blobs.keep(msgspec.json.encode(verdict.report))
        if bench.is_baseline and verdict.report
        else "",
        fixed=verdict.fixed[:MAX_FIXED_LISTED],
        repairs=verdict.repairs,
        last=stops or gate == job.task.gates[-1],
        host=HOST,
        duration_s=round(duration_s, 3),
    )
