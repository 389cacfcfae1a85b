"""Writes the constructors of modules, and makes the uses of a block one class with arguments."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from engine.core.tensor import Tensor
from engine.formats.pytorch.names import Names, is_attribute
from engine.formats.pytorch.wrapping import wrapped

POSITIONAL, ALWAYS = object(), object()  # in the place of a default


class Argument(NamedTuple):
    key: str
    value: Any
    default: Any = POSITIONAL
    alias: str | None = None  # the document's arg that sets it


Texts = Iterator[str | None]
"""Such an iterator yields what to write for each argument in turn, or None to leave it out."""


@dataclass(eq=False)
class Constructor:
    """Constructs the module of a layer."""

    name: str
    given: list[Argument]

    def form(self) -> Any:
        """Returns a key that is equal for all that differ only in their arguments' values."""
        return self.name, tuple(argument.key for argument in self.arguments())

    def values(self) -> Any:
        """Returns a key that tells apart those of one form."""
        return [argument.value for argument in self.given]

    def arguments(self) -> list[Argument]:
        return self.given

    def inside(self) -> list["Constructor"]:
        return []

    def blocks(self) -> Iterator["Instance"]:
        """Yields the instances inside it, at any depth."""
        for inner in self.inside():
            yield from inner.blocks()
            if isinstance(inner, Instance):
                yield inner

    def made(self, texts: Texts) -> str:
        callee, items = self.callee_and_arguments(texts)
        return f"{callee}({', '.join(items)})"

    def assignment(self, key: str, texts: Texts) -> str:
        """Returns the statement that makes it a member of a module."""
        made = self.made(texts)
        return f"self.{key} = {made}" if is_attribute(key) else f'self.add_module("{key}", {made})'

    def callee_and_arguments(self, texts: Texts) -> tuple[str, list[str]]:
        """Returns what is called, and with what."""
        return self.name, [
            text if argument.default is POSITIONAL else f"{argument.key}={text}"
            for argument in self.arguments()
            if (text := next(texts)) is not None
        ]


@dataclass(eq=False)
class TensorConstructor(Constructor):
    """Constructs a tensor. Its name is an expression with a field for each argument."""

    kind: Literal["parameter", "buffer", "table"]  # a table is a buffer that is not saved

    def form(self) -> Any:
        return self.name, self.kind

    def made(self, texts: Texts) -> str:
        code = self.name.format(*(next(texts) for _ in self.given))
        return f"nn.Parameter({code})" if self.kind == "parameter" else code

    def assignment(self, key: str, texts: Texts) -> str:
        if self.kind == "parameter":
            return super().assignment(key, texts)
        unsaved = ", persistent=False" if self.kind == "table" else ""
        return f'self.register_buffer("{key}", {self.made(texts)}{unsaved})'


@dataclass(eq=False)
class Container(Constructor):
    """Constructs a repeat or a list from runs of equal modules, each with its length."""

    runs: list[tuple[Constructor, int]]

    def form(self) -> Any:
        return self.name, tuple(module.form() for module, _ in self.runs)

    def values(self) -> Any:
        return [(module.values(), count) for module, count in self.runs]

    def arguments(self) -> list[Argument]:
        return [
            argument
            for module, count in self.runs
            for argument in (*module.arguments(), self.given[0]._replace(value=count))
        ]

    def inside(self) -> list[Constructor]:
        return [module for module, _ in self.runs]

    def callee_and_arguments(self, texts: Texts) -> tuple[str, list[str]]:
        items = []
        for module, _ in self.runs:
            made, count = module.made(texts), next(texts)
            items.append(made if count == "1" else f"*({made} for _ in range({count}))")
        if self.name == "nn.Sequential":
            return self.name, items
        is_one_run = len(items) == 1 and items[0].startswith("*")
        return self.name, [items[0][2:-1] if is_one_run else f"[{', '.join(items)}]"]


@dataclass(eq=False)
class Instance(Constructor):
    """Constructs a generated class. It has its name and arguments once that class is written."""

    members: dict[str, Constructor]
    ties: list[str]  # statements that share or freeze tensors
    forward: list[str]
    masks: list[Tensor]  # that `forward` takes after its inputs
    aliases: dict[str, str] = field(default_factory=dict)
    kind: int = 0  # the same for all instances of one class

    def form(self) -> Any:
        return self.kind

    def values(self) -> Any:
        return [member.values() for member in self.members.values()]

    def inside(self) -> list[Constructor]:
        return [*self.members.values()]

    def layout(self) -> Any:
        """Returns a key that is equal for those that one class can serve."""
        members = tuple((name, member.form()) for name, member in self.members.items())
        return self.name, members, tuple(self.ties), tuple(self.forward)

    def settings(self) -> list[Argument]:
        return [argument for member in self.members.values() for argument in member.arguments()]


def are_equal(first: Constructor, second: Constructor) -> bool:
    return bool(first.form() == second.form() and first.values() == second.values())


def container_of(name: str, modules: Sequence[Constructor], alias: str | None = None) -> Container:
    """Returns a container of these modules. `alias` is the document's arg that sets their number."""
    runs: list[tuple[Constructor, int]] = []
    for module in modules:
        if runs and are_equal(runs[-1][0], module):
            runs[-1] = runs[-1][0], runs[-1][1] + 1
        else:
            runs.append((module, 1))
    return Container(name, [Argument("count", 0, alias=alias)], runs)


def write_class(name: str, instances: Sequence[Instance], names: Names, about: Sequence[str] = ()) -> str:
    """Returns one class for the instances, whose differences become arguments. Inner classes come first."""
    columns = list(zip(*(instance.settings() for instance in instances), strict=True))
    spellings = [tuple(literal(argument.value) for argument in column) for column in columns]
    varied: dict[tuple[str, ...], list[tuple[Argument, ...]]] = {}
    for spelling, column in zip(spellings, columns, strict=True):
        if len(set(spelling)) > 1:
            varied.setdefault(spelling, []).append(column)
    parameters = {}
    for spelling, alike in varied.items():
        request = next((column[0].alias for column in alike if column[0].alias), alike[0][0].key)
        parameters[spelling] = key = names.new(request, "arg_")
        for instance, argument in zip(instances, alike[0], strict=True):
            instance.given.append(Argument(key, argument.value, ALWAYS, instance.aliases.get(request)))
    for instance in instances:
        instance.name = name

    texts = (
        parameters.get(spelling) or (None if column[0].value == column[0].default else spelling[0])
        for spelling, column in zip(spellings, columns, strict=True)
    )
    first = instances[0]
    body = [member.assignment(key, texts) for key, member in first.members.items()]
    start = [f"def __init__({', '.join(['self', *parameters.values()])}):", "    super().__init__()"]
    setting_up = [*start, *indented([*body, *first.ties]), ""] if body else []
    methods = [part for line in indented([*setting_up, *first.forward]) for part in wrapped(line)]
    return "\n".join([f"class {name}(nn.Module):", *indented(about), *methods]).rstrip()


def literal(value: Any) -> str:
    """Returns a layer's checked setting as source."""
    return json.dumps(value) if isinstance(value, str) else repr(value)


def indented(lines: Sequence[str]) -> list[str]:
    return [line and f"    {line}" for line in lines]
