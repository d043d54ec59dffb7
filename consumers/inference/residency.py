"""Which models stay in memory, and which make room. This is pure."""

from dataclasses import dataclass

from msgspec import Struct

from .sizing import Layout, Room


class Policy(Struct, frozen=True):
    """A worker's settings. `recycle_after` counts calls."""

    memory_gb: float | None = None
    idle_s: float = 600
    load_timeout_s: float = 900
    recycle_after: int = 5000


@dataclass(frozen=True)
class Tenant:
    key: str
    layout: Layout
    is_hot: bool
    used_at: float


def to_evict(tenants: list[Tenant], layouts: list[Layout], room: Room) -> Tenant | None:
    """Who goes next, so that a model with these layouts, best first, gets room.

    A warm model goes for the sake of the best layout, and a hot one only if none fits.
    """
    best = layouts[0]
    if best.fits(room):
        return None
    needs_ram = best.ram_mb > room.ram_mb
    in_the_way = [tenant for tenant in tenants if needs_ram or tenant.layout.vram_mb]
    first = first_to_go(in_the_way)
    return None if first and first.is_hot and any(it.fits(room) for it in layouts) else first


def first_to_go(tenants: list[Tenant]) -> Tenant | None:
    return min(tenants, key=lambda tenant: (tenant.is_hot, tenant.used_at), default=None)
