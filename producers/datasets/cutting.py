"""Cut a project into the largest units that fit a window and that its tests cover. This is pure."""

import ast
import posixpath
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from ...consumers.parts.edits.statements import Import, is_text
from ...consumers.parts.edits.texts import lines_in
from ...consumers.parts.prompts.tokens import count_tokens
from ...consumers.parts.units.degrading import Function, bare, summary_of
from ...consumers.parts.units.interfaces import interface_of, public_functions
from ...consumers.parts.units.sets import REBUILT, Described
from ...events.gates import Coverage
from .needs import bindings_in, code_for_the_writer, with_all_it_needs
from .sources import Project

LEAST_COVERAGE = 0.8
TESTS_PER_FUNCTION = 10
MAX_TESTS = 60


@dataclass(frozen=True)
class Cut:
    """A unit, before its files are stored."""

    name: str
    kind: Literal["function", "module", "package"]
    interface: dict[str, str]
    parts: list[Described]
    tests: list[str]
    glue: dict[str, str] = field(default_factory=dict)


class _Unfit(Exception):
    pass


@dataclass
class Cutter:
    """`texts` has all of the project's Python, and `modules` the part of it that may be cut."""

    project: Project
    texts: dict[str, str]
    modules: dict[str, ast.Module]
    coverage: Coverage
    max_tokens: int
    left_out: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self._tests_at = defaultdict[tuple[str, int], set[str]](set)
        for test, files in self.coverage.items():
            for place in ((path, line) for path, lines in files.items() for line in lines):
                self._tests_at[place].add(test)
        self._own = {part.removesuffix(".py") for path in self.texts for part in path.split("/")}

    def cuts(self) -> Iterator[Cut]:
        folders = defaultdict[str, list[str]](list)
        for path in self.modules:
            folders[posixpath.dirname(path)].append(path)
        for folder, paths in folders.items():
            is_package = f"{folder}/__init__.py" in paths and len(paths) > 1
            if is_package and (cut := self._whole(folder, "package", paths)):
                yield cut
                continue
            for path in paths:
                cut = self._whole(path, "module", [path])
                yield from [cut] if cut else self._functions(path)

    def _whole(self, name: str, kind: Literal["module", "package"], paths: list[str]) -> Cut | None:
        modules = {path: self.modules[path] for path in paths}
        functions = [
            (path, *it) for path in paths for it in public_functions(modules[path]).items()
        ]
        if len(functions) < 2 or any("::" in it for it in self.project.only):
            return None
        try:
            self._check_size([statement for it in modules.values() for statement in it.body])
            interface = {path: interface_of(module) for path, module in modules.items()}
            self._check_nothing_else_is_used(interface)
            tests = self._tests_for({path: it.body for path, it in modules.items()}, "", MAX_TESTS)
        except _Unfit:
            return None
        parts = [self._part(path, path, name, function) for path, name, function in functions]
        return Cut(name, kind, interface, parts, tests)

    def _functions(self, path: str) -> Iterator[Cut]:
        for name, function in public_functions(self.modules[path]).items():
            if is_chosen(self.project, path, name):
                try:
                    yield self._function(path, name, function)
                except _Unfit as reason:
                    self.left_out[str(reason)] += 1

    def _function(self, path: str, name: str, function: Function) -> Cut:
        if "." in name or function.decorator_list:
            raise _Unfit("methods and decorated functions of a module that is no unit")
        needed = with_all_it_needs(self.modules[path], function)
        imports = [it for it in needed if isinstance(it, Import)]
        if any(map(self._is_of_the_project, imports)):
            raise _Unfit("functions that need other modules of their project")
        self._check_size(needed)
        tests = self._tests_for({path: needed}, name, TESTS_PER_FUNCTION)
        is_annotated = function.returns or any(
            a.annotation for a in ast.walk(function.args) if type(a) is ast.arg
        )
        lazy = ast.parse("from __future__ import annotations").body if is_annotated else []
        lines = lines_in(self.texts[path])
        lines[function.lineno - 1 : function.end_lineno] = [f"from {REBUILT[:-3]} import {name}\n"]
        return Cut(
            f"{path}::{name}",
            "function",
            {REBUILT: interface_of(ast.Module([*lazy, *imports, function], []))},
            [self._part(path, REBUILT, name, function)],
            tests,
            {path: "".join(lines)},
        )

    def _part(self, path: str, written_in: str, name: str, function: Function) -> Described:
        code = code_for_the_writer(self.modules[path], function)
        return Described(
            self.project.name, written_in, name, code, self.project.text or summary_of(function)
        )

    def _check_size(self, body: list[ast.stmt]) -> None:
        if count_tokens(ast.unparse(bare(ast.Module(body, [])))) > self.max_tokens:
            raise _Unfit(f"functions of over {self.max_tokens} tokens")

    def _check_nothing_else_is_used(self, interface: dict[str, str]) -> None:
        """No rebuild could know a private name that a test or another module takes from it."""
        for path, code in interface.items():
            lost = bindings_in(self.modules[path]).keys() - bindings_in(ast.parse(code)).keys()
            used = re.compile(rf"\b({'|'.join(lost)})\b")
            if lost and any(
                used.search(it) for at, it in self.texts.items() if at not in interface
            ):
                raise _Unfit

    def _tests_for(self, bodies: dict[str, list[ast.stmt]], name: str, most: int) -> list[str]:
        """Those named for it if there are any, and of those first the ones that cover the most."""
        runners = [
            {test for line in lines for test in self._tests_at.get((path, line), ())}
            for path, body in bodies.items()
            for lines in _statements(body)
        ]
        tests = sorted(set[str]().union(*runners))
        if not tests:
            raise _Unfit("functions that no stable test runs")
        tests = [it for it in tests if _folded(name) in _folded(it.partition("::")[2])] or tests
        chosen, missed = list[str](), runners
        while tests and len(chosen) < most:
            chosen.append(best := max(tests, key=lambda test: sum(test in it for it in missed)))
            tests, missed = (
                [it for it in tests if it != best],
                [it for it in missed if best not in it],
            )
        if 1 - len(missed) / len(runners) <= LEAST_COVERAGE:
            raise _Unfit(f"functions whose tests cover {LEAST_COVERAGE:.0%} or less")
        return sorted(chosen)

    def _is_of_the_project(self, statement: Import) -> bool:
        if isinstance(statement, ast.ImportFrom):
            names = [str(statement.module)]
            if statement.level:
                return True
        else:
            names = [alias.name for alias in statement.names]
        tops = {name.partition(".")[0] for name in names} - sys.stdlib_module_names
        return not tops.isdisjoint(self._own)


def is_chosen(project: Project, path: str, name: str = "") -> bool:
    """Without a name, whether any of the file is."""
    places = (choice.partition("::") for choice in project.only)
    return not project.only or any(
        f"{path}/".startswith(f"{file}/") and (not name or function in ("", name))
        for file, _, function in places
    )


def _statements(body: list[ast.stmt]) -> Iterator[range]:
    """The lines of each simple statement within a function."""
    functions = (it for top in body for it in ast.walk(top) if isinstance(it, Function))
    for node in {node for function in functions for node in ast.walk(function)}:
        is_none = isinstance(node, ast.Global | ast.Nonlocal | ast.Match) or hasattr(node, "body")
        if isinstance(node, ast.stmt) and not (is_none or is_text(node)):
            yield range(node.lineno, (node.end_lineno or node.lineno) + 1)


def _folded(name: str) -> str:
    return name.lower().replace("_", "")
