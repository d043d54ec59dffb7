"""Kill processes at random while tasks run, and then check that nothing was lost or repeated.

python tests/chaos.py TASKS KILLS [--seed N] [--cluster]
"""

import asyncio
import json
import os
import random
import re
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import click
import psutil
from command import alive, every_row, family
from labs import Cluster, OneMachine
from samples import RIGHT, SOURCES, WRONG, eventually
from scripted import Say, ScriptedModels

from rung.events.calls import LlmResponded, StepDispatched
from rung.events.connection import connect
from rung.events.inbox import Inbox, task_id_for
from rung.events.log import Log
from rung.events.scheduling import WorkAssigned
from rung.events.task import TaskEnded, TaskRejected, TaskSubmitted

STALL_S = 90
TESTED_EVERY = 30


def task(number):
    """Questions, patches, and patches with real tests, which the small model fails."""
    fields = {"key": f"k{number}", "objective": f"Fix add, case {number}", "priority": "batch"}
    if number % 5:
        return fields | {"task_type": "chat"}
    judged = {"gates": ["schema"]} if number % TESTED_EVERY else {"tests": ["test_calc.py"]}
    return fields | judged | {"sources": SOURCES, "files": ["calc.py"]}


def story(records, result):
    """Every event that names the result's work."""
    return "\n".join(
        f"{record.time.timestamp()} {record.headers['Nats-Time-Stamp']} {record.event}"
        for record in records
        if result.event.work_id in str(record.event)
    )


def is_stray_sandbox(process):
    """A sandbox has no variable that names its home."""
    is_new = process.name() == "bwrap" and process.create_time() > psutil.Process().create_time()
    return is_new and process.parent().name() not in ("bwrap", "timeout")


