"""Measures how each layer is doing, in a step that is worked out on the side and changes nothing."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from engine import ops
from engine.core.tensor import Tensor
from engine.core.variable import Variable
from engine.kernels.dtypes import Array, is_float
from engine.layers.layer import Layer
from engine.layers.standard import StandardLayer
from engine.train.step import Trace

# A unit is dead when its variance over the batch is under this share of its mean square.
DEAD_VARIANCE_RATIO = 1e-5


@dataclass(frozen=True)
class LayerHealth:
    """Holds a layer's figures. One is None where it does not apply, and infinite or NaN on overflow."""

    path: str
    mean: float | None = None
    spread: float | None = None  # the standard deviation of its output
    dead_share: float | None = None  # of an activation's units, those that give every row the same value
    gradient_norm: float | None = None
    update_ratio: float | None = None  # the norm of the step's change, over that of the weights


class HealthProbe:
    """Holds the sums to take of a traced step, and the figures that follow from them."""

    def __init__(self, network: Layer, params: Mapping[str, Variable], trace: Trace) -> None:
        self._layers = dict(network.named_layers(skip_self=True))
        self._params = params
        self._counts: dict[str, int] = {}
        wanted: dict[tuple[str, str], Tensor] = {}
        with trace.graph.as_default():
            for path, (output, *_) in trace.activations.items():
                if path in self._layers and is_float(output.dtype):
                    axes = (0, *range(2, output.ndim)) if output.ndim > 3 else (0,)
                    self._counts[path] = math.prod(output.shape[axis] for axis in axes)
                    wanted["sum", path] = ops.sum(output, axes)
                    wanted["squares", path] = ops.sum(output * output, axes)
            for name, (before, grad, after) in trace.changes.items():
                for what, tensor in (("weight", before), ("gradient", grad), ("update", after - before)):
                    wanted[what, name] = ops.sum(tensor * tensor)
        self._keys, self.outputs = list(wanted), list(wanted.values())

    def figures(self, results: Sequence[Array]) -> list[LayerHealth]:
        sums = {key: each.astype(np.float64) for key, each in zip(self._keys, results, strict=True)}
        names = {param: name for name, param in self._params.items() if ("weight", name) in sums}
        with np.errstate(all="ignore"):
            return [
                LayerHealth(
                    path,
                    **self._of_output(path, sums),
                    **_of_weights([names[param] for param in layer.params() if param in names], sums),
                )
                for path, layer in self._layers.items()
            ]

    def _of_output(self, path: str, sums: Mapping[tuple[str, str], Array]) -> dict[str, float]:
        if path not in self._counts:
            return {}
        means, squares = (sums[what, path] / self._counts[path] for what in ("sum", "squares"))
        spread = np.sqrt(np.maximum(squares.mean() - means.mean() ** 2, 0))
        figures = {"mean": float(means.mean()), "spread": float(spread)}
        layer = self._layers[path]
        if isinstance(layer, StandardLayer) and layer.family == "Activation" and self._counts[path] > 1:
            figures["dead_share"] = _dead_share(squares - means**2 <= DEAD_VARIANCE_RATIO * squares)
        return figures


def _dead_share(is_still: Array) -> float:
    """Returns the share of dead units.

    A sequence may have them on either axis, so the larger share counts.
    """
    if is_still.ndim < 2:
        return float(is_still.mean())
    return max(float(is_still.all(axis).mean()) for axis in (0, 1))


def _of_weights(names: list[str], sums: Mapping[tuple[str, str], Array]) -> dict[str, float]:
    if not names:
        return {}
    weight, gradient, update = (
        math.sqrt(sum(float(sums[what, name]) for name in names)) for what in ("weight", "gradient", "update")
    )
    return {"gradient_norm": gradient} | ({"update_ratio": update / weight} if weight else {})
