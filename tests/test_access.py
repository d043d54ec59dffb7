"""What each credential cannot do."""

import asyncio
import json
import uuid
from contextlib import aclosing, suppress

import nats
import pytest

from rung.consumers.parts.setups import Setups
from rung.events.blobs import BLOBS, address
from rung.events.connection import connect
from rung.events.inbox import INBOX
from rung.events.log import LOG, Log
from rung.events.stream import Stream
from rung.ops.home import Home
from rung.ops.plan import read_plan
from rung.schemas.errors import BadInput

GET = f"$JS.API.DIRECT.GET.{BLOBS.name}"


@pytest.fixture
async def connect_as(shared_home):
    clients = []

    async def ignore(_):
        pass

    async def connect_as(who):
        url = getattr(read_plan(Home(shared_home)).nats, who, who)
        clients.append(await nats.connect(url, error_cb=ignore, allow_reconnect=False))
        return clients[-1]

    yield connect_as
    for client in clients:
        await client.close()


async def put(client, data, headers=None):
    """Store a blob, and give the request that makes the server deliver it to a subject of choice."""
    subject = f"{BLOBS.prefix}.{address(data).sha256}.0"
    await client.request(subject, data, headers=headers)
    return json.dumps({"last_by_subj": subject}).encode()


@pytest.mark.parametrize("who", ["client", "worker", "coordinator"])
async def test_no_running_part_can_delete_or_rewrite_the_log(log, connect_as, who):
    async def stream():
        info = json.loads(
            (await log.connection.request(f"$JS.API.STREAM.INFO.{LOG.name}", b"")).data
        )
        return (
            info["config"],
            info["created"],
            info["state"]["first_seq"],
            (await log.stream.at(1)).body,
        )

    before, client = await stream(), await connect_as(who)
    loosened = json.dumps(before[0] | {"max_msgs": 1}).encode()
    for action, body in (
        ("UPDATE", loosened),
        ("MSG.DELETE", b'{"seq": 1}'),
        ("PURGE", b"{}"),
        ("DELETE", b""),
    ):
        subject = f"$JS.API.STREAM.{action}.{LOG.name}"
        await client.publish(subject, body, reply=client.new_inbox())
        await client.publish(GET, await put(client, body or b" "), reply=subject)
    await client.publish(f"{LOG.prefix}.task.x", b"", headers={"Nats-Rollup": "all"})
    await put(client, uuid.uuid4().bytes)
    await asyncio.sleep(0.2)
    assert await stream() == before


async def test_a_worker_cannot_speak_for_the_scheduler_or_submit_a_task(log, connect_as):
    worker = await connect_as("worker")
    for subject in (f"{LOG.prefix}.limits", "rung.inbox.task"):
        with pytest.raises(nats.errors.NoRespondersError):
            await worker.request(subject, b"{}")
    subject = uuid.uuid4().hex
    await worker.publish(GET, fetch := await put(worker, b"{}"), reply=f"{LOG.prefix}.{subject}")
    await worker.request(GET, fetch)
    assert await log.read(subject) == []


async def test_a_client_cannot_forge_a_gate_result_in_the_log_or_for_other_clients(
    log, connect_as, shared_home
):
    subject, client = f"task.{uuid.uuid4().hex}", await connect_as("client")
    forged = {"ce-type": "rung.gate.finished.v1", "Nats-Subject": f"{LOG.prefix}.{subject}"}
    fetch = await put(client, uuid.uuid4().bytes, forged)
    async with connect(read_plan(Home(shared_home)).nats.client, "reader") as connection:
        reader = Log(connection)
        async with aclosing(reader.follow((await log.last()).seq)) as batches:
            await anext(batches)
            await client.publish(f"{LOG.prefix}.{subject}", b"{}", headers=forged)
            for target in (f"{LOG.prefix}.{subject}", f"{LOG.mirror}.{subject}"):
                await client.publish(GET, fetch, reply=target)
            await client.request(GET, fetch)
            await asyncio.sleep(0.1)
            assert all(
                copy.headers["Nats-Stream"] == LOG.name for copy in reader.stream._copies.values()
            )
    assert await log.read(subject) == []


async def test_a_client_cannot_store_a_set_up(log, connect_as):
    data, client = uuid.uuid4().bytes, await connect_as("client")
    with suppress(nats.errors.Error):
        await client.request(f"{BLOBS.prefix}.setup.{address(data).sha256}.0", data, timeout=0.2)
    await put(client, data)
    with pytest.raises(BadInput, match="no such set-up"):
        await Setups(log.connection).get(address(data))


async def test_a_client_is_known_by_its_credentials_and_a_renewed_password_locks_the_old_one_out(
    rung, log, connect_as
):
    url = rung.json("env", "--client", "nightly")["RUNG_NATS_URL"]
    client = await connect_as(url)
    ack = json.loads((await client.request("rung.inbox.pause", b"{}")).data)
    assert (await Stream(log.connection, INBOX).at(ack["seq"])).subject == "pause.nightly"
    with pytest.raises(nats.errors.Error):
        await client.request("rung.inbox.pause.default", b"{}", timeout=0.2)
    assert rung.json("env", "--client", "nightly", "--renew")["RUNG_NATS_URL"] != url
    with pytest.raises(nats.errors.Error, match="Authorization"):
        await connect_as(url)
