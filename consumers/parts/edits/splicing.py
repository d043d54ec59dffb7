"""Put Python code into a file by its syntax tree, so that what a reply leaves out stays."""

import ast
from dataclasses import dataclass, field

from .omissions import asks_to_remove, placeholders
from .refusal import Refusal
from .statements import Definition, Import, Source, bound_by, keyed, name_of, names_in


def splice(old: Source, new: Source, instruction: str) -> str:
    """`new` itself if it is the whole file, and otherwise `old` with the statements of `new`."""
    gaps = placeholders("".join(old.lines), "".join(new.lines))
    if not gaps and _keeps_header(old, new) and _is_whole(old.body, new.body, new, instruction):
        return "".join(new.lines)
    merger = _Merger(old, new, gaps)
    merger.merge(old.body, new.body)
    lines = list(old.lines)
    for _, (start, end, text) in sorted(enumerate(merger.changes), key=_place, reverse=True):
        lines[start:end] = text
    return "".join(lines)


def _place(numbered: tuple[int, tuple[int, int, list[str]]]) -> tuple[int, int, int]:
    order, (start, end, _) = numbered
    return start, end, order


def _keeps_header(old: Source, new: Source) -> bool:
    return "".join(new.lines).startswith("#") or not old.lines[0].startswith("#")


def _is_whole(old: list[ast.stmt], new: list[ast.stmt], reply: Source, instruction: str) -> bool:
    """Whether the reply holds each old statement, or has a reason not to."""
    given = keyed(new)
    imported = {name for s in new if isinstance(s, Import) for name in bound_by(s)}
    if not new or reply.margin(reply.body[0]):
        return False
    for key, statement in keyed(old).items():
        match statement, given.get(key):
            case ast.ClassDef(body=methods), ast.ClassDef(body=new_methods):
                if not _is_whole(methods, new_methods, reply, instruction):
                    return False
            case ast.Import() | ast.ImportFrom(), None:
                lost = bound_by(statement) - imported
                # An import that nothing uses may be there for other modules.
                unneeded = names_in(old) - names_in(reply.body)
                if lost - unneeded and not asks_to_remove(instruction) and not imported:
                    return False
                if lost & names_in(reply.body):
                    return False
            case _, None if name := name_of(statement):
                if not asks_to_remove(instruction, name):
                    return False
            case _, None if not _is_filler(statement):
                # Plain statements may change freely, but only if the reply has some of its own.
                if not any(map(_is_plain, new)) or _is_text(statement):
                    return asks_to_remove(instruction) and not _is_text(statement)
            case _, other if other and _is_stub(other) and not _is_stub(statement):
                return False
    return True


