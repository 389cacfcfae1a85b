"""How a document meets data."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from engine.kernels.dtypes import Shape


@dataclass(frozen=True)
class Binding:
    """What the data says: a sample's shape by Input, and the number of classes or targets by output."""

    inputs: Mapping[str, Shape] = field(default_factory=dict)
    outputs: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Ports:
    """What a document offers to data: its Inputs with any shape that they declare, and its outputs."""

    inputs: dict[str, Shape | None]
    outputs: list[str]
