"""Gives any layer the named Inputs and outputs that training and prediction go by."""

from collections.abc import Iterator
from typing import Any

from engine.core.tensor import Tensor
from engine.errors import EngineError
from engine.kernels.dtypes import FLOAT32, INT64, Shape
from engine.layers.call import LayerCall
from engine.layers.input import Input
from engine.layers.layer import Layer
from engine.layers.network import Link, Network
from engine.train.examples import Examples

OUTPUT = "output"


class LayerNetwork(Network):
    """Stands in for a layer without owning it, so that the layer's paths and tensors keep their names."""

    _layer: Layer
    _ports: dict[str, Input]

    def __init__(self, layer: Layer) -> None:
        super().__init__({}, {}, ())
        vars(self).update(_layer=layer, _ports={})

    def bind(self, examples: Examples) -> None:
        """Sets the layer up for the first examples, whose inputs are the arguments of `forward` in order.

        The outputs are named after the targets if those are as many, and else `output`, `output:1` and so on.
        """
        if self._ports:
            return
        if not examples.inputs:
            raise EngineError("The examples have no inputs. Give an array for each argument of `forward`.")
        for name, values in examples.inputs.items():
            if values.dtype not in (FLOAT32, INT64):
                raise EngineError(
                    f"The input `{name}` needs float32 or int64 values, but got {values.dtype}."
                )
        columns = examples.inputs.values()
        self._layer.setup([each.shape[1:] for each in columns], [each.dtype for each in columns])
        # Calling the layer on a batch of another shape would change what it reports.
        self._shapes = self._layer.sample_shapes()
        count = len(self._shapes[1])
        named = [Link(name) for name in examples.targets]
        self.outputs = tuple(named if len(named) == count else (Link(OUTPUT, n) for n in range(count)))
        vars(self)["_ports"] = {
            name: Input(dtype="int64" if values.dtype == INT64 else "float32")
            for name, values in examples.inputs.items()
        }

    @property
    def inputs(self) -> dict[str, Input]:
        return self._ports

    def sample_shapes(self) -> tuple[list[Shape], list[Shape]]:
        return self._shapes or self._layer.sample_shapes()

    def named_layers(self, skip_self: bool = False) -> Iterator[tuple[str, Layer]]:
        return self._layer.named_layers(skip_self)

    def __call__(self, *inputs: Tensor) -> Any:
        return self._layer(*inputs)

    def calls(self, *inputs: Tensor) -> list[LayerCall]:
        return self._layer.calls(*inputs)


def as_network(layer: Layer, examples: Examples | None = None) -> Network:
    """Returns a network as it is, and any other layer as one, which is bound to the examples if given."""
    if not isinstance(layer, Layer):
        raise EngineError(f"The model must be an instance of `engine.Layer`, not {layer!r}.")
    network = layer if isinstance(layer, Network) else LayerNetwork(layer)
    if examples is not None and isinstance(network, LayerNetwork):
        network.bind(examples)
    return network
