"""What the log holds, how it is backed up, and what happens when its disk fails it."""

import json
import os
import shutil
import subprocess
import threading
import zipfile
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from command import Rung
from samples import (
    ASK,
    FIX_ADD,
    RIGHT,
    eventually,
    step,
    submit_questions,
    task_ir,
    write,
)
from scripted import Say

from rung.events.blobs import BLOBS, Blobs
from rung.events.checkpoints import CheckpointSaved
from rung.events.connection import connect
from rung.events.log import LOG, Log
from rung.events.stream import Stream
from rung.ops import stack
from rung.ops.home import Home
from rung.ops.plan import read_plan
from rung.schemas.errors import Unavailable


async def stored_bytes(log):
    """Of the log and the blobs together."""
    asks = (log.connection.request(f"$JS.API.STREAM.INFO.{s.name}", b"") for s in (LOG, BLOBS))
    return sum([json.loads((await ask).data)["state"]["bytes"] for ask in asks])


async def test_500_tasks_on_one_5_mb_repository_store_it_once(rung, log, project, models):
    write(project, {f"data/{number}.bin": os.urandom(500_000) for number in range(10)})
    tasks = (
        {"objective": f"Say {n}", "task_type": "doc", "repo": str(project)} for n in range(500)
    )
    write(project.parent, {"tasks.jsonl": "\n".join(map(json.dumps, tasks))})
    models.script(small=Say("Yes.", hold=(hold := threading.Event())))
    before = await stored_bytes(log)
    rung("cancel", rung.json("submit", "../tasks.jsonl")["batch_id"])
    hold.set()
    assert 5e6 < await stored_bytes(log) - before < 10e6


async def test_twice_the_turns_take_twice_the_space_though_each_prompt_repeats_the_last(
    rung, log, project, models
):
    rung.use(models.url, model={"context_length": 100_000}, small=1)
    models.script(small=lambda _: os.urandom(150).hex())
    sizes = []
    for turns in (30, 60):
        write(
            project,
            {"task.json": json.dumps(task_ir(*(step(f"S{n}", f"note {n}") for n in range(turns))))},
        )
        before = await stored_bytes(log)
        task_id = rung.json("run", "task.json")["task_id"]
        sizes.append(await stored_bytes(log) - before)
    assert 1.8 < sizes[1] / sizes[0] < 2.1
    (attempt,) = rung.json("show", task_id, "--full")["steps"][-1]["attempts"]
    sent = models.requests[-1]
    assert "\n".join(message["content"] for message in attempt["prompt"]) == sent.prompt
    assert sent.prompt.count("The result of step") == 59


def test_a_10_mb_test_log_with_nul_bytes_is_a_blob_and_the_tables_go_on(rung, models, project):
    shout = "head -c 10000000 /dev/zero; exit 1"
    write(project, {"rung.toml": f"[gates.loud]\ncommand = {json.dumps(shout)}\n"})
    models.script(small=f"\0\\u0000\n{RIGHT}")
    before, task_id = rung.pids(), rung.json(*FIX_ADD, "--gate", "loud")["task_id"]
    (loud,) = [v for v in rung.json("show", task_id, "--full")["baseline"] if v["gate"] == "loud"]
    assert (loud["output"], rung.pids()) == ("\0" * 10_000_000, before)
    query = f"SELECT data->>'text' AS text FROM events WHERE task_id = '{task_id}' AND type LIKE '%responded%'"
    assert rung.sql(query)[0]["text"].startswith("\N{REPLACEMENT CHARACTER}\\u0000\n")


@pytest.fixture
def new_rung(rung, tmp_path):
    yield Rung(home := tmp_path / "new home", rung.cwd)
    stack.down(Home(home))


