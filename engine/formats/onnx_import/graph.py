"""Holds what an ONNX file says, as plain values."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from engine.formats.onnx_import.errors import Fault
from engine.kernels.dtypes import Array


class Port(NamedTuple):
    name: str
    shape: tuple[int | None, ...] | None  # None for a free size
    dtype: str


@dataclass(eq=False)
class Node:
    op: str
    name: str
    module: str = ""
    inputs: list[str] = field(default_factory=list)  # an empty name for one that is left out
    outputs: list[str] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)  # with their defaults
    chosen: set[str] = field(default_factory=set)  # the attributes that differ from their defaults
    fault: str | None = None
    captured: list[str] = field(default_factory=list)  # what the graphs that it holds read from outside

    def refused(self, reason: str) -> Fault:
        """Returns a fault for this node. Names are optional, so a node without one goes by what it gives."""
        return Fault(self.name or next(filter(None, self.outputs), ""), self.op, reason)


@dataclass(frozen=True)
class OnnxGraph:
    opset: int
    inputs: list[Port]
    tensors: dict[str, Array]
    nodes: list[Node]
    outputs: list[str]
    needed: set[str]  # the values that something reads

    @property
    def captured(self) -> set[str]:
        made = (name for node in self.nodes for name in node.outputs)
        return self.needed - {*made, *self.tensors, *(port.name for port in self.inputs)}

    @property
    def is_recurrent(self) -> bool:
        return any(node.op in ("RNN", "LSTM", "GRU") for node in self.nodes)
