"""Overrides the export of pooling, resizing and padding."""

from collections.abc import Sequence

import numpy as np

from engine import layers
from engine.formats.onnx_export.builder import Builder, Value, overrides
from engine.formats.onnx_export.op_rules import padded, sliding
from engine.layers.padding import Border, ConstantPad, ReflectionPad
from engine.layers.pooling import AdaptiveAvgPool, AvgPool, Pool
from engine.ops.tables import Resampling
from engine.ops.windows import Window


def _pooling(g: Builder, layer: Pool, x: Value) -> tuple[Sequence[Window], list[Window]]:
    """Returns a pool's windows as set, and with the end padded just as far as the last one reaches.

    That stands for `ceil_mode`, which runtimes read in different ways.
    """
    lengths, stride = x.shape[1:], layer.stride or layer.kernel_size
    windows = layer.windows(lengths, layer.kernel_size, stride, 1, layer.padding)
    return windows, [
        w._replace(after=max(w.after, (count - 1) * w.stride + w.span - length - w.before))
        for w, length, count in zip(windows, lengths, g.result[1:], strict=True)
    ]


@overrides("AvgPool1d", "AvgPool2d", "AvgPool3d")
def _average_pool(g: Builder, layer: AvgPool, x: Value) -> str:
    plain, windows = _pooling(g, layer, x)
    y = g.op("AveragePool", x, count_include_pad=int(layer.count_include_pad), **sliding(windows))
    for axis, (window, set_to) in enumerate(zip(windows, plain, strict=True), 1):
        if layer.count_include_pad and (overhang := window.after - set_to.after):
            # The padding counts, but not what the last window overhangs it by.
            factors = np.ones((g.result[axis], *[1] * len(g.result[axis + 1 :])), np.float32)
            factors[-1] = window.size / (window.size - overhang)
            y = g.op("Mul", y, factors)
    return y


def _resampled(g: Builder, x: str, axis: int, op: Resampling) -> str:
    """Resizes along an axis of the batch, by the engine's own table of weights."""
    if op.mode == "nearest":
        return g.op("Gather", x, g.table(op).argmax(1), axis=axis)
    order = [*range(len(g.result) + 1)]
    order[axis], order[-1] = order[-1], axis
    if axis == len(g.result):
        return g.op("MatMul", x, g.table(op).T)
    return g.op("Transpose", g.op("MatMul", g.op("Transpose", x, perm=order), g.table(op).T), perm=order)


@overrides("AdaptiveAvgPool1d", "AdaptiveAvgPool2d")
def _adaptive_pool(g: Builder, layer: AdaptiveAvgPool, x: Value) -> str:
    pairs, y = list(zip(x.shape[1:], g.result[1:], strict=True)), x.name
    if all(new == 1 for _, new in pairs):
        return g.op("GlobalAveragePool", x)
    if all(old % new == 0 for old, new in pairs):
        return g.op("AveragePool", x, **sliding([Window(old // new, old // new) for old, new in pairs]))
    for axis, (old, new) in enumerate(pairs, 2):
        y = _resampled(g, y, axis, Resampling("average", old, new, old / new))
    return y


@overrides("GlobalAvgPool")
def _global_pool(g: Builder, layer: layers.GlobalAvgPool, x: Value) -> str:
    return g.op("Flatten", g.op("GlobalAveragePool", x), axis=1)


@overrides("Upsample")
def _upsample(g: Builder, layer: layers.Upsample, x: Value) -> str:
    pairs, setting = list(zip(x.shape[1:], g.result[1:], strict=True)), layer.scale_factor
    factors = (
        [new / old for old, new in pairs]
        if setting is None
        else [*setting]
        if isinstance(setting, tuple)
        else [setting] * len(pairs)
    )
    mode = "nearest" if layer.mode == "nearest" else "corners" if layer.align_corners else "linear"
    if all(factor == int(factor) for factor in factors):
        places = {"nearest": "asymmetric", "corners": "align_corners", "linear": "half_pixel"}[mode]
        how = {"mode": "nearest", "nearest_mode": "floor"} if mode == "nearest" else {"mode": "linear"}
        scales = np.array([1, 1, *factors], np.float32)
        return g.op("Resize", x, None, scales, coordinate_transformation_mode=places, **how)
    # With other factors, a runtime's rounding could pick other positions or give another size.
    y = x.name
    for axis, ((old, new), factor) in enumerate(zip(pairs, factors, strict=True), 2):
        y = y if new == old else _resampled(g, y, axis, Resampling(mode, old, new, 1 / factor))
    return y


def _sides(layer: Border) -> tuple[Sequence[int], Sequence[int]]:
    """Returns the amounts before each axis, and those after."""
    amounts = layer.padding if isinstance(layer.padding, tuple) else (layer.padding,) * 2 * layer.dimensions
    return amounts[-2::-2], amounts[::-2]


@overrides("ConstantPad1d", "ConstantPad2d", "ConstantPad3d", any_dtype=True)
def _constant_pad(g: Builder, layer: ConstantPad, x: Value) -> str:
    return padded(g, x, *_sides(layer), layer.value)


@overrides("ReflectionPad1d", "ReflectionPad2d", "ReplicationPad1d", "ReplicationPad2d", any_dtype=True)
def _copying_pad(g: Builder, layer: Border, x: Value) -> str:
    (before, after), mode = _sides(layer), "reflect" if isinstance(layer, ReflectionPad) else "edge"
    return g.op("Pad", x, [0, 0, *before, 0, 0, *after], mode=mode)