def test_a_backup_of_a_running_system_restores_whole_and_its_work_goes_on(
    own_rung, new_rung, models, tmp_path
):
    models.script(small=[RIGHT, Say("Never.", hold=(hold := threading.Event())), "Yes."])
    done = own_rung.json(*FIX_ADD)
    elsewhere = replace(own_rung, env=own_rung.env | {"XDG_CACHE_HOME": str(tmp_path / "cache")})
    assert elsewhere.json("gc", "--days=0")["archived_bytes"] > 0
    batch_id = submit_questions(own_rung, 2)
    eventually(lambda: len(models.requests) == 2)
    events, file = own_rung.events(), tmp_path / "backup.zip"
    assert own_rung.json("backup", file)["events"] == len(events)
    assert file.stat().st_mode & 0o077 == 0
    assert "has a log already" in own_rung("restore", file).err
    own_rung("down")
    hold.set()

    assert new_rung("restore", file, "--trial").status == 0 and not new_rung.home.exists()
    assert new_rung("restore", file).status == 0
    write(new_rung.home, {"stack.yaml": "lease_s: 3"})
    assert new_rung.events()[: len(events)] == events
    assert new_rung.json("replay", done["task_id"]) == {
        "identical": True,
        "patch": done["patch"],
        "difference": None,
    }
    assert new_rung.json("wait", batch_id)["counts"]["untested"] == 2
    assert new_rung(*ASK).status == 0, "the registry came along"
    assert new_rung.json("backup", file)["missing_blobs"] == 0
    assert "holds what this log does not" in own_rung("backup", file).err


def test_a_backup_restores_into_a_nats_of_ones_own_and_doing_so_again_adds_nothing(
    plain_nats, rung, new_rung, tmp_path
):
    events = rung.json("backup", file := tmp_path / "backup.zip")["events"]
    new_rung.env["RUNG_NATS_URL"] = plain_nats
    assert [new_rung.json("restore", file)["events"] for _ in range(2)] == [events] * 2
    assert new_rung.events()[:events] == rung.events()[:events]
    new_rung("down")
    assert "has other events" in new_rung("restore", file).err
    del new_rung.env["RUNG_NATS_URL"]
    assert "is on another NATS" in new_rung("list").err


def test_a_damaged_backup_is_named_and_restores_nothing(rung, new_rung, tmp_path):
    rung("backup", good := tmp_path / "good.zip")
    with zipfile.ZipFile(good) as source, zipfile.ZipFile(tmp_path / "edited.zip", "w") as edited:
        for name in source.namelist():
            edited.writestr(name, source.read(name).replace(b"rung.host", b"rung.h0st"))
    write(tmp_path, {"short.zip": good.read_bytes()[:-99], "notes.txt": "mine"})
    for name, message in (
        ("edited.zip", "another hash"),
        ("short.zip", "damaged"),
        ("none.zip", "No such file"),
    ):
        done = new_rung("restore", tmp_path / name)
        assert (done.status, message in done.err, (new_rung.home / "nats").exists()) == (
            2,
            True,
            False,
        ), done
    assert (
        rung("backup", tmp_path / "notes.txt").status,
        (tmp_path / "notes.txt").read_text(),
    ) == (2, "mine")


def test_scheduled_backups_are_tried_and_only_the_newest_are_kept(rung, new_rung, tmp_path):
    folder = write(tmp_path / "backups", {"other.zip": "another home's"})
    write(
        new_rung.home,
        {"stack.yaml": f"backups: {{folder: {folder}, every_hours: 0.0001, keep: 1}}"},
    )
    new_rung("up")
    (first,) = eventually(lambda: list(folder.glob("rung-*.zip")))
    eventually(lambda: not first.exists())
    new_rung("down")
    (kept,) = folder.glob("rung-*.zip")
    assert rung("restore", kept, "--trial").status == 0 and (folder / "other.zip").exists()


async def test_a_backup_counts_the_blobs_that_the_store_has_lost(own_rung, models, tmp_path):
    models.script(small=RIGHT)
    (ending,) = own_rung.data(own_rung.json(*FIX_ADD)["task_id"], "task.ended")
    own_rung("backup", whole := tmp_path / "whole.zip")
    async with connect(read_plan(Home(own_rung.home)).nats.setup, "test") as connection:
        await Stream(connection, BLOBS).purge(f"{ending['edits']['calc.py']['sha256']}.*")
    assert own_rung.json("backup", tmp_path / "later.zip")["missing_blobs"] == 1
    assert own_rung("backup", whole).status == 2


