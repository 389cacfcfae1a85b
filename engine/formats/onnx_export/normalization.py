"""Overrides the export of normalisation layers, as they are in evaluation."""

from collections.abc import Sequence

import numpy as np

from engine import layers
from engine.formats.onnx_export.builder import Builder, Operand, Value, overrides
from engine.layers.normalization import BatchNorm, PerChannel, Tracking


def _over_root_mean_square(g: Builder, x: Operand, axes: Sequence[int], eps: float) -> str:
    return g.op("Div", x, g.op("Sqrt", g.op("Add", g.op("ReduceMean", g.op("Mul", x, x), axes=axes), eps)))


def _standardized(g: Builder, x: Operand, axes: Sequence[int], eps: float) -> str:
    return _over_root_mean_square(g, g.op("Sub", x, g.op("ReduceMean", x, axes=axes)), axes, eps)


def _scaled_and_shifted(g: Builder, layer: PerChannel, y: str, x: Value) -> str:
    if not layer.affine:
        return y
    return g.op(
        "Add", g.op("Mul", y, g.along_channels(layer.weight, x.shape)), g.along_channels(layer.bias, x.shape)
    )


def _neutral(channels: int) -> tuple[Operand, Operand]:
    return np.ones(channels, np.float32), np.zeros(channels, np.float32)


@overrides("BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "InstanceNorm2d")
def _tracking(g: Builder, layer: Tracking, x: Value) -> str:
    affine, eps = (layer.weight, layer.bias) if layer.affine else _neutral(x.shape[0]), float(layer.eps)
    if layer.track_running_stats:
        return g.op("BatchNormalization", x, *affine, layer.running_mean, layer.running_var, epsilon=eps)
    if isinstance(layer, BatchNorm):
        return _scaled_and_shifted(g, layer, _standardized(g, x, [0, *range(2, len(x.shape) + 1)], eps), x)
    return g.op("InstanceNormalization", x, *affine, epsilon=eps)


@overrides("GroupNorm")
def _group_norm(g: Builder, layer: layers.GroupNorm, x: Value) -> str:
    groups = g.reshape(x, (layer.num_groups, -1))
    y = g.op("InstanceNormalization", groups, *_neutral(layer.num_groups), epsilon=float(layer.eps))
    return _scaled_and_shifted(g, layer, g.reshape(y, x.shape), x)


@overrides("LayerNorm")
def _layer_norm(g: Builder, layer: layers.LayerNorm, x: Value) -> str:
    sizes = layer.sizes(x.shape)
    weight = layer.optional("weight") or g.op("Expand", 1, [*sizes])
    bias, eps = layer.optional("bias"), float(layer.eps)
    return g.op("LayerNormalization", x, weight, bias, axis=-len(sizes), epsilon=eps)


@overrides("RMSNorm")
def _rms_norm(g: Builder, layer: layers.RMSNorm, x: Value) -> str:
    eps = float(np.finfo(np.float32).eps) if layer.eps is None else layer.eps
    y = _over_root_mean_square(g, x, [*range(-len(layer.sizes(x.shape)), 0)], eps)
    return g.op("Mul", y, layer.weight) if layer.elementwise_affine else y


@overrides("LocalResponseNorm")
def _local_response_norm(g: Builder, layer: layers.LocalResponseNorm, x: Value) -> str:
    """Avoids ONNX's LRN, which puts an even window elsewhere and in onnxruntime takes only images."""
    squares = g.reshape(g.op("Mul", x, x), (1, x.shape[0], -1))
    window = {"kernel_shape": [layer.size, 1], "pads": [layer.size // 2, 0, (layer.size - 1) // 2, 0]}
    means = g.reshape(g.op("AveragePool", squares, count_include_pad=1, **window), x.shape)
    return g.op("Div", x, g.op("Pow", g.op("Add", g.op("Mul", means, layer.alpha), layer.k), layer.beta))
