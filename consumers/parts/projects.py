"""Read from a project's files which gates it has, and which tool each one uses."""

import configparser
import tomllib
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import PurePosixPath
from typing import Any

from .snapshots.store import Tree

# For a gate that a task asks for but the project does not configure.
DEFAULT_TOOLS = {
    "schema": "parse",
    "format": "ruff-format",
    "lint": "ruff",
    "typecheck": "pyright",
    "unit": "pytest",
}

_TEST_FILES = ("test_*.py", "*_test.py")
_TEST_SETTINGS = ("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", "tox.ini", "setup.cfg")


def is_test_file(path: str) -> bool:
    return any(fnmatch(PurePosixPath(path).name, pattern) for pattern in _TEST_FILES)


def steers_tests(path: str) -> bool:
    """Whether changing the file could change which tests run, or what counts as passing."""
    return PurePosixPath(path).name in _TEST_SETTINGS


async def detect_tools(tree: Tree) -> dict[str, str]:
    """The tool of each gate that the project configures."""
    pyproject = (await _toml(tree, "pyproject.toml")).get("tool", {})
    ruff_file = next((name for name in ("ruff.toml", ".ruff.toml") if name in tree), None)
    ruff = await _toml(tree, ruff_file) if ruff_file else pyproject.get("ruff")
    sections = {*await _sections(tree, "setup.cfg"), *await _sections(tree, "tox.ini")}
    hooks = await tree.read(".pre-commit-config.yaml") or b""
    signs = [
        ("schema", "parse", True),
        ("format", "black", "black" in pyproject or b"id: black" in hooks),
        ("format", "ruff-format", "format" in (ruff or {}) or b"id: ruff-format" in hooks),
        ("lint", "flake8", ".flake8" in tree or "flake8" in sections),
        ("lint", "ruff", ruff is not None),
        ("typecheck", "mypy", "mypy" in {*pyproject, *sections} or "mypy.ini" in tree),
        ("typecheck", "pyright", "pyright" in pyproject or "pyrightconfig.json" in tree),
        ("unit", "pytest", any(map(is_test_file, tree.paths))),
    ]
    return {gate: tool for gate, tool, present in signs if present}


async def _text(tree: Tree, path: str) -> str:
    return (await tree.read(path) or b"").decode("utf-8-sig", errors="replace")


async def _toml(tree: Tree, path: str) -> dict[str, Any]:
    # A broken file configures nothing. Mending it may be the task.
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(await _text(tree, path))
    return {}


async def _sections(tree: Tree, path: str) -> list[str]:
    parser = configparser.RawConfigParser(strict=False)
    with suppress(configparser.Error):
        parser.read_string(await _text(tree, path))
    return parser.sections()
