"""Take from code what tells its purpose: comments, docstrings and names."""

import ast
import builtins
import copy
import re
from typing import TypeVar

from ..edits.statements import is_text

MAX_SUMMARY_CHARACTERS = 300
QUOTE_TOKENS = 8

Function = ast.FunctionDef | ast.AsyncFunctionDef
Node = TypeVar("Node", bound=ast.AST)

_KEPT_NAMES = {"self", "cls", *dir(builtins)}
_TOKEN = re.compile(r"\w+|\S")
_MARKUP = re.compile(r":\w+:(?=`)|[`~]|(?<!\w)\*+(?=\w)|(?<=\w)\*+(?!\w)")
_SECTION = re.compile(r"\n\s*(\n|>>>|:param|:return|@param|Args:|Returns:|Parameters\n)")


def bare(node: Node) -> Node:
    """A copy without docstrings. A tree has no comments."""
    for inner in ast.walk(node := copy.deepcopy(node)):
        if isinstance(inner, ast.Module | ast.ClassDef | Function):
            inner.body = [it for it in inner.body if not is_text(it)] or [ast.Pass()]
    return node


def renamed(code: str, stem: str = "v", with_functions: bool = False) -> str:
    """Number the variables and parameters, and on request the functions too."""
    tree, new = ast.parse(code), dict[str, str]()
    for node in ast.walk(tree):
        match node:
            case ast.arg(arg=name) | ast.Name(id=name, ctx=ast.Store()) if name not in _KEPT_NAMES:
                new.setdefault(name, f"{stem}{len(new)}")
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) if with_functions:
                new.setdefault(name, f"f{len(new)}")
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = new.get(node.id, node.id)
        elif isinstance(node, ast.arg):
            node.arg = new.get(node.arg, node.arg)
        elif isinstance(node, Function):
            node.name = new.get(node.name, node.name)
    return ast.unparse(tree)


def without_quotes(text: str, code: str) -> str:
    """Requirements that repeat the code would give its rebuild away."""
    known, tokens = _TOKEN.findall(code), [*_TOKEN.finditer(text)]
    runs = {tuple(known[at : at + QUOTE_TOKENS]) for at in range(len(known) - QUOTE_TOKENS + 1)}
    kept = [*text]
    for at in range(len(tokens) - QUOTE_TOKENS + 1):
        if tuple(it[0] for it in tokens[at : at + QUOTE_TOKENS]) in runs:
            start, end = tokens[at].start(), tokens[at + QUOTE_TOKENS - 1].end()
            kept[start:end] = " " * (end - start)
    return " ".join("".join(kept).split())


def summary_of(function: Function) -> str:
    """Its docstring's first paragraph, if that is a few plain sentences."""
    text = _SECTION.split(ast.get_docstring(function) or "")[0]
    text = " ".join(_MARKUP.sub("", text).split()).encode(errors="replace").decode()
    is_prose = len(text.split()) >= 3 and not text.startswith((">>>", ":", "@"))
    return text if is_prose and len(text) <= MAX_SUMMARY_CHARACTERS else ""
