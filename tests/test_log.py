import asyncio
import json
import random
import uuid
from contextlib import aclosing

import nats
import pytest

from rung.events.aggregate import history
from rung.events.blobs import BLOBS, CHUNK_BYTES, Blobs, address
from rung.events.catalog import Unknown
from rung.events.log import LOG, MAX_BODY_BYTES
from rung.events.stream import Conflict, Stream
from rung.events.task import TaskRejected
from rung.events.wire import QuickClient
from rung.ops.home import Home
from rung.ops.plan import read_plan
from rung.schemas.errors import Unavailable


@pytest.fixture
def subject():
    return f"test.{uuid.uuid4().hex}"


def note(text):
    return TaskRejected("t", key=None, reason=text)


async def test_an_append_needs_the_subjects_last_sequence(log, subject):
    first = await log.append(subject, note("a"), expected=0)
    with pytest.raises(Conflict, match=f"expected sequence 0; .*{first.seq}"):
        await log.append(subject, note("b"), expected=0)
    await log.append(subject, note("c"), expected=first.seq)
    assert [record.event.reason for record in await log.read(subject)] == ["a", "c"]


async def test_an_append_whose_answer_is_lost_counts_once(log, subject, monkeypatch):
    request, lost = log.connection.ask, []

    async def lose_the_first_answer(*arguments, **options):
        answer = await request(*arguments, **options)
        if not lost:
            lost.append(answer)
            return []
        return answer

    monkeypatch.setattr(log.connection, "ask", lose_the_first_answer)
    record = await log.append(subject, note("a"), expected=0)
    assert [(r.seq, r.id) for r in await log.read(subject)] == [(record.seq, record.id)]


async def test_racing_writers_each_decide_on_all_that_came_before(log, subject):
    async def count_to_twenty(events):
        return note(str(len(events))) if len(events) < 20 else None

    await asyncio.gather(*(history(log, subject).transact(count_to_twenty) for _ in range(4)))
    assert [record.event.reason for record in await log.read(subject)] == [*map(str, range(20))]


async def test_a_slow_follower_gets_every_event_once_and_in_order(log, subject):
    start = await log.append(subject, note("start"), expected=0)
    seen = []
    async with aclosing(log.follow(start.seq - 1)) as batches:
        seen += await anext(batches)
        last = start
        for number in range(600):  # More than it buffers.
            last = await log.append(subject, note(str(number)), expected=last.seq)
        while seen[-1].seq < last.seq:
            seen += await anext(batches)
    assert [record.seq for record in seen] == list(range(start.seq, seen[-1].seq + 1))


async def test_a_large_event_is_a_blob_and_reads_back_whole(log, subject):
    event = note("x" * 3_000_000)
    await log.append(subject, event, expected=0)
    assert len((await Stream(log.connection, LOG).last(subject)).body) < MAX_BODY_BYTES
    assert (await log.last(subject)).event == event


async def test_an_unknown_type_is_passed_over(log, subject):
    await Stream(log.connection, LOG).write(subject, b"?", {"ce-type": "other.thing.v9"})
    assert (await log.last(subject)).event == Unknown("?")


@pytest.mark.parametrize("size", [0, 1, CHUNK_BYTES, 3 * CHUNK_BYTES + 1])
async def test_a_blob_reads_back(log, size):
    data = random.Random(size).randbytes(size)
    assert await Blobs(log.connection).get(await log.blobs.put(data)) == data


async def test_a_blob_cannot_be_replaced_and_is_checked_against_its_hash(log):
    blob, stream = address(uuid.uuid4().bytes), Stream(log.connection, BLOBS)
    with pytest.raises(Unavailable, match="missing"):
        await log.blobs.get(blob)
    await stream.write(f"{blob.sha256}.0", b"something else", {})
    with pytest.raises(Unavailable, match="damaged"):
        await log.blobs.get(blob)
    log.connection.patience_s = 0
    with pytest.raises(Unavailable, match="maximum messages per subject"):
        await stream.write(f"{blob.sha256}.0", b"again", {})


async def test_a_malformed_event_is_passed_over(log, subject):
    await Stream(log.connection, LOG).write(subject, b"{}", {"ce-type": TaskRejected.TYPE})
    assert (await log.last(subject)).event == Unknown("{}")


async def test_a_clients_headers_cannot_confuse_a_reader(log, shared_home):
    client = await nats.connect(read_plan(Home(shared_home)).nats.client)
    data = uuid.uuid4().bytes
    subject = f"{address(data).sha256}.0"
    forged = {"Status": "503", "Nats-Sequence": "x", "Nats-Subject": "y"}
    ack = await client.request(f"{BLOBS.prefix}.{subject}", data, headers=forged)
    await client.close()
    stored = await Stream(log.connection, BLOBS).last(subject)
    assert (stored.seq, stored.subject, stored.body) == (json.loads(ack.data)["seq"], subject, data)


async def test_answers_arrive_whole_wherever_the_socket_cuts_them():
    answers = []
    client = QuickClient(answers.append)
    headers = b"NATS/1.0\r\nce-id: a: b\r\nshort:c\r\n\r\n"
    inbox, body = client.inbox.encode(), b"HMSG\r\n{}"
    wire = b"HMSG %b.1 1 %d %d\r\n%b%b\r\n" % (
        inbox,
        len(headers),
        len(headers + body),
        headers,
        body,
    )
    wire = wire + b"MSG %b.2 1 2\r\nok\r\n" % inbox + wire
    for cut in range(len(wire)):
        answers.clear()
        await client._ps.parse(wire[:cut])
        await client._ps.parse(wire[cut:])
        whole = (body, {"ce-id": "a: b", "short": "c"})
        assert [(answer.data, answer.headers) for answer in answers] == [
            whole,
            (b"ok", None),
            whole,
        ]
