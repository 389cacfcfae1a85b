"""Gathers a script, and just what it uses of our own code, into one file.

So a download preprocesses by the very code that the server does, and no second copy has to be kept in step.
A method is kept if anything that is kept reads an attribute of its name.
"""

import ast
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

_OURS = ("app", "engine")
_CHECKS = "__post_init__"  # The server has made them, and they name classes that a model may not need.

Import = tuple[str, str]
"""A module, and what follows `import`. A plain import has no module."""


@dataclass
class _Module:
    lines: list[str]
    body: list[ast.stmt]
    definitions: dict[str, ast.stmt] = field(default_factory=dict)
    imports: dict[str, tuple[str, ast.alias]] = field(default_factory=dict)


@cache
def _read(name: str) -> _Module:
    spec = find_spec(name)
    assert spec is not None and spec.origin is not None
    text = Path(spec.origin).read_text(encoding="utf-8")
    module = _Module(text.split("\n"), ast.parse(text).body)
    for node in module.body:
        match node:
            case ast.Import() | ast.ImportFrom():
                source = getattr(node, "module", "")
                module.imports |= {alias.asname or alias.name: (source, alias) for alias in node.names}
            case ast.FunctionDef() | ast.ClassDef():
                module.definitions[node.name] = node
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                module.definitions |= dict.fromkeys(_names(target), node)
    return module


def _names(node: ast.AST) -> list[str]:
    return [each.id for each in ast.walk(node) if isinstance(each, ast.Name)]


@lru_cache(maxsize=32)
def bundle(script: str, left_out: frozenset[str] = frozenset()) -> str:
    """The source of the module `script`, less its imports of ours. Unions lose the classes `left_out`."""
    gathering, module = _Gathering(left_out), _read(script)
    for node in module.body[1:]:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            gathering.keep(script, node)
    gathering.keep_methods()
    parts = [gathering.text_of(name) for name in _in_import_order(script, set())]
    top = [*module.lines[: module.body[0].end_lineno], "", *_import_lines(gathering.imports)]
    return "\n\n\n".join(["\n".join(top), *filter(None, parts)]) + "\n"


def _in_import_order(name: str, seen: set[str]) -> Iterator[str]:
    seen.add(name)
    for source, _ in _read(name).imports.values():
        if source.partition(".")[0] in _OURS and source not in seen:
            yield from _in_import_order(source, seen)
    yield name


def _import_lines(imports: set[Import]) -> list[str]:
    names = defaultdict(list)
    for source, name in sorted(imports):
        names[source].append(name)
    lines = [f"import {name}" for name in names.pop("", [])]
    lines += [f"from {source} import {', '.join(each)}" for source, each in names.items()]
    standard = [line for line in lines if line.split()[1].partition(".")[0] in sys.stdlib_module_names]
    return [*standard, "", *(line for line in lines if line not in standard)]


class _Gathering:
    def __init__(self, left_out: frozenset[str]) -> None:
        self.imports: set[Import] = set()
        self._left_out = left_out
        self._kept: set[ast.stmt] = set()
        self._waiting: list[tuple[str, ast.FunctionDef]] = []
        self._attributes: set[str] = set()
        self._homes: dict[str, str] = {}

    def keep(self, home: str, node: ast.stmt) -> None:
        if node in self._kept:
            return
        self._kept.add(node)
        parts: list[ast.AST] = [node]
        if isinstance(node, ast.ClassDef):
            parts = [*node.decorator_list, *node.bases]
            parts += [each for each in node.body if not isinstance(each, ast.FunctionDef)]
            self._waiting += [(home, each) for each in node.body if isinstance(each, ast.FunctionDef)]
        elif members := self._narrowed(node):
            parts = [ast.Name(member) for member in members]
        for part in parts:
            self._attributes |= {each.attr for each in ast.walk(part) if isinstance(each, ast.Attribute)}
            for name in _names(part):
                self._follow(home, name)

    def keep_methods(self) -> None:
        while wanted := [each for each in self._waiting if self._is_wanted(each[1])]:
            for home, method in wanted:
                self.keep(home, method)

    def _is_wanted(self, method: ast.FunctionDef) -> bool:
        is_special = method.name.startswith("__") and method.name != _CHECKS
        return method not in self._kept and (is_special or method.name in self._attributes)

    def _follow(self, home: str, name: str) -> None:
        module = _read(home)
        if name in module.definitions:
            self._claim(name, home)
            self.keep(home, module.definitions[name])
        elif name in module.imports:
            source, alias = module.imports[name]
            if source.partition(".")[0] in _OURS:
                self._follow(source, name)
            else:
                self._claim(name, source or alias.name)
                self.imports.add((source, ast.unparse(alias)))

    def _claim(self, name: str, home: str) -> None:
        if self._homes.setdefault(name, home) != home:
            raise RuntimeError(f"A script needs `{name}` of both {self._homes[name]} and {home}. Rename one.")

    def _narrowed(self, node: ast.stmt) -> list[str]:
        """The members that stay, if it is a union that loses some."""
        is_union = isinstance(node, ast.Assign) and isinstance(node.value, ast.BinOp)
        members = ast.unparse(node).partition(" = ")[2].split(" | ") if is_union else []
        staying = [member for member in members if member not in self._left_out]
        return staying if staying != members else []

    def text_of(self, home: str) -> str:
        """What is kept of a module, as it is written there."""
        module, text, was_assignment = _read(home), "", False
        for node, lines in _spans(module.body, module.lines, 0):
            if node not in self._kept:
                continue
            if members := self._narrowed(node):
                lines = [f"{_names(node)[0]} = {' | '.join(members)}"]
            elif isinstance(node, ast.ClassDef):
                lines = self._class_lines(node, module.lines)
            is_assignment = isinstance(node, ast.Assign | ast.AnnAssign)
            text += ("\n" if is_assignment and was_assignment else "\n\n\n") + "\n".join(lines).strip("\n")
            was_assignment = is_assignment
        return text.lstrip("\n")

    def _class_lines(self, node: ast.ClassDef, source: list[str]) -> list[str]:
        start = min([node.lineno, *(each.lineno for each in node.decorator_list)])
        inside = [
            line
            for each, lines in _spans(node.body, source, node.lineno)
            if each in self._kept or not isinstance(each, ast.FunctionDef)
            for line in lines
        ]
        return [*source[start - 1 : node.lineno], "\n".join(inside).strip("\n") or "    pass"]


def _spans(body: list[ast.stmt], lines: list[str], start: int) -> Iterator[tuple[ast.stmt, list[str]]]:
    """Each statement's lines, with the comments above it."""
    for node in body:
        assert node.end_lineno is not None
        yield node, lines[start : (start := node.end_lineno)]
