"""Fold the log into the board. Nothing here does I/O or reads a clock."""

import heapq

from ...events.base import Need, Withdrawal, WorkRequest, WorkResult
from ...events.batches import (
    BatchFinished,
    BatchLimited,
    BatchPaused,
    BatchResumed,
    BatchSubmitted,
)
from ...events.checkpoints import CheckpointSaved
from ...events.envelope import Record
from ...events.hosts import HostDrained, HostJoined, HostLeft
from ...events.log import SCHEDULER_SUBJECT, batch_subject
from ...events.models import ModelLoaded, ModelUnloaded
from ...events.scheduling import (
    LeasesExpired,
    LimitsSet,
    WorkAssigned,
    WorkDeferred,
    WorkYielded,
    YieldRequested,
)
from ...events.task import TaskEnded, TaskSubmitted
from .board import Batch, Board, Host, Lane, Lease, Owner, Queue, Share, Work, seat_of
from .breaker import Breaker
from .ledger import Use, accounts_of
from .turns import LOADS_IN_A_TURN

HOSTS_KEPT_S = 7 * 86_400


def evolve(board: Board, record: Record) -> None:
    if record.is_imported:
        return
    # Also an event that this version cannot read moves its subject on.
    if record.subject == SCHEDULER_SUBJECT:
        board.spoke_at = record.seq
    elif record.subject.startswith(batch_subject("")):
        board.batches.setdefault(record.subject.partition(".")[2], Batch()).seq = record.seq
    match event := record.event:
        case WorkRequest() if event.task_id in board.tasks and event.work_id not in board.work:
            _open(board, event, record)
        case WorkResult() if event.work_id in board.work:
            _settle(board, event, record)
        case Withdrawal():
            for work_id in board.work.keys() & event.withdrawn:
                _close(board, work_id)
            if isinstance(event, TaskEnded) and (owner := board.tasks.pop(event.task_id, None)):
                for batch_id in owner.batch_ids:
                    _count(board, batch_id, -1)
                    board.batches[batch_id].moving.pop(event.task_id, None)
        case WorkAssigned():
            _lease(board, event, record.seq)
        case LeasesExpired():
            for work_id in board.leases.keys() & event.work_ids:
                board.work[work_id].losses += 1
                _requeue(board, work_id)
        case CheckpointSaved() if job := board.work.get(f"{event.task_id}/job"):
            job.losses = 0  # It gets on, so it is not what kills its workers.
        case YieldRequested():
            for work_id in board.leases.keys() & event.work_ids:
                board.leases[work_id].is_yielding = True
        case TaskSubmitted():
            share = Share(event.client, event.batch_id or "", event.priority == "interactive")
            board.tasks[event.task_id] = Owner(record.seq, share)
            if event.batch_id:
                _join(board, event.task_id, event.batch_id)
        case BatchSubmitted() | BatchPaused() | BatchResumed() | BatchLimited() | BatchFinished():
            _steer(board, event)
        case HostJoined() | HostLeft() | HostDrained():
            _note_host(board, event, record.time.timestamp())
        case ModelLoaded() if host := board.hosts.get(seat_of(event.worker)):
            host.slots[event.key], host.load_s = event.slots, event.duration_s
            host.turn_at = record.time.timestamp() + LOADS_IN_A_TURN * event.duration_s
        case ModelUnloaded(cause="room") if host := board.hosts.get(seat_of(event.worker)):
            host.is_tight = True
        case LimitsSet():
            board.roles |= event.roles
            board.clients |= event.clients


def _open(board: Board, request: WorkRequest, record: Record) -> None:
    owner, at, need = board.tasks[request.task_id], record.time.timestamp(), request.need
    place = (request.wave if owner.share.batch_id else 0, owner.seq, record.seq, request.work_id)
    owner.calling = need.key if need.role else owner.calling
    if batch := board.batches.get(owner.share.batch_id):
        batch.moving.pop(request.task_id, None)
        batch.needs |= {need.key: need} if need.role else {}
    work = Work(request.task_id, need.key, owner.share.key, request.tokens, place, at)
    board.work[request.work_id] = work
    _enter_lane(board, work, need, owner.share)


def _close(board: Board, work_id: str) -> None:
    board.leases.pop(work_id, None)
    _leave_lane(board, board.work.pop(work_id))


def _enter_lane(board: Board, work: Work, need: Need, share: Share) -> None:
    queue, work.share = board.queues.setdefault(work.need, Queue(need, work.since)), share.key
    lane = queue.lanes.setdefault(work.share, Lane(share, work.since))
    lane.open += 1
    heapq.heappush(lane.heap, work.place)


def _leave_lane(board: Board, work: Work) -> None:
    queue, lane = board.queues[work.need], board.lane_of(work)
    lane.open -= 1
    if not lane.open:
        del queue.lanes[work.share]
    if not queue.lanes:
        del board.queues[work.need]


def _requeue(board: Board, work_id: str) -> None:
    del board.leases[work_id]
    heapq.heappush(board.lane_of(board.work[work_id]).heap, board.work[work_id].place)


def _serve(board: Board, work: Work, at: float) -> None:
    lane = board.lane_of(work)
    # Work that begins in one event has one time, and the order of turns must outlast it.
    lane.served_at = max(at, lane.served_at) + 1e-6
    if not lane.share.interactive:
        board.queues[work.need].served_at = at
    if batch := board.batches.get(lane.share.batch_id):
        batch.moving[work.task_id] = work.wave, at


