"""Converts pooling. What a pooling layer's settings cannot say becomes a border, or a table of weights."""

import math
from typing import Any

import numpy as np

from engine.formats.onnx_import.call import Call, operator
from engine.formats.onnx_import.errors import COUNTS_ACROSS_ROWS, EMPTY, require
from engine.formats.onnx_import.operators.gathering import greatest_at, take_along
from engine.formats.onnx_import.operators.terms import Term
from engine.formats.onnx_import.operators.windows import (
    bordered,
    brief,
    mixed,
    padding_of,
    tap_positions,
    windows_of,
)
from engine.formats.onnx_import.steps import LOWEST, Link, layer, power
from engine.formats.onnx_import.values import Known, Rows, Value
from engine.kernels.dtypes import Array
from engine.ops.windows import Window


@operator("MaxPool", "AveragePool", "LpPool")
def _pool(call: Call) -> list[Value]:
    x = call.rows().alone_at(0)
    lengths = x.shape[2:]
    windows = windows_of(call, lengths, call["kernel_shape"])
    rounds_up = bool(call["ceil_mode"]) and call["auto_pad"] in ("NOTSET", "")
    counts = [_count(window, length, rounds_up) for window, length in zip(windows, lengths, strict=True)]
    y = _pooled(call, x, windows, counts, rounds_up)
    return [y, _winners(call, x, windows, counts)] if call.wants(1) else [y]


def _winners(call: Call, x: Rows, windows: list[Window], counts: list[int]) -> Value:
    """Returns the flat position of each window's greatest value."""
    require(x.batch == 1, COUNTS_ACROSS_ROWS)
    channels, lengths = x.shape[1], x.shape[2:]
    taps, size = tap_positions(call, windows, lengths, counts), math.prod(lengths)
    # A tap in the padding reads the window's first value again.
    taps = np.where(taps < 0, np.where(taps < 0, size, taps).min(1, keepdims=True), taps)
    flat = Term(call, x).reshaped(1, channels, size)
    read = take_along(flat, Term(call, Known(taps.reshape(1, 1, -1))), 2).reshaped(1, channels, *taps.shape)
    if call["storage_order"]:
        taps = np.asarray(np.ravel_multi_index(np.unravel_index(taps, lengths), lengths, order="F"))
    places = take_along(Term(call, Known(taps[None, None])), greatest_at(read, 3), 3)
    return (places + flat.counting(channels, 1, 4) * size).reshaped(1, channels, *counts).value


def _pooled(call: Call, x: Rows, windows: list[Window], counts: list[int], rounds_up: bool) -> Rows:
    lengths = x.shape[2:]
    kernel, stride, dilation = (brief([window[field] for window in windows]) for field in range(3))
    config: dict[str, Any] = {"kernel_size": kernel, "stride": None if stride == kernel else stride}
    padding = padding_of(call, windows, lengths)
    fits = padding == "same" or (padding is not None and all(2 * w.before <= w.size for w in windows))
    if call.op == "MaxPool":
        kind, config["dilation"] = f"MaxPool{len(windows)}d", dilation
        if fits:
            return x.holding(layer(kind, x.link, **config, padding=padding, ceil_mode=rounds_up))
        pads = [
            (w.before, max(0, (count - 1) * w.stride + w.span - w.before - length))
            for w, count, length in zip(windows, counts, lengths, strict=True)
        ]
        return x.holding(layer(kind, bordered("Constant", x.link, pads, value=LOWEST), **config))
    counts_padding = bool(call["count_include_pad"])
    if call.op == "AveragePool" and fits and dilation == 1:
        link = layer(
            f"AvgPool{len(windows)}d", x.link, **config, padding=padding, ceil_mode=rounds_up,
            count_include_pad=counts_padding or not padding,
        )  # fmt: skip
        return x.holding(link)
    return x.holding(_by_tables(call, x.link, windows, counts, counts_padding))


def _count(window: Window, length: int, rounds_up: bool) -> int:
    room = window.before + length + window.after - window.span
    count = (-(-room // window.stride) if rounds_up else room // window.stride) + 1
    require(count > 0, EMPTY)
    return count - (rounds_up and (count - 1) * window.stride >= length + window.before)


def _by_tables(call: Call, x: Link, windows: list[Window], counts: list[int], counts_padding: bool) -> Link:
    p = call["p"]
    y = power(layer("Abs", x), p) if call.op == "LpPool" else x
    for axis, (window, count) in enumerate(zip(windows, counts, strict=True), 1):
        length = x.shape[axis]
        call.folding.spend((count, window.before + length + window.after))
        taps = _taps(window, count, length)
        table = taps[:, window.before : window.before + length]
        if call.op == "AveragePool":
            is_doubtful = counts_padding and window.dilation > 1 and taps[-1].sum() < window.size
            require(not is_doubtful, "averages a dilated window past its padding, where runtimes disagree")
            table = table / (taps if counts_padding else table).sum(1, keepdims=True)
        y = mixed(y, axis, table)
    return power(y, 1 / p) if call.op == "LpPool" else y


def _taps(window: Window, count: int, length: int) -> Array:
    """Returns, for each window, ones at the positions that it reads of the padded axis."""
    offsets = np.arange(window.before + length + window.after) - np.arange(count)[:, None] * window.stride
    return np.asarray((offsets >= 0) & (offsets < window.span) & (offsets % window.dilation == 0), float)
