"""Layers wired into a graph by name."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from engine import ops
from engine.core.tensor import Tensor
from engine.kernels.dtypes import Shape
from engine.layers.input import Input
from engine.layers.layer import Layer, LayerList, as_outputs


class Link(NamedTuple):
    """One output of a layer."""

    layer: str
    output: int = 0

    def __str__(self) -> str:
        return f"{self.layer}:{self.output}" if self.output else self.layer


class Network(Layer):
    """Its children are not attributes, so any name will do for one, `train` and `forward` too."""

    def __init__(
        self, children: Mapping[str, Layer], wiring: Mapping[str, Sequence[Link]], outputs: Sequence[Link]
    ) -> None:
        """`wiring` gives each child's inputs, in an order in which they can run."""
        self.children, self.wiring, self.outputs = dict(children), dict(wiring), tuple(outputs)
        for name, child in children.items():
            self._own(name, child)

    @property
    def inputs(self) -> dict[str, Input]:
        return {name: child for name, child in self.children.items() if isinstance(child, Input)}

    @property
    def input_shapes(self) -> dict[str, Shape]:
        return {name: self.input_shape(which) for which, name in enumerate(self.inputs)}

    @property
    def output_shapes(self) -> dict[str, Shape]:
        return {str(link): self.output_shape(which) for which, link in enumerate(self.outputs)}

    def placeholders(self, rows: int) -> list[Tensor]:
        shapes = self.input_shapes
        return [
            ops.placeholder((rows, *shapes[name]), port.dtype, name) for name, port in self.inputs.items()
        ]

    def forward(self, *inputs: Tensor) -> Tensor | list[Tensor]:
        fed = dict(zip(self.inputs, inputs, strict=True))
        values: dict[str, list[Tensor]] = {}
        for name, links in self.wiring.items():
            given = [fed[name]] if name in fed else [values[link.layer][link.output] for link in links]
            values[name] = as_outputs(self.children[name](*given))
        results = [values[link.layer][link.output] for link in self.outputs]
        return results[0] if len(results) == 1 else results


class Chain(LayerList):
    """Copies of a layer, each fed with the outputs of the one before."""

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        values = list(inputs)
        for copy in self:
            values = as_outputs(copy(*values))
        return values
