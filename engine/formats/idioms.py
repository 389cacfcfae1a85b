"""Finds the groups of ops that ONNX and PyTorch both have one word for, such as a mean or a dense layer."""

import math
import string
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any, Literal

from engine.core.elementwise import Add, Mul, broadcast_shapes
from engine.core.op import Const, Op
from engine.core.reduce import ArgMax, BroadcastTo, Reduction, Sum
from engine.core.shape import Reshape, Transpose
from engine.core.tensor import Node, Tensor
from engine.core.variable import Variable
from engine.kernels.dtypes import Array
from engine.ops.activation import Erf
from engine.ops.attention import Attended
from engine.ops.convolution import Convolution, TransposedConvolution
from engine.ops.einsum import Contract
from engine.ops.fused_attention import FusedAttention
from engine.ops.indexing import Gather
from engine.ops.normalization import BatchMoments, Softmax
from engine.ops.pooling import MaxPool
from engine.ops.random import Draw, RandomKey, RandomUniform
from engine.ops.scan import Scan
from engine.ops.slicing import Split


@dataclass(frozen=True, eq=False)
class Instruction:
    """An instruction is an op or an idiom, with only the inputs and outputs that an export needs."""

    op: Any
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]


class Identity:
    """Gives its inputs as its outputs."""


class Linear:
    """Takes an input, a weight of outputs × inputs and perhaps a bias."""


class MatMul:
    """Multiplies the last two axes as matrices, and broadcasts the others."""


class Gelu:
    """Multiplies x by the normal distribution's share below x."""


class Random:
    """Draws from [0, 1) with the runtime's own generator."""


@dataclass(frozen=True)
class Reduce:
    kind: Literal["sum", "mean", "max", "argmax"]
    axes: tuple[int, ...]
    keepdims: bool


@dataclass(frozen=True)
class Slice:
    axis: int
    start: int
    stop: int


@dataclass(frozen=True)
class Take:
    """Picks positions along an axis. One that is out of range is clamped."""

    axis: int


IDIOMS = (Identity, Linear, MatMul, Gelu, Random, Reduce, Slice, Take)
REWRITTEN = (Reduction, Gather, BatchMoments, FusedAttention, Attended, RandomUniform, RandomKey, Draw)
"""These ops always become an idiom, so no format has a rule for them."""

Match = tuple[Any, Sequence[Tensor]] | None  # an op or an idiom, and its inputs


def constant_value(x: Tensor) -> Array | None:
    """Returns the value of a tensor that is the same in every run, and None for any other."""
    if isinstance(x, Variable) or x.node is None:
        return None
    return x.node.op.value if isinstance(x.node.op, Const) else x.numpy() if x.has_value else None


def needs_clamping(positions: Tensor, size: int) -> bool:
    """Returns whether a position may lie outside an axis, where the engine clamps and runtimes stop."""
    value = constant_value(positions)
    return value is None or value.min() < 0 or value.max() >= size


def instruction_for(node: Node, used: Set[Tensor]) -> Instruction:
    """Returns the simplest way to compute those of a node's outputs that are `used`."""
    op, inputs, outputs = node.op, node.inputs, node.outputs
    match op:
        case Split(axis, sizes) if len(sizes) > 1 and sum(y in used for y in outputs) == 1:
            (y,) = used & {*outputs}
            start = sum(sizes[: y.index])
            return Instruction(Slice(axis, start, start + sizes[y.index]), inputs, [y])
        case Scan():
            return Instruction(op, inputs, outputs[: len(op.body.outputs)])
        case BatchMoments() | FusedAttention():
            return Instruction(Identity(), inputs[: len(outputs)], outputs)
        case Attended():  # It stops the gradient of its result only because it has a cheaper one.
            return Instruction(Identity(), _inputs_of(inputs[0], Op), outputs)
        case Softmax():
            return Instruction(op, inputs[:1], outputs)
        case RandomUniform() | RandomKey() | Draw():
            return Instruction(Random(), (), outputs)
        case MaxPool(windows):
            # Padding that no window reaches is dropped, since runtimes limit its width.
            trimmed = (
                w._replace(after=max(min(w.after, w.before), (count - 1) * w.stride + w.span - n - w.before))
                for w, n, count in zip(windows, inputs[0].shape[2:], outputs[0].shape[2:], strict=True)
            )
            return Instruction(MaxPool(tuple(trimmed)), inputs, outputs[:1])
    idiom, operands = next(filter(None, (find(outputs[0]) for find in _FINDERS)), (op, inputs))
    return Instruction(idiom, operands, outputs)


