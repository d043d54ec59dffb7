"""Turn MBPP's or HumanEval's exercises into a batch for `rung bench patches`.

    python -m rung.ops.benchmarks.exercises FILE [--every 5] [--hide] > tasks.jsonl

No task holds the exercise's solution.
"""

import ast
import gzip
import json
import re
from pathlib import Path
from typing import Any

import click

# As in HumanEval's own harness. A wrong answer often loops for ever.
SETTINGS = "[limits]\ntest_timeout_s = 3\n"


def task_of(row: dict[str, Any], hide: bool) -> dict[str, Any]:
    name, stub, preamble, checks = (_mbpp if "test_list" in row else _human_eval)(row)
    asserting = [check for check in checks if re.search(rf"\b(candidate|{name})\b", check)]
    hidden = asserting[2::3] if hide else []
    set_up = [check for check in checks if check not in asserting]

    def test_file(body: list[str]) -> str:
        lines = "\n".join([f"candidate = {name}", *body]).replace("\n", "\n    ")
        return f"from solution import *\n{preamble}\n\ndef test_{name}():\n    {lines}\n"

    task = {
        "key": str(row["task_id"]),
        "objective": f"Implement {name}.",
        "sources": {
            "solution.py": f"{stub}    raise NotImplementedError\n",
            "test_solution.py": test_file([check for check in checks if check not in hidden]),
            "rung.toml": SETTINGS,
        },
        "files": ["solution.py"],
        "tests": ["test_solution.py"],
    }
    only_hidden = [check for check in checks if check in hidden or check in set_up]
    return task | ({"hidden": {"test_hidden.py": test_file(only_hidden)}} if hidden else {})


def _mbpp(row: dict[str, Any]) -> tuple[str, str, str, list[str]]:
    called = {n.id for n in ast.walk(ast.parse(row["test_list"][0])) if isinstance(n, ast.Name)}
    functions = (s for s in ast.parse(row["code"]).body if isinstance(s, ast.FunctionDef))
    *_, function = (function for function in functions if function.name in called)
    docstring = row["prompt"].strip().replace('"', "'")
    stub = f'def {function.name}({ast.unparse(function.args)}):\n    """{docstring}"""\n'
    return function.name, stub, "\n".join(row["test_imports"]), row["test_list"]


def _human_eval(row: dict[str, Any]) -> tuple[str, str, str, list[str]]:
    body = ast.parse(row["test"]).body
    check = next(s for s in body if isinstance(s, ast.FunctionDef) and s.name == "check")
    preamble = "\n".join(ast.unparse(s) for s in body if isinstance(s, ast.Import | ast.ImportFrom))
    checks = [text for text in map(ast.unparse, check.body) if not text.startswith("assert True")]
    return row["entry_point"], row["prompt"].strip("\n").rstrip() + "\n", preamble, checks


@click.command()
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@click.option("--every", type=click.IntRange(1), default=1, help="Take every nth, from the first.")
@click.option("--hide", is_flag=True, help="Keep every third assertion from the gates.")
def main(file: Path, every: int, hide: bool) -> None:
    data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    for line in data.splitlines()[::every]:
        click.echo(json.dumps(task_of(json.loads(line), hide)))


if __name__ == "__main__":
    main()
