"""Wires layers into a graph by name."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from engine import ops
from engine.core.graph import Graph
from engine.core.shape import Reshape, Transpose
from engine.core.tensor import BATCH, Tensor
from engine.kernels.dtypes import Shape
from engine.layers.call import Call
from engine.layers.input import Input
from engine.layers.layer import Layer, LayerList, as_outputs
from engine.layers.loss import EmbeddingOutput, LossTerm, TargetInput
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
    loss_wiring: dict[str, Sequence[Link]]

    def __init__(
        self,
        children: Mapping[str, Layer],
        wiring: Mapping[str, Sequence[Link]],
        outputs: Sequence[Link],
        origins: Mapping[str, str] | None = None,
        loss_wiring: Mapping[str, Sequence[Link]] | None = None,
    ) -> None:
        """`wiring` gives each child's inputs, in an order in which they can run.

        `origins` gives the earlier paths of children that were renamed or regrouped.
        `loss_wiring` is for the children that only the loss needs, which `forward` does not run.
        """
        # Plain assignment would search every link for layers to own.
        vars(self).update(wiring=dict(wiring), outputs=tuple(outputs), origins=dict(origins or {}))
        vars(self).update(loss_wiring=dict(loss_wiring or {}))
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
    def terms(self) -> dict[str, float]:
        """Returns the weight of each term that the network adds to its loss."""
        layers = ((name, self.children[name]) for name in self.loss_wiring)
        return {name: layer.weight for name, layer in layers if isinstance(layer, LossTerm)}

    @property
    def target_inputs(self) -> dict[str, str]:
        """Returns for each TargetInput the output whose target it gives."""
        layers = ((name, self.children[name]) for name in self.loss_wiring)
        return {
            name: str(self.outputs[layer.output]) for name, layer in layers if isinstance(layer, TargetInput)
        }

    @property
    def loss_states(self) -> set[str]:
        """Returns the names of the tensors that only the loss needs."""
        needed = {state for name in self.wiring for state in self.children[name].named_states().values()}
        return {name for name, state in self.named_states().items() if state not in needed}

    @property
    def embedding_outputs(self) -> list[str]:
        return [name for name, child in self.children.items() if isinstance(child, EmbeddingOutput)]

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
        values: dict[str, list[Tensor]] = {}
        self._run(self.wiring, dict(zip(self.inputs, inputs, strict=True)), values, inputs)
        results = [values[link.layer][link.output] for link in self.outputs]
        return results[0] if len(results) == 1 else results

    def loss_activations(
        self, activations: Mapping[str, list[Tensor]], targets: Mapping[str, Tensor]
    ) -> dict[str, list[Tensor]]:
        """Goes on from `activations` with the loss's layers, given a tensor for each TargetInput."""
        call = Call(self, keeps_shapes=True)
        with call.open():
            self._run(self.loss_wiring, targets, dict(activations), activations[""])
        return {each.path: each.outputs for each in call.finished}

    def _run(
        self,
        wiring: Mapping[str, Sequence[Link]],
        fed: Mapping[str, Tensor],
        values: dict[str, list[Tensor]],
        batches: Sequence[Tensor],
    ) -> None:
        """Adds each wired child's outputs to `values`. The first of `batches` tells the number of rows."""
        for name, links in wiring.items():
            given = [fed[name]] if name in fed else [values[link.layer][link.output] for link in links]
            values[name] = as_outputs(self.children[name](*given))
            if batches and not given:
                values[name] = for_every_row(values[name], batches[0].shape[0])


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
