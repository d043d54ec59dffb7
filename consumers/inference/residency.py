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

    A warm model goes for the sake of slots and layers, and a hot one only if no layout fits.
    """
    whole = Room(
        room.ram_mb + sum(tenant.layout.ram_mb for tenant in tenants),
        (room.vram_mb or 0) + sum(tenant.layout.vram_mb for tenant in tenants),
    )
    if not (possible := [layout for layout in layouts if layout.fits(whole)]):
        return None
    best = min((it for it in possible if it.shape == possible[0].shape), key=lambda it: it.ram_mb)
    if best.fits(room):
        return None
    needs_ram = best.ram_mb > room.ram_mb
    first = first_to_go([tenant for tenant in tenants if needs_ram or tenant.layout.vram_mb])
    return None if first and first.is_hot and any(it.fits(room) for it in layouts) else first


def first_to_go(tenants: list[Tenant]) -> Tenant | None:
    return min(tenants, key=lambda tenant: (tenant.is_hot, tenant.used_at), default=None)
