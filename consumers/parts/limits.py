"""Tell the scheduler a registry's slots and quotas, whenever they differ from those it has."""

from collections.abc import Iterable

from ...events import scheduling
from ...events.aggregate import Aggregate
from ...events.base import Event
from ...events.envelope import Record
from ...events.log import LIMITS_SUBJECT, Log
from ...events.scheduling import LimitsSet, RoleLimits
from ...schemas.registry import ClientLimits, Quota, Registry


class Limits:
    def __init__(self, log: Log) -> None:
        self._known = Aggregate(log, LIMITS_SUBJECT, LimitsSet(), _merged)

    async def follow(
        self, registry: Registry, clients: Iterable[str], cause: str | None = None
    ) -> None:
        """Of the clients that the registry does not name, only `clients` lose their quotas."""
        roles = {
            name: RoleLimits(role.slots or 1, _quotas(role.quotas), role.give_up_after_s)
            for name, role in registry.roles.items()
        }
        quotas = {
            c: _quotas(registry.clients.get(c, ClientLimits()).quotas)
            for c in sorted({*registry.clients, *clients})
        }

        async def if_changed(known: LimitsSet) -> Event | None:
            news = LimitsSet(
                roles={
                    n: new for n, new in roles.items() if new != known.roles.get(n, RoleLimits())
                },
                clients={n: new for n, new in quotas.items() if new != known.clients.get(n, [])},
            )
            return news if news.roles or news.clients else None

        await self._known.transact(if_changed, cause)


def _quotas(quotas: list[Quota]) -> list[scheduling.Quota]:
    return [scheduling.Quota(**quota.model_dump()) for quota in quotas]


def _merged(known: LimitsSet, record: Record) -> LimitsSet:
    if not isinstance(news := record.event, LimitsSet):
        return known
    return LimitsSet(roles=known.roles | news.roles, clients=known.clients | news.clients)
