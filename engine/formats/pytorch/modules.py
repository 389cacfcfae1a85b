"""How modules are constructed, and how the uses of a block become one class with arguments."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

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
"""What to write for each argument in turn, or None to leave it out."""


@dataclass(eq=False)
class Constructor:
    """Of a layer."""

    name: str
    given: list[Argument]

    def form(self) -> Any:
        """Equal for all that differ only in their arguments' values."""
        return self.name, tuple(argument.key for argument in self.arguments())

    def values(self) -> Any:
        """With an equal form, equal for those that are the same."""
        return [argument.value for argument in self.given]

    def arguments(self) -> list[Argument]:
        return self.given

    def inside(self) -> list["Constructor"]:
        return []

    def blocks(self) -> Iterator["Instance"]:
        """Those inside it, at any depth."""
        for inner in self.inside():
            yield from inner.blocks()
            if isinstance(inner, Instance):
                yield inner

    def made(self, texts: Texts) -> str:
        callee, items = self.pieces(texts)
        return f"{callee}({', '.join(items)})"

    def pieces(self, texts: Texts) -> tuple[str, list[str]]:
        """What is called, and with what."""
        return self.name, [
            text if argument.default is POSITIONAL else f"{argument.key}={text}"
            for argument in self.arguments()
            if (text := next(texts)) is not None
        ]


@dataclass(eq=False)
class Container(Constructor):
    """Of a repeat: runs of equal modules, each with its length."""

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

    def pieces(self, texts: Texts) -> tuple[str, list[str]]:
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
    """Of a block or the model. It has its name and arguments once its class is written."""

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
        """Equal for those that one class can serve."""
        members = tuple((name, member.form()) for name, member in self.members.items())
        return self.name, members, tuple(self.ties), tuple(self.forward)

    def settings(self) -> list[Argument]:
        return [argument for member in self.members.values() for argument in member.arguments()]


def are_equal(first: Constructor, second: Constructor) -> bool:
    return bool(first.form() == second.form() and first.values() == second.values())


def write_class(name: str, instances: Sequence[Instance], names: Names, about: Sequence[str] = ()) -> str:
    """What differs between the instances becomes an argument. The classes inside must be written already."""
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
    body = [_assignment(key, member.made(texts)) for key, member in first.members.items()]
    start = [f"def __init__({', '.join(['self', *parameters.values()])}):", "    super().__init__()"]
    setting_up = [*start, *indented([*body, *first.ties]), ""] if body else []
    methods = [part for line in indented([*setting_up, *first.forward]) for part in wrapped(line)]
    return "\n".join([f"class {name}(nn.Module):", *indented(about), *methods])


def _assignment(key: str, made: str) -> str:
    return f"self.{key} = {made}" if is_attribute(key) else f'self.add_module("{key}", {made})'


def literal(value: Any) -> str:
    """Of a layer's checked setting."""
    return json.dumps(value) if isinstance(value, str) else repr(value)


def indented(lines: Sequence[str]) -> list[str]:
    return [line and f"    {line}" for line in lines]
