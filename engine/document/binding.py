"""Describes how a document meets data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from engine.kernels.dtypes import Shape

OutputKind = Literal["logits", "unbounded", "any"]
"""A loss takes an output for scores that it squashes itself, or for values on both sides of zero."""


@dataclass(frozen=True)
class Binding:
    """A binding holds what the data says, by Input name and by output name."""

    inputs: Mapping[str, Shape] = field(default_factory=dict)
    # The number of classes or targets, or a whole shape that starts with it.
    outputs: Mapping[str, int | Shape] = field(default_factory=dict)
    vocabularies: Mapping[str, int] = field(default_factory=dict)
    kinds: Mapping[str, OutputKind] = field(default_factory=dict)
    # Other args that the data settles, such as a forecast's `horizon`.
    args: Mapping[str, int] = field(default_factory=dict)

    def output_shape(self, name: str) -> Shape | None:
        wanted = self.outputs.get(name)
        return None if wanted is None else (wanted,) if isinstance(wanted, int) else tuple(wanted)


@dataclass(frozen=True)
class Ports:
    """Lists what a document offers to data: its Inputs with any shape that they declare, and its outputs."""

    inputs: dict[str, Shape | None]
    outputs: list[str]
