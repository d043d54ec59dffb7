"""Find a tool: the project's own version if its environment has one, and otherwise rung's."""

import importlib.util
from pathlib import Path

from ruff import find_ruff_bin

from ....schemas.errors import Unavailable
from ...parts.environments import has_package
from ..bench import Bench

# A command, and what the sandbox must mount for it.
Tool = tuple[list[str], dict[str, Path]]


def module(bench: Bench, name: str) -> list[str]:
    """For a tool that has to run in the project's interpreter."""
    if not has_package(bench.task.environment, name):
        raise Unavailable(
            f"{bench.python} has no {name}; run `{bench.python} -m pip install {name}`, "
            "or name another interpreter with --python"
        )
    return [bench.python, "-m", name]


def ruff(bench: Bench) -> Tool:
    own = Path(bench.python).with_name("ruff")
    use_own = has_package(bench.task.environment, "ruff") and own.exists()
    return ["/rung/ruff"], {"/rung/ruff": own if use_own else Path(find_ruff_bin())}


async def pyright(bench: Bench) -> Tool:
    """Started without its Python wrapper, which would look for updates on the network."""
    spec = importlib.util.find_spec("pyright")
    assert spec and spec.origin
    places = [Path(folder, "pyright") for folder in bench.task.environment.site_packages]
    scripts = (place / "dist" for place in [*places, Path(spec.origin).parent])
    node, mounts = await installed(bench, "node")
    script = next(folder for folder in scripts if (folder / "index.js").exists())
    return [node, "/rung/pyright/index.js"], mounts | {"/rung/pyright": script}


async def installed(bench: Bench, name: str) -> tuple[str, dict[str, Path]]:
    """A program from this machine. Only its own file is mounted, and conda's libraries for it."""
    program = (await bench.programs(name)).resolve()
    mounts = {f"/rung/{name}/bin/{name}": program}
    if (program.parents[1] / "conda-meta").is_dir() and (program.parents[1] / "lib").is_dir():
        mounts[f"/rung/{name}/lib"] = program.parents[1] / "lib"
    return f"/rung/{name}/bin/{name}", mounts
