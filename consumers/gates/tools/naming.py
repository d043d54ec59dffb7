"""How a test's id relates to the names that a task gives."""

from collections.abc import Sequence

from ...parts.snapshots.tree import parents_of


def file_of(id: str) -> str:
    return id.partition("::")[0]


def scopes(id: str) -> list[str]:
    """A test's id, and those of the function, class, file and folders that it lies in."""
    names = id.partition("[")[0].split("::")
    inner = ["::".join(names[: count + 1]) for count in range(len(names))]
    return [id, *inner, *parents_of(file_of(id)), "."]


def covers(name: str, id: str) -> bool:
    """A name without a file, as JUnit reports have, also fits the end of an id."""
    return name in scopes(id) or id.endswith(f"::{name}")


def is_named(id: str, named: Sequence[str]) -> bool:
    """Whether a result is that of a named test, or of a file that holds one."""
    return any(covers(name, id) or covers(id, name) for name in named)
