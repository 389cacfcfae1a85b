"""Convolution, pooling and resizing."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from engine import layers
from engine.formats.onnx_export.builder import Builder, Operand, Value, exports
from engine.layers.convolution import Conv, ConvTranspose
from engine.layers.padding import Border, ConstantPad, ReflectionPad
from engine.layers.pooling import AdaptiveAvgPool, AvgPool, MaxPool, Pool
from engine.layers.resizing import ZeroPad
from engine.ops.tables import Resampling
from engine.ops.windows import Window


def _sliding(windows: Sequence[Window]) -> dict[str, Any]:
    sizes, strides, dilations, before, after = zip(*windows, strict=True)
    spread = {"dilations": dilations} if max(dilations) > 1 else {}
    return {"kernel_shape": sizes, "strides": strides, "pads": before + after, **spread}


def _padded(g: Builder, x: Operand, before: Sequence[int], after: Sequence[int], value: float) -> str:
    return g.op("Pad", x, [0, 0, *before, 0, 0, *after], value)


@exports("Conv1d", "Conv2d", "Conv3d")
def _convolution(g: Builder, layer: Conv, x: Value) -> str:
    windows = layer.windows(x.shape[1:], layer.kernel_size, layer.stride, layer.dilation, layer.padding)
    return g.op("Conv", x, layer.weight, layer.optional("bias"), group=layer.groups, **_sliding(windows))


@exports("ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d")
def _transposed_convolution(g: Builder, layer: ConvTranspose, x: Value) -> str:
    windows = layer.windows(x.shape[1:], layer.kernel_size, layer.stride, layer.dilation, layer.padding)
    operands, extra = (x, layer.weight, layer.optional("bias")), layer.per_axis(layer.output_padding)
    if all(amount < window.stride for amount, window in zip(extra, windows, strict=True)):
        return g.op("ConvTranspose", *operands, group=layer.groups, output_padding=extra, **_sliding(windows))
    # onnxruntime takes none that is as large as the stride, so the whole result is padded and cut.
    whole = _sliding([window._replace(before=0, after=0) for window in windows])
    y = g.op("ConvTranspose", x, layer.weight, group=layer.groups, **whole)
    after = [amount - window.after for amount, window in zip(extra, windows, strict=True)]
    y, bias = _padded(g, y, [-window.before for window in windows], after, 0), layer.optional("bias")
    return y if bias is None else g.op("Add", y, g.along_channels(bias, x))


def _pooling(g: Builder, layer: Pool, x: Value, dilation: Any = 1) -> tuple[Sequence[Window], list[Window]]:
    """Its windows as they are set, and with the end padded just as far as the last one reaches.

    That stands for `ceil_mode`, which runtimes read in different ways.
    """
    lengths, stride = x.shape[1:], layer.stride or layer.kernel_size
    windows = layer.windows(lengths, layer.kernel_size, stride, dilation, layer.padding)
    return windows, [
        w._replace(after=max(w.after, (count - 1) * w.stride + w.span - length - w.before))
        for w, length, count in zip(windows, lengths, g.result[1:], strict=True)
    ]


@exports("MaxPool1d", "MaxPool2d", "MaxPool3d")
def _max_pool(g: Builder, layer: MaxPool, x: Value) -> str:
    _, windows = _pooling(g, layer, x, layer.dilation)
    if all(max(w.before, w.after) < w.size for w in windows):
        return g.op("MaxPool", x, **_sliding(windows))
    # onnxruntime takes no padding that is as wide as the kernel, which a dilation can call for.
    padded = _padded(g, x, [w.before for w in windows], [w.after for w in windows], -math.inf)
    return g.op("MaxPool", padded, **_sliding([w._replace(before=0, after=0) for w in windows]))


@exports("AvgPool1d", "AvgPool2d", "AvgPool3d")
def _average_pool(g: Builder, layer: AvgPool, x: Value) -> str:
    plain, windows = _pooling(g, layer, x)
    y = g.op("AveragePool", x, count_include_pad=int(layer.count_include_pad), **_sliding(windows))
    for axis, (window, set_to) in enumerate(zip(windows, plain, strict=True), 1):
        if layer.count_include_pad and (overhang := window.after - set_to.after):
            # The padding counts, but not what the last window overhangs it by.
            factors = np.ones((g.result[axis], *[1] * len(g.result[axis + 1 :])), np.float32)
            factors[-1] = window.size / (window.size - overhang)
            y = g.op("Mul", y, factors)
    return y


def _resampled(g: Builder, x: str, axis: int, op: Resampling) -> str:
    """Along an axis of the batch, by the engine's own table of weights."""
    if op.mode == "nearest":
        return g.op("Gather", x, g.table(op).argmax(1), axis=axis)
    order = [*range(len(g.result) + 1)]
    order[axis], order[-1] = order[-1], axis
    if axis == len(g.result):
        return g.op("MatMul", x, g.table(op).T)
    return g.op("Transpose", g.op("MatMul", g.op("Transpose", x, perm=order), g.table(op).T), perm=order)


@exports("AdaptiveAvgPool1d", "AdaptiveAvgPool2d")
def _adaptive_pool(g: Builder, layer: AdaptiveAvgPool, x: Value) -> str:
    pairs, y = list(zip(x.shape[1:], g.result[1:], strict=True)), x.name
    if all(new == 1 for _, new in pairs):
        return g.op("GlobalAveragePool", x)
    if all(old % new == 0 for old, new in pairs):
        return g.op("AveragePool", x, **_sliding([Window(old // new, old // new) for old, new in pairs]))
    for axis, (old, new) in enumerate(pairs, 2):
        y = _resampled(g, y, axis, Resampling("average", old, new, old / new))
    return y


@exports("GlobalAvgPool")
def _global_pool(g: Builder, layer: layers.GlobalAvgPool, x: Value) -> str:
    return g.op("Flatten", g.op("GlobalAveragePool", x), axis=1)


@exports("Upsample")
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


def _sides(layer: ZeroPad | Border) -> tuple[Sequence[int], Sequence[int]]:
    """Before and after each axis."""
    amounts = layer.padding if isinstance(layer.padding, tuple) else (layer.padding,) * 2 * layer.dimensions
    return amounts[-2::-2], amounts[::-2]


@exports(*(f"{kind}Pad{rank}d" for kind in ("Zero", "Constant") for rank in (1, 2, 3)), any_dtype=True)
def _constant_pad(g: Builder, layer: ZeroPad | ConstantPad, x: Value) -> str:
    return _padded(g, x, *_sides(layer), layer.value if isinstance(layer, ConstantPad) else 0)


@exports("ReflectionPad1d", "ReflectionPad2d", "ReplicationPad1d", "ReplicationPad2d", any_dtype=True)
def _copying_pad(g: Builder, layer: Border, x: Value) -> str:
    (before, after), mode = _sides(layer), "reflect" if isinstance(layer, ReflectionPad) else "edge"
    return g.op("Pad", x, [0, 0, *before, 0, 0, *after], mode=mode)
