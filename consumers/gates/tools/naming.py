"""How a test's id relates to the names that a task gives."""

from collections.abc import Iterable

from ...parts.snapshots.tree import parents_of


def file_of(id: str) -> str:
    return id.partition("::")[0]


def function_of(id: str) -> str:
    return id.partition("[")[0]


def scopes(id: str) -> list[str]:
    """A test's id, and those of the function, class, file and folders that it lies in."""
    names = function_of(id).split("::")
    inner = ["::".join(names[: count + 1]) for count in range(len(names))]
    return [id, *inner, *parents_of(file_of(id)), "."]


def names_for(ids: Iterable[str]) -> set[str]:
    """Every name that stands for one of these tests. In a JUnit report, the last part does too."""
    return {name for id in ids for name in [*scopes(id), id.rpartition("::")[2]]}


class Named:
    """The tests that a task names. A file that could not be collected counts if it holds one."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)
        self._names = set(self.names)
        self._holders = {scope for name in self.names for scope in scopes(name)}

    def __bool__(self) -> bool:
        return bool(self.names)

    def __contains__(self, id: str) -> bool:
        return id in self._holders or not self._names.isdisjoint(names_for([id]))

    def absent_from(self, ids: Iterable[str]) -> list[str]:
        present = set(ids)
        known = names_for(present)
        return [
            name for name in self.names if name not in known and present.isdisjoint(scopes(name))
        ]
