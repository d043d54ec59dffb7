"""Start a canary by hand, take one back, and see how each stands."""

from typing import Any

from ...consumers.coach.register import register_in
from ...consumers.parts.learning.rollouts import Rollouts, rollouts_in, start_canary
from ...events.base import Event
from ...events.checkpoints import Checkpoint
from ...events.rollouts import RolledBack
from ...schemas.errors import BadInput, NoResult
from ..client import Client
from .runs import checkpoint_in


async def start(client: Client, prefix: str, least_sample: int, force: bool) -> None:
    register = await register_in(client.log).refresh()
    evaluation = register.evaluation_of(checkpoint := checkpoint_in(register, prefix))
    if not (force or (evaluation and evaluation.verdict == "better")):
        why = f"{evaluation.verdict}: {evaluation.reason}" if evaluation else "see `rung eval`"
        raise NoResult(
            f"it has not won its evaluation ({why})", fix="--force starts it all the same"
        )
    reason = evaluation.reason if evaluation and not force else "forced by hand"
    await start_canary(client.log, checkpoint, least_sample, reason)


async def roll_back(client: Client, prefix: str | None) -> Checkpoint:
    """Without an id, the only checkpoint that tasks get."""
    rollouts = rollouts_in(client.log)
    newest = [stages[-1].checkpoint for stages in (await rollouts.refresh()).values() if stages]
    if not prefix and len(newest) != 1:
        ids = ", ".join(f"{it.checkpoint_id[:8]} ({it.use})" for it in newest)
        raise BadInput(f"name one of {ids}" if newest else "no checkpoint is rolled out")
    register = await register_in(client.log).refresh()
    checkpoint = checkpoint_in(register, prefix) if prefix else newest[0]

    def is_out(now: Rollouts) -> bool:
        return any(it.checkpoint == checkpoint for it in now.get(checkpoint.use, []))

    async def while_out(now: Rollouts) -> Event | None:
        return RolledBack(checkpoint=checkpoint, reason="by hand") if is_out(now) else None

    if not is_out(rollouts.state):
        raise BadInput(f"checkpoint {prefix} is not rolled out", fix="see `rung canary`")
    await rollouts.transact(while_out)
    return checkpoint


async def standings(client: Client) -> list[dict[str, Any]]:
    """Each checkpoint that was ever rolled out, at its last stage. One at 0% gets no task."""
    now, rows = await rollouts_in(client.log).refresh(), list[dict[str, Any]]()
    shares = {it.checkpoint.checkpoint_id: it.percent for stages in now.values() for it in stages}
    async with client.queries() as queries:
        for row in await queries.rollouts():
            percent = shares.get(row["checkpoint_id"], 0)
            if row["percent"] and not percent:
                row["reason"] = "a newer canary has taken its place"
            rows.append(row | {"percent": percent})
    return rows
