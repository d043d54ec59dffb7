"""Events with only what a test cares about spelled out."""

from datetime import UTC, datetime

from rung.events.base import Blob, Need
from rung.events.calls import LlmResponded, StepDispatched
from rung.events.envelope import Record
from rung.events.gates import GatesRequested
from rung.events.hosts import HostJoined
from rung.events.pinned import Environment, Gate, Model, Role, Rung, Step
from rung.events.scheduling import LeasesExpired, WorkAssigned
from rung.events.task import TaskSubmitted

BLOB = Blob("0" * 64, 1)
NEEDS = {role: Need("url", f"http://{role}", role) for role in ("small", "large")}
GATES = Need("gates", "python")
MODEL = Model(name="m", context_length=1000)
ROLES = {
    n: Role(model=MODEL, need=need, temperature=0, spare_tokens=9) for n, need in NEEDS.items()
}
ENVIRONMENT = Environment(
    python="python", mounts=[], site_packages=[], user_base=None, fingerprint=""
)


def ladder(attempts=2, samples=1, retry="alternate"):
    return [Rung(role=role, attempts=attempts, samples=samples, retry=retry) for role in ROLES]


def a_step(id="S1", **fields):
    usual = {"id": id, "action": "", "ladder": ladder(), "writes": [f"{id}.py"], "check": "final"}
    return Step(**usual | fields)


def submitted(*steps, task_id="t", priority="batch", **fields):
    return TaskSubmitted(
        task_id=task_id,
        objective="",
        task_type="code",
        priority=priority,
        snapshot=BLOB,
        environment=ENVIRONMENT,
        steps=list(steps) or [a_step()],
        gates=[Gate(name="unit", tool="pytest")],
        roles=ROLES,
        seed=1,
        rules=1,
        **fields,
    )


def call(task_id, work_id, rung=0, step="S1", attempt=1, repairs=None, tokens=300):
    role = [*ROLES][rung]
    return StepDispatched(
        task_id,
        work_id,
        NEEDS[role],
        rung,
        step_id=step,
        attempt=attempt,
        role=role,
        repairs=repairs,
        prompt=BLOB,
        prompt_tokens=50,
        dropped=[],
        max_tokens=tokens - 50,
        temperature=0,
        seed=1,
        timeout_s=None,
    )


def check(task_id, work_id, purpose="baseline", step=None, attempt=None):
    return GatesRequested(
        task_id, work_id, GATES, 0, purpose=purpose, step_id=step, attempt=attempt, edits={}
    )


def reply(task_id, work_id, lease=0, tokens=100):
    usage = {"input_tokens": 50, "output_tokens": tokens - 50, "duration_s": 1}
    return LlmResponded(task_id, work_id, lease, text="", finish_reason="stop", **usage)


def joined(name, start=1, gates=1, url=10):
    return HostJoined(
        worker=f"{name}/{start}",
        seat=name,
        name=name,
        slots={"gates": gates, "url": url, "local": url},
    )


def record(seq, event, at, subject=None):
    is_schedulers = isinstance(event, WorkAssigned | LeasesExpired)
    subject = subject or ("scheduler" if is_schedulers else "")
    return Record(seq, subject, {"ce-time": datetime.fromtimestamp(at, UTC).isoformat()}, event)
