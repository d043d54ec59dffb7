"""All open work, folded from the log, and what to do about it. Nothing here does I/O."""

import heapq
from collections import Counter
from collections.abc import Collection

from msgspec import Struct

from ...events.base import Withdrawal, WorkRequest, WorkResult
from ...events.envelope import Record
from ...events.live import Heartbeat
from ...events.pinned import GATES_POOL
from ...events.scheduling import Assignment, LeasesExpired, WorkAssigned
from ...events.task import TaskSubmitted

MAX_PER_EVENT = 200

# Interactive work first, then the oldest. The last part is the work's id.
Place = tuple[bool, int, str]


class Work(Struct):
    task_id: str
    pool: str
    place: Place


class Board(Struct):
    work: dict[str, Work] = {}
    # A heap for each pool. Work that no longer waits is dropped when it comes to the top.
    queues: dict[str, list[Place]] = {}
    # The worker that holds each piece of assigned work.
    leases: dict[str, str] = {}
    slots: dict[str, int] = {}
    # The sequence of the last event on the scheduler's subject.
    spoke_at: int = 0


def evolve(board: Board, record: Record) -> None:
    match event := record.event:
        case TaskSubmitted():
            board.slots |= event.slots
        case WorkRequest():
            place = (event.priority != "interactive", record.seq, event.work_id)
            board.work[event.work_id] = Work(event.task_id, event.pool, place)
            heapq.heappush(board.queues.setdefault(event.pool, []), place)
        case WorkResult() if event.completes_work:
            _close(board, [event.work_id])
        case Withdrawal():
            _close(board, event.withdrawn)
        case WorkAssigned():
            board.spoke_at = record.seq
            board.leases |= {
                a.work_id: a.worker for a in event.assignments if a.work_id in board.work
            }
        case LeasesExpired():
            board.spoke_at = record.seq
            for work_id in event.work_ids:
                if board.leases.pop(work_id, None):
                    work = board.work[work_id]
                    heapq.heappush(board.queues[work.pool], work.place)


def decide(
    board: Board, workers: Collection[Heartbeat], lost: Collection[str]
) -> WorkAssigned | LeasesExpired | None:
    if expired := [work_id for work_id, worker in board.leases.items() if worker in lost]:
        return LeasesExpired(expired[:MAX_PER_EVENT])
    held = Counter(board.leases.values())
    in_use = Counter(board.work[work_id].pool for work_id in board.leases)
    assignments: list[Assignment] = []
    for pool in sorted(board.queues):
        able = [w for w in workers if w.kind == ("gates" if pool == GATES_POOL else "calls")]
        free = sum(worker.slots - held[worker.id] for worker in able)
        if pool in board.slots:
            free = min(free, board.slots[pool] - in_use[pool])
        for work_id in _first_waiting(board, pool, min(free, MAX_PER_EVENT - len(assignments))):
            worker = max(able, key=lambda w: (w.slots - held[w.id], w.id))
            held[worker.id] += 1
            assignments.append(Assignment(work_id, board.work[work_id].task_id, worker.id))
    return WorkAssigned(assignments) if assignments else None


def _close(board: Board, work_ids: list[str]) -> None:
    for work_id in work_ids:
        board.work.pop(work_id, None)
        board.leases.pop(work_id, None)


def _first_waiting(board: Board, pool: str, count: int) -> list[str]:
    """Look without taking: work stops waiting only once its assignment is in the log."""
    queue = board.queues[pool]
    first: dict[str, Place] = {}
    while queue and len(first) < count:
        *_, work_id = place = heapq.heappop(queue)
        if work_id in board.work and work_id not in board.leases:
            first[work_id] = place
    for place in first.values():
        heapq.heappush(queue, place)
    return list(first)
