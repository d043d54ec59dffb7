"""Where one piece of work goes now, what it waits for, or why it is given up. This is pure."""

from collections import Counter, defaultdict
from typing import NamedTuple

from ...events.base import Need
from ...events.hosts import HostJoined
from ...events.scheduling import Quota, Refusal, RoleLimits
from .board import Board, Share, Work, seat_of
from .ledger import Use, accounts_of, window_end
from .sight import Sight, Wait
from .turns import Turns

# How long work waits for a server that is down or a host that is gone.
PATIENCE_S = 600
INTERACTIVE_PATIENCE_S = 10
INTERACTIVE_HOST_PATIENCE_S = 60
# Work that was lost this often runs alone, so that the next loss is surely its own.
LOSSES_TO_ISOLATE = 2
LOSSES_TO_QUARANTINE = 4
MAX_FAILURES = 5
# With no host for this long, a task does without its checkpoints' search.
SEARCH_PATIENCE_S = 10


class GiveUp(NamedTuple):
    cause: Refusal
    reason: str


class Round:
    """The board as it would be with the work that has been placed in this round."""

    def __init__(self, board: Board, sight: Sight) -> None:
        self._board = board
        self._sight = sight
        # By a worker and a kind or a model, by a seat and a need, by a role, and by a batch.
        self._held: Counter[tuple[str, str]] = Counter()
        self._probing: set[tuple[str, str]] = set()
        self._role_calls: Counter[str] = Counter()
        self._batch_calls: Counter[str] = Counter()
        # Workers that hold, or are being emptied for, work that must run alone.
        self._set_aside: set[str] = set()
        # Quotas that some work waits for. Batches whose turn is later must not use up the rest.
        self._awaited: set[tuple[str, Quota]] = set()
        self._reserved: dict[str, Use] = defaultdict(Use)
        self._batch_tokens: Counter[str] = Counter()
        self._turns = Turns(board, sight)
        for work_id, lease in board.leases.items():
            self._hold(board.work[work_id], lease.worker)

    def place(self, work: Work, worker: str) -> None:
        need, share = self._about(work)
        self._hold(work, worker)
        self._batch_tokens[share.batch_id] += work.tokens
        for account in accounts_of(need.role, share.client):
            self._reserved[account] = self._reserved[account].plus(Use(1, work.tokens))

    def judge(self, work: Work) -> HostJoined | Wait | GiveUp:
        need, share = self._about(work)
        verdict = (
            overdue(self._board, work, self._sight.now)
            or _hopeless(work)
            or self._batch_limit(work, share)
            or self._quota(work, need, share)
            or self._host(work, need, share)
        )
        is_late = need.kind == "context" and self._sight.now - work.since > SEARCH_PATIENCE_S
        if is_late and isinstance(verdict, Wait) and verdict.on in ("host", "drain"):
            return GiveUp("host", verdict.reason)
        return verdict

    def _about(self, work: Work) -> tuple[Need, Share]:
        queue = self._board.queues[work.need]
        return queue.need, queue.lanes[work.share].share

    def _hold(self, work: Work, worker: str) -> None:
        need, share = self._about(work)
        self._held[worker, need.kind] += 1
        self._held[worker, need.model] += 1
        if need.role:
            self._role_calls[need.role] += need.kind == "url"
            self._batch_calls[share.batch_id] += 1
        if self._board.breakers.get(work.need):
            self._probing.add((seat_of(worker), work.need))
        if _runs_alone(work, need):
            self._set_aside.add(worker)

    def _batch_limit(self, work: Work, share: Share) -> Wait | GiveUp | None:
        if not (batch := self._board.batches.get(share.batch_id)):
            return None
        if batch.paused:
            return Wait("pause", "its batch is paused")
        tokens = self._batch_tokens[share.batch_id] + work.tokens
        if not (work.tokens and batch.max_tokens) or batch.can_spend(tokens):
            return None
        if self._batch_calls[share.batch_id]:
            return Wait("budget", "its batch's running calls may use up the batch's budget")
        problem = f"a call reserves {work.tokens:,} tokens, of a budget of {batch.max_tokens:,}"
        left = max(batch.max_tokens - batch.tokens, 0)
        fix = "raise it with `rung resume --max-tokens`, and then `rung retry`"
        return GiveUp("budget", f"{problem} that has {left:,} left; {fix}")

    def _quota(self, work: Work, need: Need, share: Share) -> Wait | GiveUp | None:
        now, call, waits = self._sight.now, Use(1, work.tokens), list[Wait]()
        for account in accounts_of(need.role, share.client):
            for quota in self._board.quotas(account):
                if not call.fits(quota):
                    limit = f"the quota of {account}, {describe(quota)}"
                    return GiveUp("quota", f"a call of {work.tokens:,} tokens never fits {limit}")
                wanted = self._reserved[account].plus(call)
                is_held = (account, quota) in self._awaited and not share.interactive
                if is_held or not self._board.ledger.has_room(account, quota, now, wanted):
                    self._awaited.add((account, quota))
                    reason = f"{account} has used its quota of {describe(quota)}"
                    waits.append(Wait("quota", reason, window_end(quota.per, now)))
        return max(waits, key=lambda wait: wait.until or 0, default=None)

    def _host(self, work: Work, need: Need, share: Share) -> HostJoined | Wait | GiveUp:
        board = self._board
        able = [
            host.joined
            for host in board.hosts.values()
            if self._sight.is_present(host.joined.worker)
            and not host.left_at
            and (answer := self._sight.answers[host.joined.worker].get(work.need))
            and not answer.lack
        ]
        if not able:
            return self._without_a_host(work, need, share)
        working = [host for host in able if host.name not in board.drained]
        if need.kind == "training":  # A GPU is worth waiting for.
            working = [host for host in working if host.gpus] or working
        if not working:
            return Wait("drain", f"it needs {_names(able)}, which is drained")
        working = self._reaching_the_server(working, work, need, share)
        if not isinstance(working, list):
            return working
        working = self._turns.open_to(work, working)
        if isinstance(working, Wait):
            return working
        chosen = self._with_room(working, work, need)
        if need.kind != "url":
            return chosen
        is_full = self._role_calls[need.role] >= board.roles.get(need.role, RoleLimits()).slots
        if _runs_alone(work, need) and (is_full or isinstance(chosen, Wait)):
            # It must find its role's slot and its host free at the same moment.
            self._role_calls[need.role] += 1
            self._set_aside.update([chosen.worker] if isinstance(chosen, HostJoined) else [])
        return Wait("slot", f"every slot of role {need.role} is busy") if is_full else chosen

    def _without_a_host(self, work: Work, need: Need, share: Share) -> Wait | GiveUp:
        patience_s = self._patience_s(need, share.interactive and INTERACTIVE_HOST_PATIENCE_S)
        lacks, awaited = list[str](), list[HostJoined]()
        for host in self._board.hosts.values():
            worker = host.joined.worker
            if self._sight.is_present(worker) and not host.left_at:
                answer = self._sight.answers[worker].get(work.need)
                if not answer or answer.seq < work.place[2]:
                    return Wait("answer", f"{host.joined.name} has not said yet if it can do it")
                lacks.append(f"{host.joined.name}: {answer.lack}")
            elif self._sight.silent_s[worker] < patience_s:
                awaited.append(host.joined)
        if not lacks:
            return Wait("host", "no worker is running")
        if awaited:
            return Wait("host", f"{_names(awaited)} is gone, and {'; '.join(lacks)}")
        return GiveUp("model" if need.role else "host", f"no host can do it. {'; '.join(lacks)}")

    def _reaching_the_server(
        self, hosts: list[HostJoined], work: Work, need: Need, share: Share
    ) -> list[HostJoined] | Wait | GiveUp:
        now, breakers = self._sight.now, self._board.breakers.get(work.need, {})
        if (until := self._board.throttled.get(need.place, 0)) > now:
            return Wait("server", f"{need.place} asked for a pause", until)
        ready, waits, hopeless = list[HostJoined](), list[Wait](), list[GiveUp]()
        for host in hosts:
            if not (breaker := breakers.get(host.seat)):
                ready.append(host)
                continue
            hurried = share.interactive and not breaker.throttled
            patience_s = self._patience_s(need, hurried and INTERACTIVE_PATIENCE_S)
            if breaker.down_for_s(work.since, now) >= patience_s:
                hopeless.append(GiveUp("model", f"for {patience_s:g} s, {breaker.reason}"))
            if (host.seat, work.need) in self._probing or now < breaker.next_try_at(patience_s):
                waits.append(Wait("server", breaker.reason, breaker.next_try_at(patience_s)))
            else:
                ready.append(host)
        return hopeless[0] if len(hopeless) == len(hosts) else ready or waits[0]

    def _with_room(self, hosts: list[HostJoined], work: Work, need: Need) -> HostJoined | Wait:
        def load(host: HostJoined) -> int:
            return sum(self._held[host.worker, kind] for kind in host.slots)

        def room(host: HostJoined) -> int:
            left = host.slots.get(need.kind, 0) - self._held[host.worker, need.kind]
            slots = self._board.hosts[host.seat].slots.get(need.model, 1)
            return min(left, slots - self._held[host.worker, need.model]) if need.model else left

        usable = [host for host in hosts if host.worker not in self._set_aside]
        if usable and _runs_alone(work, need):
            if not load(host := min(usable, key=load)):
                return host
            self._set_aside.add(host.worker)
            return Wait("slot", f"it was lost {work.losses} times, so it needs a host to itself")
        if need.model:
            usable = [host for host in usable if not self._held[host.worker, "training"]]
        free = [host for host in usable if room(host) > 0]
        if not free:
            return Wait("slot", f"every slot on {_names(hosts)} is busy")

        def merit(host: HostJoined) -> tuple[bool, bool, float, str]:
            """A model goes where there is a GPU, and a check where it leaves one undisturbed."""
            has_it = bool(need.model) and self._board.hosts[host.seat].model == need.model
            return bool(host.gpus) == (need.kind == "local"), has_it, room(host), host.seat

        return max(free, key=merit)

    def _patience_s(self, need: Need, hurried_s: float) -> float:
        stated_s = self._board.roles.get(need.role, RoleLimits()).give_up_after_s
        return stated_s or hurried_s or PATIENCE_S


def overdue(board: Board, work: Work, now: float) -> GiveUp | None:
    batch = board.batches.get(board.lane_of(work).share.batch_id)
    is_overdue = batch and batch.deadline and now >= batch.deadline
    return GiveUp("deadline", "the batch's deadline passed") if is_overdue else None


def describe(quota: Quota) -> str:
    limits = [(quota.requests, "requests"), (quota.tokens, "tokens")]
    return " or ".join(f"{most:,} {unit}" for most, unit in limits if most) + f" per {quota.per}"


def _runs_alone(work: Work, need: Need) -> bool:
    """A job would keep all else from its host for hours."""
    return work.losses >= LOSSES_TO_ISOLATE and need.kind != "training"


def _hopeless(work: Work) -> GiveUp | None:
    if work.losses >= LOSSES_TO_QUARANTINE:
        return GiveUp("quarantine", f"{work.losses} workers died or fell silent with this work")
    if work.failures >= MAX_FAILURES:
        return GiveUp("model", f"the server failed this call {work.failures} times, but not others")
    return None


def _names(hosts: list[HostJoined]) -> str:
    return " or ".join(sorted({host.name for host in hosts}))
