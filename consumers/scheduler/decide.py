"""What the scheduler says next. Nothing here does I/O or reads a clock.

Each pick costs O(log n) in the waiting work, since ageing lies in the key that lanes are sorted by.
"""

import heapq
from collections.abc import Generator
from contextlib import ExitStack, closing
from datetime import UTC, datetime

from ...events.batches import BatchFinished
from ...events.hosts import HostJoined
from ...events.scheduling import (
    Assignment,
    LeasesExpired,
    WorkAssigned,
    WorkRefused,
    YieldRequested,
)
from .board import Board, Lane, Queue, seat_of
from .placing import GiveUp, Round, overdue
from .sight import Sight, Wait
from .turns import AGEING_S, Turns

MAX_PER_EVENT = 200

Word = WorkAssigned | LeasesExpired | YieldRequested | WorkRefused | BatchFinished


def decide(board: Board, sight: Sight) -> list[Word]:
    """Each of these is for a subject of its own."""
    lost = [id for id, lease in board.leases.items() if _is_lost(board, sight, lease.worker)]
    if lost:
        return [LeasesExpired(lost[:MAX_PER_EVENT])]
    given_up = {
        id: reason for id in board.leases if (reason := overdue(board, board.work[id], sight.now))
    }
    assignments: list[Assignment] = []
    with closing(_verdicts(board, sight)) as verdicts:
        for work_id, verdict in verdicts:
            if isinstance(verdict, GiveUp):
                given_up[work_id] = verdict
            else:
                assignments.append(_assignment(board, work_id, verdict))
            if len(assignments) + len(given_up) >= MAX_PER_EVENT:
                break
    at = datetime.fromtimestamp(sight.now, UTC)
    # Only for work that no other host has room for.
    in_the_way = [] if assignments else _jobs_in_the_way(board, sight)
    return [
        *([WorkAssigned(at, assignments)] if assignments else []),
        *([YieldRequested(in_the_way)] if in_the_way else []),
        *(
            WorkRefused(board.work[id].task_id, id, cause=cause, reason=reason)
            for id, (cause, reason) in given_up.items()
        ),
        *(BatchFinished(batch_id) for batch_id in sorted(board.finished)[:MAX_PER_EVENT]),
    ]


def _jobs_in_the_way(board: Board, sight: Sight) -> list[str]:
    if not any(queue.need.kind == "training" for queue in board.queues.values()):
        return []
    turns = Turns(board, sight)
    return [
        id
        for id, lease in board.leases.items()
        if turns.is_training(board.work[id])
        and not lease.is_yielding
        and turns.is_called_for(board.hosts[seat_of(lease.worker)])
    ]


def _verdicts(board: Board, sight: Sight) -> Generator[tuple[str, HostJoined | GiveUp]]:
    """Lanes take turns, each with its first work, until every lane waits."""
    if len(board.work) == len(board.leases):
        return
    round = Round(board, sight)
    lanes = [(queue, lane) for queue in board.queues.values() for lane in queue.lanes.values()]
    # The queues and lanes that have had a turn in this round, and how many.
    batches_served: set[int] = set()
    turns = [0] * len(lanes)

    def key(index: int) -> tuple[float, int, float, int]:
        queue, lane = lanes[index]
        is_served = turns[index] if lane.share.interactive else id(queue) in batches_served
        return (
            _due_at(queue, lane, sight.now if is_served else None),
            turns[index],
            lane.served_at,
            index,
        )

    with ExitStack() as looks:
        waiting = [looks.enter_context(closing(board.waiting(lane))) for _, lane in lanes]
        order = sorted(map(key, range(len(lanes))))
        while order:
            index = (first := heapq.heappop(order))[-1]
            if first != key(index):
                heapq.heappush(order, key(index))
            elif work_id := next(waiting[index], None):
                verdict = round.judge(work := board.work[work_id])
                if isinstance(verdict, Wait):
                    continue
                if isinstance(verdict, HostJoined):
                    round.place(work, verdict.worker)
                    turns[index] += 1
                    if not lanes[index][1].share.interactive:
                        batches_served.add(id(lanes[index][0]))
                heapq.heappush(order, key(index))
                yield work_id, verdict


def _due_at(queue: Queue, lane: Lane, served_at: float | None) -> float:
    """The earliest goes first. Batches age together, so that many hold up no more than one."""
    if lane.share.interactive:
        return served_at or lane.served_at
    return (served_at or queue.served_at) + AGEING_S


def _assignment(board: Board, work_id: str, host: HostJoined) -> Assignment:
    work = board.work[work_id]
    role, client = board.queues[work.need].need.role, board.lane_of(work).share.client
    return Assignment(work_id, work.task_id, host.worker, role, role and client, work.tokens)


def _is_lost(board: Board, sight: Sight, worker: str) -> bool:
    host = board.hosts.get(seat_of(worker))
    is_current = host and host.joined.worker == worker and not host.left_at
    return not is_current or sight.silent_s[worker] > sight.lease_s
