"""Converts the ops that only move values. They work alike on constants and on rows."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from engine.formats.onnx_import.call import MAX_AXES, Call, axes_of, axis_of, operator
from engine.formats.onnx_import.errors import MIXES_ROWS, require
from engine.formats.onnx_import.operators.constants import spread
from engine.formats.onnx_import.steps import Link, layer
from engine.formats.onnx_import.values import Known, Rows, Value, leader
from engine.formats.onnx_import.views import join, pick

TO_THE_END = 2**31 - 1  # a slice that ends here or later takes all that there is


def reshaped(call: Call, x: Value, shape: Sequence[int]) -> Value:
    require(len(shape) <= MAX_AXES and min(shape, default=0) >= 0)
    if isinstance(x, Rows):
        return x.reshaped(shape)
    if any(x.array.strides) and not x.array.flags.c_contiguous:
        call.folding.spend(x.shape)
    return replace(x, array=x.array.reshape(shape))


def transposed(x: Value, order: Sequence[int]) -> Value:
    return x.transposed(order) if isinstance(x, Rows) else replace(x, array=x.array.transpose(order))


def taken(call: Call, x: Value, axis: int, positions: Sequence[int]) -> Value:
    if isinstance(x, Rows) and not positions:
        return Known(np.empty((*x.shape[:axis], 0, *x.shape[axis + 1 :]), bool if x.is_boolean else x.dtype))
    if isinstance(x, Rows):
        x = x.clear_of([axis])
        return x.holding(pick(x.link, x.inner(axis), positions))
    if isinstance(positions, range) and positions.step > 0 and positions:
        span = slice(positions.start, positions.stop, positions.step)
        return replace(x, array=x.array[(*(slice(None),) * axis, span)])
    call.folding.spend((*x.shape[:axis], len(positions), *x.shape[axis + 1 :]))
    return replace(x, array=x.array.swapaxes(0, axis)[np.array(positions, np.int64)].swapaxes(0, axis))


def joined(call: Call, parts: Sequence[Value], axis: int) -> Value:
    constants = [part for part in parts if isinstance(part, Known)]
    if len(constants) == len(parts):
        call.folding.spend([sum(part.array.size for part in constants)])
        return Known(np.concatenate([part.array for part in constants], axis), constants[0].source)
    parts = [part for part in parts if part.shape[axis]]
    require(len({part.shape[:axis] + part.shape[axis + 1 :] for part in parts}) == 1)
    x = leader(parts, [axis])
    return x.holding(join([x.beside(part) for part in parts], x.inner(axis)))


def _repeated(call: Call, x: Value, axis: int, times: int) -> Value:
    call.folding.spend((times, x.shape[axis]))
    return x if times == 1 else taken(call, x, axis, list(range(x.shape[axis])) * times)


@operator("Identity")
def _identity(call: Call) -> Value:
    return call.value()


@operator("Reshape")
def _reshape(call: Call) -> Value:
    x, asked = call.value(), call.setting("", 1)
    copies = not call["allowzero"]
    shape = [x.shape[axis] if size == 0 and copies else size for axis, size in enumerate(asked)]
    require(len(shape) <= MAX_AXES)
    if -1 in shape:
        shape[shape.index(-1)] = math.prod(x.shape) // -math.prod(shape)
    return reshaped(call, x, shape)


@operator("Flatten")
def _flatten(call: Call) -> Value:
    x, axis = call.value(), call["axis"]
    require(abs(axis) <= len(x.shape))
    return reshaped(call, x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@operator("Squeeze")
def _squeeze(call: Call) -> Value:
    x, axes = call.value(), call.setting("axes", 1)
    gone = axes_of(axes, len(x.shape)) if axes else [axis for axis, size in enumerate(x.shape) if size == 1]
    return reshaped(call, x, [size for axis, size in enumerate(x.shape) if axis not in gone])


@operator("Unsqueeze")
def _unsqueeze(call: Call) -> Value:
    x, axes = call.value(), call.setting("axes", 1)
    shape = list(x.shape)
    for axis in sorted(axes_of(axes, len(shape) + len(axes))):
        shape.insert(axis, 1)
    return reshaped(call, x, shape)


@operator("Transpose")
def _transpose(call: Call) -> Value:
    x = call.value()
    order = call["perm"] or range(len(x.shape))[::-1]
    require(sorted(order) == list(range(len(x.shape))))
    return transposed(x, order)


@operator("Concat")
def _concat(call: Call) -> Value:
    return joined(call, call.values(), axis_of(call["axis"], len(call.value().shape)))


@operator("Slice")
def _slice(call: Call) -> Value:
    x, starts, ends = call.value(), call.setting("starts", 1), call.setting("ends", 2)
    axes = axes_of(call.setting("axes", 3) or range(len(starts)), len(x.shape))
    for axis, start, end, step in zip(
        axes, starts, ends, call.setting("", 4) or [1] * len(axes), strict=True
    ):
        size = x.shape[axis]
        # Python would find nothing going back from before the start, where ONNX starts at the first.
        if not (start == 0 and step == 1 and (end == size or end >= TO_THE_END)):
            x = taken(call, x, axis, range(size)[max(start, -size) : end : step])
    return x


@operator("Split")
def _split(call: Call) -> list[Value]:
    x, count = call.value(), call["num_outputs"] or len(call.node.outputs)
    require(count == len(call.node.outputs))
    axis = axis_of(call["axis"], len(x.shape))
    even = -(-x.shape[axis] // count)
    sizes = call.setting("split", 1) or [*[even] * (count - 1), x.shape[axis] - even * (count - 1)]
    require(len(sizes) == count and sum(sizes) == x.shape[axis] and min(sizes) >= 0)
    if isinstance(x, Known) or count == 1 or 0 in sizes:
        edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
        return [taken(call, x, axis, range(*pair)) for pair in edges]
    x = x.clear_of([axis])
    step = layer("Split", x.link, sizes=sizes, axis=x.inner(axis)).step
    return [x.holding(Link(step, which)) for which in range(count)]


@operator("Expand")
def _expand(call: Call) -> Value:
    x = call.value()
    shape = np.broadcast_shapes(x.shape, call.setting("", 1))
    if isinstance(x, Known):
        return replace(x, array=spread(x.array, list(shape)))
    require(len(shape) <= MAX_AXES)
    y: Value = x.with_rank(len(shape))
    for axis, size in enumerate(shape):
        y = _repeated(call, y, axis, size // y.shape[axis])
    return y


@operator("Tile")
def _tile(call: Call) -> Value:
    x, counts = call.value(), call.setting("", 1)
    require(len(counts) == len(x.shape))
    for axis, times in enumerate(counts):
        x = _repeated(call, x, axis, times)
    return x


@operator("DepthToSpace", "SpaceToDepth")
def _shuffle(call: Call) -> Rows:
    x, block = call.rows().clear_of([1, 2, 3]), call["blocksize"]
    rows, channels, height, width = x.shape
    require(block > 0 and call["mode"] in (None, "DCR", "CRD"))
    require(x.axis in (0, None), MIXES_ROWS)
    by_channel = call["mode"] == "CRD"
    if call.op == "SpaceToDepth":
        x = x.reshaped((rows, channels, height // block, block, width // block, block))
        x = x.transposed((0, 1, 3, 5, 2, 4) if by_channel else (0, 3, 5, 1, 2, 4))
        return x.reshaped((rows, channels * block**2, height // block, width // block))
    depth = channels // block**2
    x = x.reshaped((rows, *((depth, block, block) if by_channel else (block, block, depth)), height, width))
    x = x.transposed((0, 1, 4, 2, 5, 3) if by_channel else (0, 3, 4, 1, 5, 2))
    return x.reshaped((rows, depth, height * block, width * block))
