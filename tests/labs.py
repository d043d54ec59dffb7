"""The machines of a chaos run, and the harm that can be done to them."""

import asyncio
import json
import os
import shlex
import signal
import subprocess
import sys
import time

import psutil
from command import RUNG, Rung, settings_in
from pyroute2 import IPRoute
from samples import eventually

from rung.events.connection import connect
from rung.events.log import LOG
from rung.ops import programs, stack
from rung.ops.home import Home

HUB = "10.77.0.1"
# Longer than a lease.
CUT_S = 25


def coordinator(root, name, url, **settings):
    rung = Rung(root / name, root, {"RUNG_REGISTRY": str(root / "registry.yaml")} | settings)
    rung.use(url, role={"slots": 8, "give_up_after_s": 600}, small=1, large=1)
    return rung


def kill_in(rung, name):
    """The supervisor restarts its processes, and `up` stands in for systemd."""
    os.kill(eventually(lambda: rung.pids().get(name)), signal.SIGKILL)
    if name == "supervisor":
        assert rung("up").status == 0


class OneMachine:
    victims = ("supervisor", "nats", "postgres", "coordinator", "projector", "worker")

    @staticmethod
    def prepare():
        return "127.0.0.1"

    def __init__(self, root, url):
        self.root, self.coordinators = root, [coordinator(root, "home", url)]

    def start(self):
        self.client_address = self.coordinators[0].json("env")["RUNG_NATS_URL"]

    def roots(self):
        return [pid for rung in self.coordinators for pid in rung.pids().values()]

    def strike(self, victim):
        kill_in(self.coordinators[0], victim)

    def stop(self):
        for rung in self.coordinators:
            stack.down(Home(rung.home))


class Cluster:
    """It runs in a network namespace of its own. Each worker has another, and sees no other's files."""

    victims = (
        *("leader", "follower", "cable", "worker 1", "worker 2", "leader"),
        *("1 coordinator", "2 coordinator", "1 postgres", "2 projector", "2 supervisor"),
    )

    @staticmethod
    def prepare():
        with IPRoute() as network:
            network.link("set", index=1, state="up")
            network.addr("add", index=1, address=HUB, prefixlen=32)
        return HUB

    def __init__(self, root, url):
        self.root, self._url, self._files = root, url, root / "deployment"
        self.coordinators, self._children = [], {}

    def start(self):
        admin = Rung(self.root / "admin", self.root)
        servers = [f"--server={HUB}:{4221 + number}" for number in range(3)]
        assert admin("provision", self._files, *servers).status == 0
        for number in (1, 2, 3):
            self._start_nats(number)
        assert (done := admin("provision", self._files, "--streams")).status == 0, done.err
        settings = settings_in(self._files / "coordinator/env")
        self.client_address = settings["RUNG_NATS_CLIENT_URL"]
        for number in (1, 2):
            self.coordinators.append(
                rung := coordinator(self.root, f"home{number}", self._url, **settings)
            )
            (Home(rung.home).folder("run").parent / "stack.yaml").write_text("worker: false")
            assert (done := rung("up")).status == 0, done.err
            self._make_host(number)
            self._start_worker(number)

    def roots(self):
        stacks = [pid for rung in self.coordinators for pid in rung.pids().values()]
        return [*stacks, *(child.pid for child in self._children.values())]

    def strike(self, victim):
        first, _, second = victim.partition(" ")
        if victim in ("leader", "follower"):
            leader = asyncio.run(self._leader())
            self._kill(f"nats {(number := leader if victim == 'leader' else leader % 3 + 1)}")
            time.sleep(5)
            self._start_nats(number)
        elif victim == "cable":
            self._set_cable("down")
            time.sleep(CUT_S)
            self._set_cable("up")
            # One that was just starting has given up. This stands in for systemd.
            if self._children["worker 1"].poll() is not None:
                assert "cannot reach NATS" in self._log_of("worker 1").splitlines()[-1]
                self._start_worker(1)
        elif first == "worker":
            self._kill(victim)
            self._start_worker(int(second))
        else:
            kill_in(self.coordinators[int(first) - 1], second)

    def stop(self):
        for rung in self.coordinators:
            stack.down(Home(rung.home))
        for name in list(self._children):
            self._kill(name)

    def _kill(self, name):
        child = self._children.pop(name)
        had_died = child.poll() is not None
        child.kill()
        child.wait()
        assert not had_died, f"{name} died by itself:\n{self._log_of(name)}"

    def _log_of(self, name):
        return (self.root / f"{name}.log").read_text()[-3000:]

    def _spawn(self, name, command, **options):
        with (self.root / f"{name}.log").open("a") as log:
            owned = (
                ["setpriv", "--pdeathsig", "KILL", *command] if name.startswith("host") else command
            )
            self._children[name] = subprocess.Popen(owned, stdout=log, stderr=log, **options)

    def _start_nats(self, number):
        command = [programs.find("nats-server"), "--config", "nats.json"]
        self._spawn(f"nats {number}", command, cwd=self._files / f"nats-{number}")

    def _make_host(self, number):
        script = f"mount -t tmpfs own {shlex.quote(str(self.root))} && hostname host{number} && exec sleep inf"
        self._spawn(f"host {number}", ["unshare", "--net", "--mount", "--uts", "sh", "-c", script])
        pid = self._children[f"host {number}"].pid
        eventually(lambda: psutil.Process(pid).name() == "sleep")
        with IPRoute() as network:
            network.link(
                "add",
                ifname=f"hub{number}",
                kind="veth",
                peer={"ifname": "eth0", "net_ns_pid": pid},
            )
            (index,) = network.link_lookup(ifname=f"hub{number}")
            network.addr("add", index=index, address=f"10.77.{number}.1", prefixlen=24)
            network.link("set", index=index, state="up")
        subprocess.run([*self._on_host(number), sys.executable, __file__, str(number)], check=True)

    def _on_host(self, number):
        pid = self._children[f"host {number}"].pid
        return ["nsenter", f"--target={pid}", "--net", "--mount", "--uts", "--preserve-credentials"]

    def _start_worker(self, number):
        settings = settings_in(self._files / "worker/env") | {"RUNG_HOME": str(self.root / "own")}
        command = [*self._on_host(number), RUNG, "worker", "--slots=2"]
        self._spawn(f"worker {number}", command, env=os.environ | settings)

    def _set_cable(self, state):
        with IPRoute() as network:
            network.link("set", index=network.link_lookup(ifname="hub1")[0], state=state)

    async def _leader(self):
        """Once all three are up to date, since a cluster outlasts only one loss at a time."""
        async with connect(
            settings_in(self._files / "setup/env")["RUNG_NATS_SETUP_URL"], "chaos"
        ) as connection:
            while True:
                info = await connection.request(f"$JS.API.STREAM.INFO.{LOG.name}", b"")
                cluster = json.loads(info.data).get("cluster", {})
                if (
                    cluster.get("leader")
                    and [r.get("current") for r in cluster["replicas"]] == [True] * 2
                ):
                    return int(cluster["leader"][-1])
                await asyncio.sleep(0.2)


def _plug_in(number):
    """On a host: give it an address, and its way to the hub."""
    with IPRoute() as network:
        (index,) = network.link_lookup(ifname="eth0")
        network.addr("add", index=index, address=f"10.77.{number}.2", prefixlen=24)
        for link in (1, index):
            network.link("set", index=link, state="up")
        network.route("add", dst="default", gateway=f"10.77.{number}.1")


if __name__ == "__main__":
    _plug_in(sys.argv[1])