class Chaos:
    def __init__(self, lab, models, tasks, kills, seed):
        self.lab, self.tasks, self.kills, self.chance = lab, tasks, kills, random.Random(seed)
        self.accepted, self.heard, self.ended = set(), {}, set()
        self.asked, self.killed, self.processes = defaultdict(list), Counter(), set()
        models.script(small=self.answer, large=self.answer)

    def answer(self, request):
        number = int(re.search(r"case (\d+)", request.prompt)[1])
        self.asked[task_id_for(f"k{number}", ""), request.body["seed"]].append(time.time())
        is_wrong = request.model == "small" and number % TESTED_EVERY == 0
        return Say(WRONG if is_wrong else RIGHT, delay_s=number % 7 / 20)

    async def run(self):
        async with connect(self.lab.client_address, "chaos") as connection:
            await connection.nats.subscribe("rung.log.>", cb=self.hear)
            log = Log(connection)
            async with asyncio.TaskGroup() as group:
                group.create_task(self.submit(Inbox(connection)))
                group.create_task(self.kill())
                group.create_task(self.watch(log))
            records = [record async for batch in log.scan() for record in batch]
        return self.check(records) | self.check_tables() | self.check_orphans()

    async def hear(self, copy):
        """The stream republishes an event only once it is stored."""
        self.heard.setdefault(int(copy.headers["Nats-Sequence"]), set()).add(copy.headers["ce-id"])

    async def submit(self, inbox):
        """Two kills ahead, while `kill` waits for endings, so that every kill meets work."""
        for number in range(self.tasks):
            while number >= self.share(self.killed.total() + 2):
                await asyncio.sleep(0.1)
            await inbox.post("task", task(number))
            self.accepted.add(task_id_for(f"k{number}", ""))

    def share(self, kills):
        return self.tasks * kills / (self.kills + 2)

    async def kill(self):
        victims = []
        while self.killed.total() < self.kills:
            while len(self.ended) < self.share(self.killed.total()):
                await asyncio.sleep(0.02)
            await asyncio.sleep(self.chance.uniform(0, 0.5))
            victims = victims or self.chance.sample(self.lab.victims, len(self.lab.victims))
            self.processes.update(p for pid in self.lab.roots() for p in family(pid))
            await asyncio.to_thread(self.lab.strike, victim := victims.pop())
            self.killed[victim] += 1

    async def watch(self, log):
        moved_at = time.monotonic()
        async for batch in log.follow(0):
            assert [
                record.event for record in batch if isinstance(record.event, TaskRejected)
            ] == []
            if ends := {
                record.event.task_id for record in batch if isinstance(record.event, TaskEnded)
            }:
                self.ended, moved_at = self.ended | ends, time.monotonic()
                print(
                    f"{len(self.ended)} ended, {self.killed.total()} kills",
                    end="\r",
                    file=sys.stderr,
                )
            if len(self.ended) == self.tasks:
                return
            assert time.monotonic() - moved_at < STALL_S, (
                f"stuck: {self.lab.coordinators[0]('top').out}"
            )

    def check(self, records):
        events = [record.event for record in records]
        once = Counter(self.accepted)
        assert Counter(e.task_id for e in events if isinstance(e, TaskSubmitted)) == once
        assert Counter(e.task_id for e in events if isinstance(e, TaskEnded)) == once
        assert [e for e in events if isinstance(e, TaskEnded) and not (e.patch or e.answer)] == []
        stored = {record.seq: {record.id} for record in records}
        assert (
            self.heard and [seq for seq, ids in self.heard.items() if stored.get(seq) != ids] == []
        )

        calls = {e.work_id: (e.task_id, e.seed) for e in events if isinstance(e, StepDispatched)}
        leases = Counter(
            a.work_id for e in events if isinstance(e, WorkAssigned) for a in e.assignments
        )
        replies = [record for record in records if isinstance(record.event, LlmResponded)]
        assert Counter(record.event.work_id for record in replies) == Counter(calls.keys())
        for record in replies:
            times = self.asked[calls[record.event.work_id]]
            assert 0 < len(times) <= leases[record.event.work_id]
            stored_at = datetime.fromisoformat(record.headers["Nats-Time-Stamp"]).timestamp()
            assert max(times) < stored_at, f"made again at {times}:\n{story(records, record)}"
        return {
            "events": len(records),
            "kills": dict(self.killed),
            "outcomes": Counter(e.outcome for e in events if isinstance(e, TaskEnded)),
            "calls": len(calls),
            "lost_and_made_again": sum(map(len, self.asked.values())) - len(calls),
            "hosts": Counter(record.event.host for record in replies),
        }

    def check_tables(self):
        for rung in self.lab.coordinators:
            live = every_row(rung)
            assert rung("rebuild").status == 0
            assert len(live["tasks"]) == self.tasks and every_row(rung) == live
        return {"rows": sum(map(len, live.values()))}

    def is_of_the_lab(self, process):
        return process.environ().get("RUNG_HOME", "").startswith(str(self.lab.root))

    def check_orphans(self):
        self.processes.update(p for pid in self.lab.roots() for p in family(pid))
        self.lab.stop()
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if is_stray_sandbox(process) or self.is_of_the_lab(process):
                    self.processes.add(process)
        assert eventually(lambda: not alive(self.processes), timeout_s=5)
        return {"processes_seen": len(self.processes)}


def chaos(kind, root, tasks, kills, seed):
    models = ScriptedModels(host=kind.prepare())
    lab = kind(root, models.url)
    try:
        lab.start()
        return asyncio.run(Chaos(lab, models, tasks, kills, seed).run())
    finally:
        lab.stop()
        models.stop()


@click.command(help=__doc__)
@click.argument("tasks", type=int)
@click.argument("kills", type=int)
@click.option("--seed", default=1)
@click.option(
    "--cluster", is_flag=True, help="Three servers, two coordinators and distant workers."
)
def main(tasks, kills, seed, cluster):
    if cluster and "CHAOS_HAS_ITS_OWN_NETWORK" not in os.environ:
        os.environ["CHAOS_HAS_ITS_OWN_NETWORK"] = "yes"
        os.execvp("unshare", ["unshare", "--map-root-user", "--net", *sys.orig_argv])
    with tempfile.TemporaryDirectory(prefix="chaos-") as root:
        started = time.monotonic()
        found = chaos(Cluster if cluster else OneMachine, Path(root), tasks, kills, seed)
    print(json.dumps({"tasks": tasks} | found | {"seconds": round(time.monotonic() - started)}))


if __name__ == "__main__":
    main()
