"""A run's evaluations as one page with plots, which needs nothing but a browser."""

import asyncio
from pathlib import Path
from statistics import fmean
from typing import Any

import jinja2

from ...consumers.coach.register import Run
from ...consumers.parts.files import write_private
from ...events.checkpoints import name_of
from ...events.training import Comparison, EvaluationFinished
from ..client import Client

POINTS = 60


async def write_page(client: Client, run: Run, file: Path | None) -> Path:
    file = file or client.home.folder("evaluations") / f"{run.start.run_id}.html"
    async with client.queries() as queries:
        sections = [
            {
                "name": name_of(it.checkpoint.use),
                "evaluation": it,
                "rows": [*map(row_of, it.comparisons)],
                "jobs": await queries.losses(it.checkpoint.checkpoint_id),
            }
            for it in run.said(EvaluationFinished)
        ]
    text = Path(__file__).with_name("page.html.j2").read_text()
    template = jinja2.Template(text, autoescape=True, trim_blocks=True)
    page = template.render(run=run.start, sections=sections, smoothed=smoothed)
    await asyncio.to_thread(write_private, file, page.encode())
    return file


def row_of(it: Comparison) -> dict[str, Any]:
    """For people. Rates are in per cent, and their differences in points."""
    scale, digits, mean = (1, 3, ".3f") if it.metric == "loss" else (100, 1, ".1%")

    def shown(value: float | None, form: str, times: float = 1) -> str:
        return "" if value is None else format(value * times, form)

    interval = [shown(end, f"+.{digits}f", scale) for end in (it.low, it.high) if end is not None]
    return {
        "measure": it.metric,
        "against": it.rival + " (no vote)" * (not it.deciding),
        "pairs": it.pairs,
        "own": shown(it.value, mean),
        "rival": shown(it.rival_value, mean),
        "own - rival, 95%": " to ".join(interval),
        "p": shown(it.p, ".2g"),
        "effect": shown(it.effect, "+.2f"),
        "power": shown(it.power, ".2f"),
        "tokens": f"{it.tokens:.0f} vs {it.rival_tokens:.0f}" if it.tokens is not None else "",
    }


def smoothed(losses: list[float], points: int = POINTS) -> list[float]:
    """The means of equal runs of steps."""
    count = min(points, len(losses))
    return [
        fmean(losses[n * len(losses) // count : (n + 1) * len(losses) // count])
        for n in range(count)
    ]