@dataclass
class _Merger:
    old: Source
    new: Source
    gaps: list[int]
    changes: list[tuple[int, int, list[str]]] = field(default_factory=list)

    def merge(self, old_body: list[ast.stmt], new_body: list[ast.stmt]) -> None:
        known = keyed(old_body)
        pairs = [
            (known.get(key) or self._method(s, old_body), s) for key, s in keyed(new_body).items()
        ]
        for index, (old, new) in enumerate(pairs):
            if _is_filler(new) or (old and _is_stub(new)):
                continue
            if isinstance(old, ast.ClassDef) and isinstance(new, ast.ClassDef):
                self._merge_class(old, new)
            elif isinstance(old, ast.ImportFrom) and isinstance(new, ast.ImportFrom):
                self._merge_import(old, new)
            elif old:
                self._replace(old, new)
            else:
                later = (
                    o for o, _ in pairs[index + 1 :] if o in old_body and not isinstance(o, Import)
                )
                self._insert(new, old_body, before=next(later, None))

    def _method(self, new: ast.stmt, old_body: list[ast.stmt]) -> ast.stmt | None:
        """The method that a function stands for, when a reply gives it without its class."""
        if (
            not isinstance(new, ast.FunctionDef | ast.AsyncFunctionDef)
            or old_body is not self.old.body
        ):
            return None
        (key,) = keyed([new])
        classes = [keyed(c.body) for c in old_body if isinstance(c, ast.ClassDef)]
        found = [methods[key] for methods in classes if key in methods]
        takes_self = bool(new.args.args) and new.args.args[0].arg in ("self", "cls")
        if len(found) != 1 and takes_self:
            raise Refusal(
                f"It is unclear where `{new.name}` belongs. Put its `class` line above it."
            )
        return (
            found[0]
            if len(found) == 1 and (takes_self or new.col_offset or new.decorator_list)
            else None
        )

    def _merge_class(self, old: ast.ClassDef, new: ast.ClassDef) -> None:
        if old.body[0].lineno == old.lineno or new.body[0].lineno == new.lineno:
            return self._replace(old, new)
        if _head(new) and _head(new) != _head(old):
            head = (self.new.span(new)[0], self.new.comments_start(new.body[0]))
            text = self._moved(*head, new, self.old.margin(old))
            self.changes.append((self.old.span(old)[0], self.old.comments_start(old.body[0]), text))
        return self.merge(old.body, new.body)

    def _merge_import(self, old: ast.ImportFrom, new: ast.ImportFrom) -> None:
        imported = {name for s in self.old.body if isinstance(s, Import) for name in bound_by(s)}
        if added := [a for a in new.names if (a.asname or a.name) not in imported]:
            line = ast.unparse(ast.ImportFrom(old.module, [*old.names, *added], old.level))
            self.changes.append((*self.old.span(old), [f"{self.old.margin(old)}{line}\n"]))

    def _replace(self, old: ast.stmt, new: ast.stmt) -> None:
        start, end = self.old.span(old)
        if isinstance(old, Definition) and isinstance(new, Definition) and not new.decorator_list:
            start = old.lineno - 1
        self.changes.append((start, end, self._text(new, self.old.margin(old))))

    def _insert(self, new: ast.stmt, body: list[ast.stmt], before: ast.stmt | None) -> None:
        margin = self.old.margin(body[0])
        text = self._text(new, margin)
        gap = ["\n"] * (1 if margin or not isinstance(new, Definition) else 2)
        if isinstance(new, Import) or _is_text(new):
            head = [s for s in body if isinstance(s, Import) or (s is body[0] and _is_text(s))]
            if head and isinstance(new, Import):
                end = self.old.span(head[-1])[1]
                self.changes.append((end, end, ["\n"] * _is_text(head[-1]) + text))
            else:
                start = self.old.span(body[0])[0]
                self.changes.append((start, start, [*text, "\n"]))
        elif before := before or (body[-1] if "__name__" in names_in(body[-1:]) else None):
            start = self.old.comments_start(before)
            self.changes.append((start, start, text + gap))
        else:
            end = self.old.span(body[-1])[1]
            self.changes.append((end, end, gap + text))

    def _text(self, statement: ast.stmt, margin: str) -> list[str]:
        start, end = self.new.span(statement)
        deeper = self.new.margin(statement) + " "
        # A placeholder after the last statement of a function is still part of it.
        trailing = end
        while trailing < len(self.new.lines) and (
            self.new.lines[trailing].startswith(deeper) or not self.new.lines[trailing].strip()
        ):
            trailing += 1
        if any(start < gap <= trailing for gap in self.gaps):
            name = name_of(statement) or "a statement"
            raise Refusal(f"Part of `{name}` is left out. Write every line of what you change.")
        return self._moved(start, end, statement, margin)

    def _moved(self, start: int, end: int, statement: ast.stmt, margin: str) -> list[str]:
        """Lines of the reply at another indentation. Strings that are data stay as they are."""
        prose = {id(s.value) for s in ast.walk(statement) if isinstance(s, ast.Expr)}
        strings = [n for n in ast.walk(statement) if isinstance(n, ast.Constant | ast.JoinedStr)]
        data = {
            i for n in strings if id(n) not in prose for i in range(n.lineno, n.end_lineno or 0)
        }
        own = self.new.margin(statement)
        return [
            line if index in data or not line.strip() else margin + line.removeprefix(own)
            for index, line in enumerate(self.new.lines[start:end], start)
        ]


def _head(definition: ast.ClassDef) -> list[str]:
    parts = [*definition.decorator_list, *definition.bases, *definition.keywords]
    return [ast.dump(part) for part in parts]


def _is_text(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(value=ast.Constant(value=str())):
            return True
    return False


def _is_filler(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(value=ast.Constant(value=value)):
            return value is ...
    return isinstance(statement, ast.Pass)


def _is_stub(statement: ast.stmt) -> bool:
    is_definition = isinstance(statement, Definition)
    return is_definition and all(_is_filler(s) or _is_text(s) for s in statement.body)


def _is_plain(statement: ast.stmt) -> bool:
    return not (name_of(statement) or isinstance(statement, Import) or _is_text(statement))
