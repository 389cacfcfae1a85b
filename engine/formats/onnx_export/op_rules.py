"""Writes each op and idiom as ONNX. A rule takes the builder, the op, its first output and its inputs."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from engine.core import elementwise
from engine.core.op import Assign
from engine.core.reduce import BroadcastTo
from engine.core.shape import Reshape, Transpose
from engine.core.tensor import BATCH, Tensor
from engine.formats import idioms
from engine.formats.onnx_export.builder import AnyRule, Builder, Operand, Rule
from engine.formats.op_trace import Unexportable, batch_terms
from engine.kernels.dtypes import BOOL, FLOAT32, INT64
from engine.ops import activation, periodic
from engine.ops.convolution import Convolution, TransposedConvolution
from engine.ops.einsum import Contract
from engine.ops.indexing import Range
from engine.ops.normalization import Softmax, Standardize
from engine.ops.pooling import MaxPool, SumPool
from engine.ops.positions import AddAlong, Ranks, TakeAlong
from engine.ops.slicing import Concat, Pad, Split
from engine.ops.tables import Resampling, Sinusoids
from engine.ops.windows import Window

_SAME_NAME = (
    *(elementwise.Add, elementwise.Sub, elementwise.Mul, elementwise.Pow, elementwise.Exp, elementwise.Log),
    *(elementwise.Sqrt, elementwise.Less, elementwise.Equal, idioms.MatMul),
    *(activation.Relu, activation.Abs, activation.Sigmoid, activation.Tanh, activation.Erf),
    *(activation.Softplus, periodic.Sin, periodic.Cos, periodic.Atan, periodic.Floor, periodic.Round),
)
_ONE_NODE: dict[type, str] = {kind: kind.__name__ for kind in _SAME_NAME}
_ONE_NODE |= {elementwise.RealDiv: "Div", elementwise.LessEqual: "LessOrEqual"}

OP_RULES: dict[type, Rule] = {}
FLOAT32_ONLY = (
    *(activation.Relu, activation.Erf, activation.Softplus, periodic.Sin, periodic.Cos, periodic.Atan),
    *(idioms.Gelu, Convolution, TransposedConvolution, MaxPool, SumPool),
)
"""Runtimes lack these ops for other dtypes, so their inputs are converted."""


def _writes(*kinds: type) -> Callable[[AnyRule], AnyRule]:
    def register(rule: AnyRule) -> AnyRule:
        OP_RULES.update(dict.fromkeys(kinds, rule))
        return rule

    return register


# Values


@_writes(*_ONE_NODE)
def _one_node(g: Builder, op: Any, y: Tensor, *inputs: Tensor) -> str:
    return g.op(_ONE_NODE[type(op)], *inputs)


@_writes(idioms.Identity, elementwise.StopGradient)
def _identity(g: Builder, op: Any, y: Tensor, *inputs: Tensor) -> list[str]:
    return [*map(g.name_of, inputs)]


@_writes(periodic.Fmod)
def _fmod(g: Builder, op: periodic.Fmod, y: Tensor, a: Tensor, b: Tensor) -> str:
    return g.op("Mod", a, b, fmod=1)


@_writes(elementwise.Cast)
def _cast(g: Builder, op: elementwise.Cast, y: Tensor, x: Tensor) -> str:
    return g.cast(x, op.dtype)


@_writes(elementwise.Select)
def _select(g: Builder, op: Any, y: Tensor, condition: Tensor, chosen: Tensor, otherwise: Tensor) -> str:
    if y.dtype != BOOL:
        return g.op("Where", condition, chosen, otherwise)
    # onnxruntime has no Where among booleans.
    return g.op("Or", g.op("And", condition, chosen), g.op("And", g.op("Not", condition), otherwise))


def gated(g: Builder, x: Operand, gate: str) -> str:
    """Multiplies x by a gate that runs from -1 to 1."""
    return g.op("Mul", g.op("Mul", x, g.op("Add", gate, 1)), 0.5)


@_writes(idioms.Gelu)
def _gelu(g: Builder, op: idioms.Gelu, y: Tensor, x: Tensor) -> str:
    return gated(g, x, g.op("Erf", g.op("Div", x, math.sqrt(2))))


@_writes(Softmax)
def _softmax(g: Builder, op: Softmax, y: Tensor, x: Tensor) -> str:
    return g.op("Softmax", x, axis=op.axes[0])


@_writes(Standardize)
def _standardize(g: Builder, op: Standardize, y: Tensor, x: Tensor, mean: Tensor, scale: Tensor) -> str:
    return g.op("Mul", g.op("Sub", x, mean), scale)


@_writes(idioms.Reduce)
def _reduce(g: Builder, op: idioms.Reduce, y: Tensor, x: Tensor) -> str:
    keepdims = int(op.keepdims)
    if op.kind == "sum":
        return g.op("ReduceSum", x, [*op.axes], keepdims=keepdims)
    if op.kind == "argmax":
        return g.op("ArgMax", x, axis=op.axes[0], keepdims=keepdims)
    return g.op(f"Reduce{op.kind.title()}", x, axes=op.axes, keepdims=keepdims)


@_writes(Range)
def _range(g: Builder, op: Range, y: Tensor) -> Operand:
    if not batch_terms(op.size)[1]:
        return g.name_of(np.arange(op.size, dtype=INT64))
    return g.op("Range", np.array(0, INT64), g.op("Squeeze", g.sizes([op.size])), np.array(1, INT64))


@_writes(Sinusoids, Resampling)
def _table(g: Builder, op: Sinusoids | Resampling, y: Tensor) -> str:
    return g.name_of(g.table(op))


@_writes(idioms.Random)
def _random(g: Builder, op: idioms.Random, y: Tensor) -> str:
    drawn = g.op("RandomUniformLike", g.op("ConstantOfShape", g.sizes(y.shape)))
    return drawn if y.dtype == FLOAT32 else g.cast(drawn, y.dtype)


@_writes(Assign)
def _assign(g: Builder, op: Assign, y: Tensor, *inputs: Tensor) -> str:
    raise Unexportable("changes its state in evaluation mode. Assign only `if self.training`.")


# Products and windows


def project(g: Builder, x: Operand, weight: Operand, bias: Operand) -> str:
    """Writes a Linear over the last axis, whatever the rank."""
    y = g.op("MatMul", x, g.op("Transpose", weight, perm=[1, 0]))
    return y if bias is None else g.op("Add", y, bias)


@_writes(idioms.Linear)
def _linear(g: Builder, op: Any, y: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> str:
    return g.op("Gemm", x, weight, bias, transB=1) if x.ndim == 2 else project(g, x, weight, bias)


@_writes(Contract)
def _einsum(g: Builder, op: Contract, y: Tensor, a: Tensor, b: Tensor) -> str:
    return g.op("Einsum", a, b, equation=f"{op.left},{op.right}->{op.result}")


def sliding(windows: Sequence[Window]) -> dict[str, Any]:
    """Returns the attributes of a convolution or a pooling."""
    sizes, strides, dilations, before, after = zip(*windows, strict=True)
    spread = {"dilations": dilations} if max(dilations) > 1 else {}
    return {"kernel_shape": sizes, "strides": strides, "pads": before + after, **spread}


def _unpadded(windows: Sequence[Window]) -> dict[str, Any]:
    return sliding([window._replace(before=0, after=0) for window in windows])


def padded(g: Builder, x: Operand, before: Sequence[int], after: Sequence[int], value: float) -> str:
    """Pads the spatial axes, or cuts them where an amount is negative."""
    return g.op("Pad", x, [0, 0, *before, 0, 0, *after], value)


@_writes(Convolution)
def _convolution(g: Builder, op: Convolution, y: Tensor, *inputs: Tensor) -> str:
    return g.op("Conv", *inputs, group=op.groups, **sliding(op.windows))


@_writes(TransposedConvolution)
def _transposed_convolution(g: Builder, op: TransposedConvolution, y: Tensor, *inputs: Tensor) -> str:
    if all(0 <= w.before - w.after < w.stride for w in op.windows):
        evenly = sliding([w._replace(after=w.before) for w in op.windows])
        extra = [w.before - w.after for w in op.windows]
        return g.op("ConvTranspose", *inputs, group=op.groups, output_padding=extra, **evenly)
    # onnxruntime takes no output padding as large as the stride, so the whole result is padded and cut.
    whole = g.op("ConvTranspose", *inputs[:2], group=op.groups, **_unpadded(op.windows))
    cut = padded(g, whole, [-w.before for w in op.windows], [-w.after for w in op.windows], 0)
    return g.op("Add", cut, g.along_channels(inputs[2], y.shape[1:])) if inputs[2:] else cut


@_writes(MaxPool)
def _max_pool(g: Builder, op: MaxPool, y: Tensor, x: Tensor) -> str:
    if all(max(w.before, w.after) < w.size for w in op.windows):
        return g.op("MaxPool", x, **sliding(op.windows))
    # onnxruntime takes no padding that is as wide as the kernel, which a dilation can call for.
    wider = padded(g, x, [w.before for w in op.windows], [w.after for w in op.windows], -math.inf)
    return g.op("MaxPool", wider, **_unpadded(op.windows))


@_writes(SumPool)
def _sum_pool(g: Builder, op: SumPool, y: Tensor, x: Tensor) -> str:
    ones = np.ones((x.shape[1], 1, *(window.size for window in op.windows)), FLOAT32)
    return g.op("Conv", x, ones, group=x.shape[1], **sliding(op.windows))


# Shapes and positions


@_writes(Reshape)
def _reshape(g: Builder, op: Reshape, y: Tensor, x: Tensor) -> str:
    if op.shape == (1, *x.shape):
        return g.op("Unsqueeze", x, [0])
    # A 0 keeps the input's size, and a -1 takes what is left.
    free = [0 if x.shape[axis : axis + 1] == (size,) else -1 for axis, size in enumerate(op.shape)]
    sizes = [mark if size % BATCH == 0 else size for mark, size in zip(free, op.shape, strict=True)]
    return g.op("Reshape", x, g.sizes(sizes if sizes.count(-1) < 2 else op.shape))


@_writes(Transpose)
def _transpose(g: Builder, op: Transpose, y: Tensor, x: Tensor) -> str:
    return g.op("Transpose", x, perm=op.axes) if op.axes else g.name_of(x)


@_writes(BroadcastTo)
def _broadcast(g: Builder, op: BroadcastTo, y: Tensor, x: Tensor) -> str:
    pairs = zip((1,) * (y.ndim - x.ndim) + x.shape, op.shape, strict=True)
    return g.op("Expand", x, g.sizes([1 if old == new else new for old, new in pairs]))


@_writes(Concat)
def _concat(g: Builder, op: Concat, y: Tensor, *inputs: Tensor) -> str:
    return g.op("Concat", *inputs, axis=op.axis)


@_writes(Split)
def _split(g: Builder, op: Split, y: Tensor, x: Tensor) -> list[str]:
    return g.ops("Split", len(op.sizes), x, g.sizes(op.sizes), axis=op.axis)


@_writes(idioms.Slice)
def _slice(g: Builder, op: idioms.Slice, y: Tensor, x: Tensor) -> str:
    return g.op("Slice", x, g.sizes([op.start]), g.sizes([op.stop]), [op.axis])


@_writes(Pad)
def _pad(g: Builder, op: Pad, y: Tensor, x: Tensor) -> str:
    before, after = zip(*op.padding, strict=True)
    return g.op("Pad", x, g.sizes([*before, *after]), 0)


def _clamped(g: Builder, positions: Tensor, size: int) -> Operand:
    if not idioms.needs_clamping(positions, size):
        return positions
    last: Operand = np.array(size - 1, INT64)
    if size % BATCH == 0:
        last = g.op("Sub", g.op("Squeeze", g.sizes([size])), np.array(1, INT64))
    wide = positions if positions.dtype == INT64 else g.cast(positions, INT64)
    return g.op("Clip", wide, np.array(0, INT64), last)


@_writes(idioms.Take, TakeAlong)
def _take(g: Builder, op: idioms.Take | TakeAlong, y: Tensor, x: Tensor, positions: Tensor) -> str:
    kind = "GatherElements" if isinstance(op, TakeAlong) else "Gather"
    return g.op(kind, x, _clamped(g, positions, x.shape[op.axis]), axis=op.axis)


@_writes(AddAlong)
def _add_along(g: Builder, op: AddAlong, y: Tensor, values: Tensor, positions: Tensor) -> str:
    zeros, places = g.op("Expand", 0, g.sizes(y.shape)), _clamped(g, positions, op.size)
    return g.op("ScatterElements", zeros, places, values, axis=op.axis, reduction="add")


@_writes(Ranks)
def _ranks(g: Builder, op: Ranks, y: Tensor, x: Tensor) -> str:
    count = g.sizes([x.shape[op.axis]])
    order = g.ops("TopK", 2, x, count, axis=op.axis, largest=int(op.descending))[1]
    return g.ops("TopK", 2, order, count, axis=op.axis, largest=0)[1]
