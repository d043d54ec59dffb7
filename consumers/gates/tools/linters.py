"""Linters and type checkers. They read the whole project, since an edit can break its callers."""

from ..bench import Bench, Verdict
from ..findings import judge
from . import programs


async def ruff(bench: Bench) -> Verdict:
    command, mounts = programs.ruff(bench)
    options = ["check", "--no-cache", "--no-fix", "--output-format=concise"]
    return judge(bench, await bench.run([*command, *options], tools=mounts))


async def flake8(bench: Bench) -> Verdict:
    options = ["--format=default", "--jobs=1", "--extend-exclude=.venv,venv,env,.env"]
    return judge(bench, await bench.run([*programs.module(bench, "flake8"), *options]))


async def pyright(bench: Bench) -> Verdict:
    command, mounts = await programs.pyright(bench)
    return judge(bench, await bench.run([*command, "--pythonpath", bench.python], tools=mounts))


async def mypy(bench: Bench) -> Verdict:
    options = ["--no-pretty", "--cache-dir=/dev/null", "--exclude=^(venv|env)/", "."]
    return judge(bench, await bench.run([*programs.module(bench, "mypy"), *options]))
