"""Wires layers into a graph by name."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from engine import ops
from engine.core.graph import Graph
from engine.core.shape import Reshape, Transpose
from engine.core.tensor import BATCH, Tensor
from engine.kernels.dtypes import Shape
from engine.layers.input import Input
from engine.layers.layer import Layer, LayerList, as_outputs
from engine.layers.standard import StandardLayer
from engine.ops.indexing import Gather


class Link(NamedTuple):
    """A link names one output of a layer."""

    layer: str
    output: int = 0

    def __str__(self) -> str:
        return f"{self.layer}:{self.output}" if self.output else self.layer


class Network(Layer):
    """A network's children are not attributes, so any name will do for one, `train` and `forward` too."""

    wiring: dict[str, Sequence[Link]]
    outputs: tuple[Link, ...]
    origins: dict[str, str]

    def __init__(
        self,
        children: Mapping[str, Layer],
        wiring: Mapping[str, Sequence[Link]],
        outputs: Sequence[Link],
        origins: Mapping[str, str] | None = None,
    ) -> None:
        """`wiring` gives each child's inputs, in an order in which they can run.

        `origins` gives the earlier paths of children that were renamed or regrouped.
        """
        # Plain assignment would search every link for layers to own.
        vars(self).update(wiring=dict(wiring), outputs=tuple(outputs), origins=dict(origins or {}))
        for name, child in children.items():
            self._own(name, child)

    @cached_property
    def children(self) -> dict[str, Layer]:
        return {name: member for name, member in self._members.items() if isinstance(member, Layer)}

    @property
    def inputs(self) -> dict[str, Input]:
        return {name: child for name, child in self.children.items() if isinstance(child, Input)}

    @property
    def input_shapes(self) -> dict[str, Shape]:
        return {name: self.input_shape(which) for which, name in enumerate(self.inputs)}

    @property
    def output_shapes(self) -> dict[str, Shape]:
        return {str(link): self.output_shape(which) for which, link in enumerate(self.outputs)}

    @property
    def uses_batch_statistics(self) -> bool:
        """Returns whether a row's result depends on the others of its batch, in the layers' present modes."""
        layers = (layer for _, layer in self.named_layers() if isinstance(layer, StandardLayer))
        return any(layer.values_per_statistic(1) is not None for layer in layers)

    @cached_property
    def token_counts(self) -> dict[str, int]:
        """Returns, for each Input that picks rows of a table, how many rows there are."""
        if all(port.dtype == "float32" for port in self.inputs.values()):
            return {}
        with Graph().as_default() as graph:
            self(*self.placeholders(BATCH))
        counts: dict[str, int] = {}
        for node in (node for node in graph.nodes.values() if isinstance(node.op, Gather)):
            source = node.inputs[1].node
            while source is not None and isinstance(source.op, Reshape | Transpose):
                source = source.inputs[0].node
            if source is not None and source.name in self.inputs:
                counts[source.name] = min(node.inputs[0].shape[0], counts.get(source.name, BATCH))
        return counts

    def placeholders(self, rows: int, lengths: Mapping[str, int] | None = None) -> list[Tensor]:
        """Returns a placeholder for each Input. A sequence named in `lengths` is cut to at most that."""
        shapes = self.input_shapes
        shapes |= {name: (min(length, *shapes[name]),) for name, length in (lengths or {}).items()}
        return [
            ops.placeholder((rows, *shapes[name]), port.dtype, name) for name, port in self.inputs.items()
        ]

    def forward(self, *inputs: Tensor) -> Tensor | list[Tensor]:
        fed = dict(zip(self.inputs, inputs, strict=True))
        values: dict[str, list[Tensor]] = {}
        for name, links in self.wiring.items():
            given = [fed[name]] if name in fed else [values[link.layer][link.output] for link in links]
            values[name] = as_outputs(self.children[name](*given))
            if inputs and not given:
                values[name] = for_every_row(values[name], inputs[0].shape[0])
        results = [values[link.layer][link.output] for link in self.outputs]
        return results[0] if len(results) == 1 else results


def for_every_row(tensors: Sequence[Tensor], rows: int) -> list[Tensor]:
    """Repeats the one row that a layer with no input gives, since it cannot know the batch size."""
    return [ops.broadcast_to(tensor, (rows, *tensor.shape[1:])) for tensor in tensors]


class Chain(LayerList):
    """Runs copies of a layer, each fed with the outputs of the one before."""

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        values = list(inputs)
        for copy in self:
            values = as_outputs(copy(*values))
        return values
