"""The schema gate: each changed file must parse as what its name says it is."""

import asyncio
import json
import tomllib
from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePosixPath

import yaml

from ..bench import GUEST, Bench, Verdict
from ..findings import judge

_PARSERS: dict[str, Callable[[str], object]] = {
    ".json": json.loads,
    ".toml": tomllib.loads,
    ".yaml": lambda text: list(yaml.parse(text)),
    ".yml": lambda text: list(yaml.parse(text)),
}


async def parse(bench: Bench) -> Verdict:
    # Only the project's interpreter knows which Python is valid there.
    ran = await bench.run(
        [bench.python, "-I", f"{GUEST}/syntax.py", *bench.in_question(".py", ".pyi")]
    )
    for path in bench.in_question(*_PARSERS):
        content = await bench.tree.read(path.removeprefix("./")) or b""
        if problem := await asyncio.to_thread(_problem, path, content):
            ran = replace(ran, status=1, output=ran.output + f"{path}:1: {problem}\n".encode())
    return judge(bench, ran)


def _problem(path: str, content: bytes) -> str | None:
    try:
        _PARSERS[PurePosixPath(path).suffix](content.decode("utf-8-sig"))
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        return " ".join(str(error).split())
    return None