def test_a_truncated_log_is_named_and_takes_no_new_work_until_that_is_accepted(
    own_rung, models, tmp_path
):
    models.script(small="Yes.")
    own_rung("up")
    own_rung("down")
    shutil.copytree(own_rung.home / "nats", tmp_path / "earlier")
    own_rung(*ASK)
    own_rung("down")
    for name in ("nats", "postgres", "bookmarks"):
        shutil.rmtree(own_rung.home / name)
    (tmp_path / "earlier").rename(own_rung.home / "nats")
    done = own_rung(*ASK)
    assert (done.status, "truncated or replaced, and it now ends at" in done.err) == (3, True), done
    assert [
        check["ok"] for check in own_rung.json("doctor")["checks"] if check["name"] == "log"
    ] == [False]
    assert (own_rung("rebuild").status, own_rung(*ASK).status) == (0, 0)


def test_a_full_disk_refuses_new_work_and_all_goes_on_once_there_is_room(own_rung, models):
    """The home is a small disk in a namespace, which the test reaches through /proc."""
    own_rung.home.mkdir()
    script = 'mount -t tmpfs -o size=300m disk "$0" && exec sleep inf'
    with subprocess.Popen(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", script, own_rung.home]
    ) as holder:
        eventually(lambda: psutil.Process(holder.pid).name() == "sleep")
        filler = Path(f"/proc/{holder.pid}/root{own_rung.home}/filler")

        def there(*arguments):
            inside = [
                "nsenter",
                f"--target={holder.pid}",
                "--user",
                "--mount",
                "--preserve-credentials",
            ]
            return own_rung.finish(
                own_rung.start(*arguments, prefix=[*inside, f"--wd={own_rung.cwd}"])
            )

        try:
            models.script(small=Say("Yes. " * 3000, hold=(hold := threading.Event())))
            write(own_rung.cwd, {"tasks.jsonl": '{"objective": "Why?", "task_type": "chat"}'})
            batch_id = there("submit", "tasks.jsonl", "--json").json["batch_id"]
            eventually(lambda: models.requests)
            subprocess.run(["dd", "if=/dev/zero", f"of={filler}", "bs=4k"], capture_output=True)
            hold.set()
            refused = there(*ASK)
            assert (refused.status, "is full, so rung takes no new work" in refused.err) == (
                3,
                True,
            )
            filler.unlink()
            assert there("wait", batch_id, "--timeout=100").status == 0
            assert there(*ASK).status == 0
            assert '"pid"' in there("status", "--json").out and len(models.requests) == 2
        finally:
            filler.unlink(missing_ok=True)
            there("down")
            holder.kill()


async def test_gc_keeps_every_event_and_every_only_copy(own_rung, models, tmp_path):
    cache = write(
        tmp_path / "cache/rung/models", {"a--old/Q8_0.gguf": "x", "a--new/Q8_0.gguf": "x"}
    )
    os.utime(cache / "a--old/Q8_0.gguf", (0, 0))
    models.script(small=RIGHT)
    done = own_rung.json(*FIX_ADD)
    async with connect(read_plan(Home(own_rung.home)).nats.coordinator, "test") as connection:
        log = Log(connection)
        weights = [await Blobs(connection).put(name.encode()) for name in ("first", "second")]
        for number, blob in enumerate(weights):
            about = {"use": "writer", "base": "a/b", "step": 1, "phase": 2}
            saved = CheckpointSaved("t", checkpoint_id=f"c{number}", weights=blob, **about)
            await log.add("checkpoints", saved)
        events, own_rung.env["XDG_CACHE_HOME"] = own_rung.events(), str(tmp_path / "cache")

        assert own_rung.json("gc", "--dry-run")["models"] == ["a--old/Q8_0.gguf"]
        assert own_rung.json("gc")["archived_bytes"] == 0
        assert [file.parent.name for file in cache.glob("*/*")] == ["a--new"]
        collected = own_rung.json("gc", "--days=0")
        assert (collected["archived_bytes"] > 0, collected["checkpoints"]) == (True, ["c0"])
        assert not await Stream(connection, BLOBS).only(f"{weights[0].sha256}.0")
        await Stream(connection, BLOBS).write(f"{weights[0].sha256}.0", b"junk", {})
        assert await log.blobs.get(weights[0]) == b"first"
        assert own_rung.events() == events
        assert own_rung.json("replay", done["task_id"])["patch"] == done["patch"]
        assert own_rung.json(*FIX_ADD)["outcome"] == "verified", "a worker reads archived files too"

        own_rung("gc", "--drop-checkpoints")
        with pytest.raises(Unavailable, match="missing"):
            await Blobs(connection).get(weights[0])
        assert await Blobs(connection).get(weights[1]) == b"second"
