"""Makes and traces a layer once, for all that have the same settings and inputs.

A network repeats itself, and an editor asks about nearly the same document at every keystroke. A cached
layer is shared between documents and threads, so nothing may change it.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from engine import ops
from engine.core.graph import Graph
from engine.core.op import Spec
from engine.core.tensor import BATCH, Tensor
from engine.core.variable import Variable
from engine.document.costs import Cost, cost_of
from engine.layers.layer import as_outputs
from engine.layers.lora import Lora, add_adapters
from engine.layers.network import for_every_row
from engine.layers.standard import StandardLayer

CACHE_SIZE = 4096


class LayerConfig(NamedTuple):
    """Holds a type of layer and its checked settings."""

    kind: type[StandardLayer]
    settings: tuple[tuple[str, Any], ...]
    lora: Lora | None = None

    @classmethod
    def of(
        cls, kind: type[StandardLayer], config: Mapping[str, Any], lora: Lora | None = None
    ) -> "LayerConfig":
        settings = (
            (key, tuple(value) if isinstance(value, list) else value) for key, value in config.items()
        )
        return cls(kind, tuple(settings), lora)

    def make(self) -> StandardLayer:
        layer = self.kind(**dict(self.settings))
        if self.lora:
            add_adapters(layer, self.lora)
        return layer


class TensorSignature(NamedTuple):
    """Holds all that a layer can know of a tensor while it is traced."""

    spec: Spec
    mask: Spec | None

    @classmethod
    def of(cls, tensor: Tensor) -> "TensorSignature":
        return cls(tensor.spec, None if tensor.mask is None else tensor.mask.spec)

    def tensor(self) -> Tensor:
        tensor = Tensor(self.spec)
        tensor.mask = None if self.mask is None else Tensor(self.mask)
        return tensor


class Traced(NamedTuple):
    layer: StandardLayer
    outputs: Sequence[TensorSignature | int]  # a number where the layer hands that input on as it is
    mask_sources: Sequence[int | None]  # for each output, the input whose mask it has
    cost: Cost
    states: Mapping[str, Variable]

    def results(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        results = [inputs[output] if isinstance(output, int) else output.tensor() for output in self.outputs]
        for result, source in zip(results, self.mask_sources, strict=True):
            if source is not None:
                result.mask = inputs[source].mask
        return results


def trace_layer(layer: StandardLayer, signatures: Sequence[TensorSignature]) -> Traced:
    with Graph().as_default() as graph:
        inputs = [_placeholder(signature) for signature in signatures]
        known = len(graph.nodes)
        outputs = as_outputs(layer(*inputs))
        outputs = outputs if inputs else for_every_row(outputs, BATCH)
    numbers = {tensor: number for number, tensor in enumerate(inputs)}
    masks = {tensor.mask: number for tensor, number in numbers.items() if tensor.mask is not None}
    return Traced(
        layer,
        [numbers.get(tensor, TensorSignature.of(tensor)) for tensor in outputs],
        [None if tensor.mask is None else masks.get(tensor.mask) for tensor in outputs],
        cost_of([*graph.nodes.values()][known:], outputs),
        layer.states_by_path(),
    )


@lru_cache(CACHE_SIZE)
def cached_layer(layer_config: LayerConfig) -> StandardLayer:
    """Returns a shared layer with these settings, as it is before it meets an input."""
    return layer_config.make()


@lru_cache(CACHE_SIZE)
def cached_trace(layer_config: LayerConfig, signatures: tuple[TensorSignature, ...]) -> Traced:
    return trace_layer(layer_config.make(), signatures)


def _placeholder(signature: TensorSignature) -> Tensor:
    tensor = ops.placeholder(*signature.spec)
    tensor.mask = None if signature.mask is None else ops.placeholder(*signature.mask)
    return tensor
