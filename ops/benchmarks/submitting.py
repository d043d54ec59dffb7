"""Time `rung submit` of one task against generated repositories of several sizes.

python -m rung.ops.benchmarks.submitting 5000 50000
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

FILE_LINES = 100
CHANGES = 5


def generate(root: Path, count: int) -> None:
    chance = random.Random(count)
    for number in range(count):
        file = root / f"package{number // 50}" / f"module{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(
            "".join(f"value_{line} = {chance.getrandbits(64)}\n" for line in range(FILE_LINES))
        )
    subprocess.run("git init --quiet && git add .", shell=True, cwd=root, check=True)
    os.sync()


def rung(folder: Path, *arguments: str) -> tuple[float, float, str]:
    """The command's seconds, its peak memory in MiB, and its output."""
    settings = {"RUNG_HOME": str(folder / "home"), "RUNG_REGISTRY": str(folder / "registry.json")}
    command = [Path(sys.executable).with_name("rung"), *arguments, "--json"]
    with tempfile.TemporaryFile("w+") as output:
        started = time.monotonic()
        process = subprocess.Popen(
            command, cwd=folder, env=os.environ | settings, stdout=output, stderr=subprocess.DEVNULL
        )
        _, _, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - started
        output.seek(0)
        return seconds, usage.ru_maxrss / 1024, output.read()


def submit(folder: Path) -> tuple[float, float]:
    """Then let the task end, so that it does not take the cores from the next measurement."""
    seconds, memory_mb, output = rung(folder, "submit", "tasks.jsonl")
    rung(folder, "wait", json.loads(output)["batch_id"])
    return seconds, memory_mb


@click.command(help=__doc__)
@click.argument("counts", nargs=-1, type=int, required=True)
def main(counts: list[int]) -> None:
    for count in counts:
        with tempfile.TemporaryDirectory() as name:
            folder, file = Path(name), "package0/module0.py"
            generate(folder / "repo", count)
            role = {"model": {"path": "none.gguf"}}
            (folder / "registry.json").write_text(json.dumps({"roles": {"m": role}}))
            (folder / "tasks.jsonl").write_text(
                json.dumps({"objective": "Fix it", "repo": "repo", "files": [file]})
            )
            rung(folder, "up")
            try:
                first_s, memory_mb = submit(folder)
                later: list[float] = []
                for change in range(CHANGES):
                    (folder / "repo" / file).write_text(f"changed = {change}\n")
                    later.append(submit(folder)[0])
            finally:
                rung(folder, "down")
        figures = {
            "first_s": first_s,
            "after_a_change_s": statistics.median(later),
            "memory_mb": memory_mb,
        }
        click.echo(json.dumps({"files": count} | {k: round(v, 2) for k, v in figures.items()}))


if __name__ == "__main__":
    main()
