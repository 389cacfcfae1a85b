"""Holds what convolutions, pooling and resizing share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from engine.formats.onnx_import.call import Call
from engine.formats.onnx_import.errors import require
from engine.formats.onnx_import.steps import Link, constant, layer
from engine.formats.onnx_import.views import permute, pick, reshape
from engine.kernels.dtypes import Array, Shape
from engine.ops.windows import Window

Pads = Sequence[tuple[int, int]]


def windows_of(call: Call, lengths: Shape, kernel: Sequence[int]) -> list[Window]:
    count, how = len(lengths), call["auto_pad"] or "NOTSET"
    require(count <= 3, "has over three spatial axes")
    require(count and list(kernel) == (call["kernel_shape"] or list(kernel)))
    require(how in ("NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"))
    pads = call["pads"] if call["pads"] and how in ("NOTSET", "") else [0] * 2 * count
    settings = (
        kernel,
        call["strides"] or [1] * count,
        call["dilations"] or [1] * count,
        pads[:count],
        pads[count:],
    )
    windows = [Window(*each) for each in zip(*settings, strict=True)]
    require(len(windows) == count and all(min(window[:3]) > 0 <= min(window[3:]) for window in windows))
    if not how.startswith("SAME"):
        return windows
    windows = [same(window, length) for window, length in zip(windows, lengths, strict=True)]
    return windows if how == "SAME_UPPER" else [w._replace(before=w.after, after=w.before) for w in windows]


def tap_positions(call: Call, windows: Sequence[Window], lengths: Shape, counts: Sequence[int]) -> Array:
    """Returns, as windows × taps, the flat position that each tap reads, or -1 in the padding."""
    sizes = [window.size for window in windows]
    call.folding.spend((len(windows), *counts, *sizes))
    starts, within = (np.indices(shape).reshape(len(windows), -1) for shape in (counts, sizes))
    places = [
        start[:, None] * window.stride + tap * window.dilation - window.before
        for window, start, tap in zip(windows, starts, within, strict=True)
    ]
    is_inside = np.all([(each >= 0) & (each < n) for each, n in zip(places, lengths, strict=True)], 0)
    return np.where(is_inside, np.ravel_multi_index(places, lengths, "clip"), -1)


def same(window: Window, length: int) -> Window:
    total = max(0, (length - 1) // window.stride * window.stride + window.span - length)
    return window._replace(before=total // 2, after=total - total // 2)


def padding_of(call: Call, windows: Sequence[Window], lengths: Shape) -> int | list[int] | str | None:
    """Returns the `padding` setting of a layer with these windows, if there is one."""
    is_same = all(window == same(window, length) for window, length in zip(windows, lengths, strict=True))
    if all(window.before == window.after for window in windows) and call["auto_pad"] != "SAME_UPPER":
        return brief([window.before for window in windows])
    return "same" if is_same else None


def brief(sizes: Sequence[int]) -> int | list[int]:
    return sizes[0] if len(set(sizes)) == 1 else list(sizes)


def bordered(kind: str, x: Link, pads: Pads, **config: Any) -> Link:
    """Pads the spatial axes, in order, by `pads`."""
    amounts = [amount for pair in reversed(pads) for amount in pair]
    return layer(f"{kind}Pad{len(pads)}d", x, padding=brief(amounts), **config) if any(amounts) else x


def mixed(x: Link, axis: int, table: Array) -> Link:
    """Makes each new position along an axis a fixed blend of the old ones. `table` is new × old."""
    if (np.count_nonzero(table, 1) == 1).all() and (table.max(1) == 1).all():
        return pick(x, axis, table.argmax(1).tolist())
    rank = len(x.shape)
    if rank == 1:
        return reshape(mixed(reshape(x, (1, *x.shape)), 1, table), [len(table)])
    if axis == rank - 1:
        return layer("MatMul", x, constant(table.T[(None,) * (rank - 2)]))
    order = list(range(rank))
    order[axis], order[-2] = order[-2], axis
    return permute(layer("MatMul", constant(table[(None,) * (rank - 2)]), permute(x, order)), order)