def _op_of(x: Tensor) -> Op | None:
    return x.node.op if x.node and not x.has_value else None


def _inputs_of(x: Tensor, kind: type[Op]) -> Sequence[Tensor]:
    """Returns the inputs of the op that made `x`, or none if that op is of another kind."""
    return x.node.inputs if x.node and isinstance(_op_of(x), kind) else ()


def _beside(x: Tensor | None, kind: type[Op], number: float) -> Tensor | None:
    """Returns `a` if `x` is `kind(a, number)`."""
    inputs = _inputs_of(x, kind) if x else ()
    value = constant_value(inputs[1]) if inputs else None
    is_match = value is not None and value.ndim == 0 and value.dtype.kind == "f"
    return inputs[0] if is_match and value == inputs[1].dtype.type(number) else None


def _reduction(y: Tensor) -> Match:
    kept = (_inputs_of(y, Reshape) or [y])[0]
    if not isinstance(op := _op_of(kept), Reduction):
        return None
    if kept is not y and y.shape != tuple(n for axis, n in enumerate(kept.shape) if axis not in op.axes):
        return None
    kind: Any = "sum" if isinstance(op, Sum) else "argmax" if isinstance(op, ArgMax) else "max"
    return Reduce(kind, op.axes, kept is y) if op.axes else Identity(), _inputs_of(kept, Reduction)


def _mean(y: Tensor) -> Match:
    factors = _inputs_of(y, Mul)
    match _reduction(factors[0]) if factors else None:
        case Reduce("sum", axes, keepdims), (x,):
            if _beside(y, Mul, 1 / math.prod(x.shape[axis] for axis in axes)):
                return Reduce("mean", axes, keepdims), [x]
    return None


def _product(y: Tensor) -> Match:
    op, operands = _op_of(y), _inputs_of(y, Op)
    if isinstance(op, TransposedConvolution):
        # `after` becomes just what is cut from the end of the whole result.
        cut = (
            w._replace(after=(count - 1) * w.stride + w.span - w.before - size)
            for w, count, size in zip(op.windows, operands[0].shape[2:], op.sizes, strict=True)
        )
        return replace(op, windows=tuple(cut)), operands
    if not isinstance(op, Contract):
        return (op, operands) if isinstance(op, Convolution) else None
    rows, stacks = (string.ascii_uppercase[: y.ndim - own] for own in (1, 2))
    if op == Contract(rows + "i", "oi", rows + "o"):
        return Linear(), operands
    if op != Contract(stacks + "mk", stacks + "kn", stacks + "mn"):
        return None
    plain = [(_inputs_of(x, BroadcastTo) or [x])[0] for x in operands]
    keeps_matrices = [x.shape[-2:] for x in plain] == [x.shape[-2:] for x in operands]
    keeps_stacks = broadcast_shapes([x.shape[:-2] for x in plain]) == y.shape[:-2]
    return MatMul(), plain if keeps_matrices and keeps_stacks else operands


def _with_bias(y: Tensor) -> Match:
    terms = _inputs_of(y, Add)
    match _product(terms[0]) if terms and terms[0].shape == y.shape else None:
        case Linear() as op, operands if terms[1].shape == y.shape[-1:]:
            return op, [*operands, terms[1]]
        case Convolution() | TransposedConvolution() as op, operands:
            bias, along_channels = _inputs_of(terms[1], Reshape), y.shape[1:2] + (1,) * (y.ndim - 2)
            if bias and bias[0].ndim == 1 and terms[1].shape == along_channels:
                return op, [*operands, *bias]
    return None


def _take(y: Tensor) -> Match:
    if operands := _inputs_of(y, Gather):
        return Take(0), operands
    picked = _inputs_of(y, Transpose)
    if not picked or not (operands := _inputs_of(picked[0], Gather)) or operands[1].ndim != 1:
        return None
    match _op_of(operands[0]), _op_of(y):
        case Transpose(there), Transpose(back) if [there[axis] for axis in back] == [*range(y.ndim)]:
            return Take(there[0]), [*_inputs_of(operands[0], Transpose), operands[1]]
    return None


def _gelu(y: Tensor) -> Match:
    factors = _inputs_of(y, Mul)
    erf = _beside(_beside(factors[1], Add, 0.5), Mul, 0.5) if factors else None
    scaled = _inputs_of(erf, Erf) if erf else ()
    return (Gelu(), factors[:1]) if scaled and _beside(scaled[0], Mul, math.sqrt(0.5)) is factors[0] else None


_FINDERS: tuple[Callable[[Tensor], Match], ...] = (_reduction, _mean, _product, _with_bias, _take, _gelu)
