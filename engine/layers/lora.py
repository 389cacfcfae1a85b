"""Gives layers LoRA adapters: a weight W then acts as W + alpha / rank · B · A, and only A and B learn."""

from collections.abc import Iterator
from typing import NamedTuple

from engine import ops
from engine.core.tensor import Tensor
from engine.core.variable import Variable, filled
from engine.kernels.dtypes import Array, Shape
from engine.layers.attention import SEPARATE_WEIGHTS, MultiheadAttention
from engine.layers.dense import OUTPUTS_LAST, Linear
from engine.layers.layer import Layer
from engine.layers.parameter import Parameter
from engine.layers.standard import StandardLayer
from engine.layers.state import LoadReport

DEFAULT_RANK = 8
MAX_RANK = 1024
SUFFIXES = ("lora_A", "lora_B")


class Lora(NamedTuple):
    rank: int
    scale: float

    @classmethod
    def of(cls, rank: int = DEFAULT_RANK, alpha: float | None = None) -> "Lora":
        return cls(rank, (2 * rank if alpha is None else alpha) / rank)


class AdapterWeight(Parameter):
    """Is one of an adapter's two matrices, which learn even in a frozen layer."""


class Adapter(NamedTuple):
    weight: Variable
    down: Variable
    up: Variable
    scale: float

    def __call__(self, x: Tensor, up: Tensor | None = None) -> Tensor:
        """Returns what the adapter adds to the weight's product, without forming B · A."""
        return ops.linear(ops.linear(x, self.down) * self.scale, self.up if up is None else up)

    def merged(self, weight: Array, down: Array, up: Array) -> Array:
        """Returns the one weight that does what these values of the three tensors do."""
        total: Array = weight + self.scale * (up.astype(float) @ down.astype(float))
        return total.astype(weight.dtype)


class _Adapted(StandardLayer):
    lora: Lora
    weight_keys: tuple[str, ...]

    def adapters(self) -> list[Adapter]:
        return [
            Adapter(vars(self)[key], vars(self)[down], vars(self)[up], self.lora.scale)
            for key in self.weight_keys
            for down, up in [_adapter_keys(key)]
        ]

    def declare_adapters(self, *weight_keys: str) -> None:
        self.weight_keys = weight_keys
        with self.init_scope():
            for down, up in map(_adapter_keys, weight_keys):
                setattr(self, down, AdapterWeight())
                setattr(self, up, AdapterWeight(initializer=filled(0)))  # It starts with no effect.

    def _prepare(self, shapes: list[Shape]) -> None:
        super()._prepare(shapes)
        for weight, down, up, _ in self.adapters():
            down.initialize((self.lora.rank, weight.shape[1]))
            up.initialize((weight.shape[0], self.lora.rank), order=OUTPUTS_LAST)


class LoraLinear(_Adapted, Linear):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) + self.adapters()[0](x)


class LoraAttention(_Adapted, MultiheadAttention):
    def _separate_weights(self, shapes: tuple[Shape, ...]) -> None:
        super()._separate_weights(shapes)
        for key in _adapter_keys("in_proj_weight"):
            delattr(self, key)
        self.declare_adapters(*SEPARATE_WEIGHTS)

    def _project(self, inputs: tuple[Tensor, ...]) -> list[Tensor]:
        (joint, *others), thirds = self.adapters(), [inputs[0].shape[2]] * 3
        if others:
            changes = [adapter(x) for adapter, x in zip((joint, *others), inputs, strict=True)]
        elif len(inputs) == 1:
            changes = ops.split(joint(inputs[0]), thirds, -1)
        else:
            changes = [joint(x, up) for x, up in zip(inputs, ops.split(joint.up, thirds), strict=True)]
        return [plain + change for plain, change in zip(super()._project(inputs), changes, strict=True)]


_ADAPTED: dict[type[Layer], tuple[type[_Adapted], str]] = {
    Linear: (LoraLinear, "weight"),
    MultiheadAttention: (LoraAttention, "in_proj_weight"),
}


def add_adapters(root: Layer, lora: Lora) -> None:
    """Freezes a tree that has not met an input yet, and adapts its Linear and attention layers."""
    root.frozen = True
    for _, layer in list(root.named_layers()):
        if type(layer) in _ADAPTED:
            # The layer stays the same object, so its tensors keep their names and its owner needs no change.
            layer.__class__, weight_key = _ADAPTED[type(layer)]
            assert isinstance(layer, _Adapted)
            layer.lora = lora
            layer.declare_adapters(weight_key)


def adapters_in(root: Layer) -> Iterator[Adapter]:
    for _, layer in root.named_layers():
        if isinstance(layer, _Adapted):
            yield from layer.adapters()


def lacks_only_adapters(root: Layer, report: LoadReport) -> bool:
    """Returns whether the tensors fit exactly, but for adapters that they lack and that change nothing."""
    states = root.named_states()
    lacks_more = any(not isinstance(states[name], AdapterWeight) for name in report.missing)
    return not (lacks_more or report.unused or report.misshapen)


def _adapter_keys(weight_key: str) -> list[str]:
    return [weight_key.removesuffix("weight") + suffix for suffix in SUFFIXES]
