"""`/metrics`, for Prometheus. A source that is away leaves the others' figures standing."""

import asyncio
import shutil
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from fastapi import APIRouter, Response
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    disable_created_metrics,
    generate_latest,
)

from ...events.loop import position_of
from ...ops import stack
from ...projections.queries import reading
from ...projections.totals import LEVELS, TOTALS
from ...schemas.errors import RungError
from ..client import Client
from .callers import Admitted

# Well within the 10 s that Prometheus waits.
PATIENCE_S = 5

router = APIRouter()
disable_created_metrics()


class _Sheet:
    """The figures of one scrape."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self._known: dict[str, Gauge | Counter] = {}

    def gauge(self, name: str, meaning: str, **labels: object) -> Gauge:
        gauge = self._metric(Gauge, name, meaning, labels)
        assert isinstance(gauge, Gauge)
        return gauge

    def count(self, name: str, meaning: str, value: float, **labels: object) -> None:
        self._metric(Counter, name, meaning, labels).inc(float(value))

    def _metric(
        self, kind: type[Gauge | Counter], name: str, meaning: str, labels: dict[str, object]
    ) -> Gauge | Counter:
        if name not in self._known:
            self._known[name] = kind(name, meaning, labels, "rung", registry=self.registry)
        return self._known[name].labels(**labels) if labels else self._known[name]


@router.get("/metrics", response_class=Response)
async def metrics(client: Admitted) -> Response:
    """In Prometheus's text format."""

    async def ask(name: str, source: Callable[[Client, _Sheet], Coroutine[Any, Any, None]]) -> None:
        answered = sheet.gauge(
            "source_up", "Whether a source of these figures answers", source=name
        )
        with suppress(RungError, TimeoutError):
            await asyncio.wait_for(source(client, sheet), PATIENCE_S)
            answered.set(1)

    sheet = _Sheet()
    _home(client, sheet)
    await asyncio.gather(ask("scheduler", _scheduler), ask("tables", _tables))
    return Response(generate_latest(sheet.registry), media_type=CONTENT_TYPE_LATEST)


def _home(client: Client, sheet: _Sheet) -> None:
    disk = shutil.disk_usage(client.home.root)
    sheet.gauge("disk_free_bytes", "Room on the home's disk").set(disk.free)
    sheet.gauge("disk_size_bytes", "The size of the home's disk").set(disk.total)
    sheet.gauge("log_damaged", "Whether the log has lost events").set(client.home.damage.exists())
    for process in stack.processes(client.home):
        sheet.count("process_restarts", "Since `rung up`", process.restarts, process=process.name)


async def _tables(client: Client, sheet: _Sheet) -> None:
    async with reading(client.plan.database.client) as queries:
        for name, total in TOTALS.items():
            for row in await queries.sql(total.sql):
                sheet.count(name, total.meaning, **row)
        for name, level in LEVELS.items():
            for row in await queries.sql(level.sql):
                value = float(row.pop("value"))
                sheet.gauge(name, level.meaning, **row).set(value)
        end = position_of(await client.log.last()).seq
        for row in await queries.sql("SELECT seq FROM rung_projection"):
            lag = sheet.gauge("projection_lag_events", "Events that the tables do not hold yet")
            lag.set(max(end - row["seq"], 0))


async def _scheduler(client: Client, sheet: _Sheet) -> None:
    overview = await client.ask("top")
    # The longest wait comes last, and stands.
    for lane in sorted(overview["queue"], key=lambda lane: lane["waited_s"]):
        about = {"kind": lane["kind"], "role": lane["role"] or "", "priority": lane["priority"]}
        sheet.gauge("queue_waiting", "Work that waits", **about).inc(lane["waiting"])
        sheet.gauge("queue_running", "Work that runs", **about).inc(lane["running"])
        age = sheet.gauge("queue_age_seconds", "The longest wait", **about, state=lane["state"])
        age.set(lane["waited_s"])
    for host in overview["hosts"]:
        is_up = host["state"] not in ("stopped", "silent")
        sheet.gauge("workers_up", "Workers that answer", host=host["name"]).inc(is_up)
        for number, use in enumerate(host["gpu_use"] if is_up else []):
            _gpu(sheet, use, host=host["name"], gpu=number)
    for quota in overview["quotas"]:
        about = {name: quota[name] or "" for name in ("role", "client", "per")}
        for unit in ("requests", "tokens"):
            if limit := quota[f"max_{unit}"]:
                used = sheet.gauge("quota_used_ratio", "Of this window", **about, unit=unit)
                used.set(quota[unit] / limit)


def _gpu(sheet: _Sheet, use: dict[str, int | None], **about: object) -> None:
    for field, name, meaning, unit in (
        ("used_mb", "gpu_memory_used_bytes", "By all processes", 2**20),
        ("memory_mb", "gpu_memory_bytes", "A card's memory", 2**20),
        ("celsius", "gpu_temperature_celsius", "A card's temperature", 1),
    ):
        if (value := use[field]) is not None:
            sheet.gauge(name, meaning, **about).set(value * unit)