def _use_the_cores(board: Board, work: Work, worker: str, at: float) -> None:
    if (model := board.queues[work.need].need.model) and (host := board.hosts.get(seat_of(worker))):
        if model != host.model:
            host.model, host.turn_at = model, at
        host.need, host.served_at = work.need, at
        host.interactive_at = at if board.lane_of(work).share.interactive else host.interactive_at


def _lease(board: Board, event: WorkAssigned, seq: int) -> None:
    at = event.at.timestamp()
    board.ledger.forget_before(at)
    for given in event.assignments:
        board.ledger.charge(accounts_of(given.role, given.client), at, Use(1, given.tokens))
        if work := board.work.get(given.work_id):
            board.leases[given.work_id] = Lease(given.worker, seq)
            work.leased_at[seq] = at
            _spend(board, work, given.tokens)
            _serve(board, work, at)
            _use_the_cores(board, work, given.worker, at)


def _settle(board: Board, result: WorkResult, record: Record) -> None:
    """The result of a lease that has expired still settles that lease, and no later one."""
    work, at = board.work[result.work_id], record.time.timestamp()
    need, lease = board.queues[work.need].need, board.leases.get(result.work_id)
    if need.role and (leased_at := work.leased_at.pop(result.lease, None)) is not None:
        requests, tokens = result.cost
        tokens = work.tokens if tokens is None else tokens
        accounts = accounts_of(need.role, board.lane_of(work).share.client)
        board.ledger.charge(accounts, leased_at, Use(requests - 1, tokens - work.tokens))
        _spend(board, work, tokens - work.tokens)
    if lease and lease.seq == result.lease:
        _serve(board, work, at)
        _use_the_cores(board, work, lease.worker, at)
        if isinstance(result, WorkDeferred):
            _defer(board, result, lease, record)
        elif isinstance(result, WorkYielded):
            _requeue(board, result.work_id)
        else:
            board.breakers.get(work.need, {}).pop(seat_of(lease.worker), None)
    if result.completes_work:
        _close(board, result.work_id)


def _defer(board: Board, deferral: WorkDeferred, lease: Lease, record: Record) -> None:
    work, at = board.work[deferral.work_id], record.time.timestamp()
    breakers, seat = board.breakers.setdefault(work.need, {}), seat_of(lease.worker)
    if seat not in breakers:
        work.failures += not (breakers or deferral.throttled)
        breakers[seat] = Breaker(at, at, record.seq, deferral.reason, deferral.throttled)
    elif lease.seq > breakers[seat].seq:
        breakers[seat].trip(at, record.seq, deferral.reason, deferral.throttled)
    if deferral.retry_after_s:
        url = board.queues[work.need].need.place
        board.throttled[url] = max(at + deferral.retry_after_s, board.throttled.get(url, 0))
    if not deferral.throttled:  # The fault may lie in this call, so the next try is another's.
        work.place = (work.wave, record.seq, record.seq, deferral.work_id)
    _requeue(board, deferral.work_id)


def _spend(board: Board, work: Work, tokens: int) -> None:
    if batch := board.batches.get(board.lane_of(work).share.batch_id):
        batch.tokens += tokens


def _join(board: Board, task_id: str, batch_id: str) -> None:
    if (owner := board.tasks.get(task_id)) and batch_id not in owner.batch_ids:
        owner.batch_ids += (batch_id,)
        _count(board, batch_id, 1)


def _adopt(board: Board, batch: BatchSubmitted) -> None:
    """A task that an earlier batch brought is steered by the newest one that repeats it."""
    known = {id: board.tasks[id] for id in batch.task_ids if id in board.tasks}
    adopted = {id: owner for id, owner in known.items() if owner.share.batch_id != batch.batch_id}
    for owner in adopted.values():
        owner.share = Share(owner.share.client, batch.batch_id, owner.share.interactive)
    for work in board.work.values() if adopted else ():
        if work.task_id in adopted:
            need = board.queues[work.need].need
            _leave_lane(board, work)
            _enter_lane(board, work, need, adopted[work.task_id].share)


def _count(board: Board, batch_id: str, change: int) -> None:
    batch = board.batches.setdefault(batch_id, Batch())
    batch.open += change
    if batch.size and not batch.open:
        board.finished.add(batch_id)
    else:
        board.finished.discard(batch_id)


def _steer(
    board: Board,
    event: BatchSubmitted | BatchPaused | BatchResumed | BatchLimited | BatchFinished,
) -> None:
    batch = board.batches.setdefault(event.batch_id, Batch())
    match event:
        case BatchSubmitted() if not batch.size:
            batch.size = len(event.task_ids)
            for task_id in event.task_ids:
                _join(board, task_id, event.batch_id)
            _count(board, event.batch_id, 0)
            _adopt(board, event)
        case BatchPaused() | BatchResumed():
            batch.paused = isinstance(event, BatchPaused)
        case BatchLimited():
            batch.deadline = event.deadline.timestamp() if event.deadline else None
            batch.max_tokens = event.max_tokens
        case BatchFinished():
            board.finished.discard(event.batch_id)
            batch.needs = {}


def _note_host(board: Board, event: HostJoined | HostLeft | HostDrained, at: float) -> None:
    match event:
        case HostJoined():
            kept = {s: h for s, h in board.hosts.items() if at - (h.left_at or at) < HOSTS_KEPT_S}
            board.hosts = kept | {event.seat: Host(event)}
        case HostLeft():
            if (
                host := board.hosts.get(seat_of(event.worker))
            ) and host.joined.worker == event.worker:
                host.left_at = at
            for work_id in [
                id for id, lease in board.leases.items() if lease.worker == event.worker
            ]:
                _requeue(board, work_id)
        case HostDrained():
            (board.drained.add if event.drained else board.drained.discard)(event.name)
