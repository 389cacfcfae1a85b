"""Writes each op and idiom as a PyTorch expression, in which {0}, {1} and so on stand for its inputs.

A rule takes the scope, the op, its first output and its inputs.
"""

import math
from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np

from engine.core import elementwise
from engine.core.reduce import BroadcastTo
from engine.core.shape import Reshape, Transpose
from engine.core.tensor import Tensor
from engine.formats import idioms
from engine.formats.pytorch.literals import CASTS, number
from engine.kernels.dtypes import FLOAT32, INT32, DType
from engine.ops import activation, periodic
from engine.ops.convolution import Convolution, TransposedConvolution
from engine.ops.einsum import Contract
from engine.ops.indexing import Range
from engine.ops.normalization import Softmax, Standardize
from engine.ops.pooling import MaxPool, SumPool
from engine.ops.positions import AddAlong, Ranks, TakeAlong
from engine.ops.slicing import Concat, Pad, Split
from engine.ops.tables import Resampling, Sinusoids
from engine.ops.windows import Windows


class Scope(Protocol):
    def sizes(self, sizes: Iterable[int]) -> str:
        """Returns the sizes with commas between them. Each may be a multiple of the batch size."""

    def create(self, function: str, arguments: str, dtype: DType | None = None) -> str:
        """Returns a call that makes a new tensor on the inputs' device."""

    def table(self, name: str, code: str) -> str:
        """Returns the name of a buffer that is computed once and is not saved."""


Rule = Callable[..., str]

OPERATORS: dict[type, str] = {
    elementwise.Add: "{0} + {1}",
    elementwise.Sub: "{0} - {1}",
    elementwise.Mul: "{0} * {1}",
    elementwise.RealDiv: "{0} / {1}",
    elementwise.Pow: "{0} ** {1}",
    elementwise.Less: "{0} < {1}",
    elementwise.LessEqual: "{0} <= {1}",
    elementwise.Equal: "{0} == {1}",
    elementwise.Select: "torch.where({0}, {1}, {2})",
}
"""These ops take a plain number as either of their last two operands."""

_METHODS = (
    *(elementwise.Exp, elementwise.Log, elementwise.Sqrt, activation.Abs, activation.Erf),
    *(periodic.Sin, periodic.Cos, periodic.Atan, periodic.Floor, periodic.Round),
)
_EXPRESSIONS: dict[type, str] = {
    **OPERATORS,
    **{kind: f"{{0}}.{kind.__name__.lower()}()" for kind in _METHODS},
    activation.Relu: "F.relu({0})",
    activation.Sigmoid: "torch.sigmoid({0})",
    activation.Tanh: "torch.tanh({0})",
    activation.Softplus: "F.softplus({0})",
    elementwise.StopGradient: "{0}.detach()",
    periodic.Fmod: "{0}.fmod({1})",
    Standardize: "({0} - {1}) * {2}",
    idioms.Gelu: "F.gelu({0})",
    idioms.MatMul: "{0} @ {1}",
}

OP_RULES: dict[type, Rule] = dict.fromkeys(_EXPRESSIONS, lambda scope, op, *tensors: _EXPRESSIONS[type(op)])


def _writes(*kinds: type) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        OP_RULES.update(dict.fromkeys(kinds, rule))
        return rule

    return register


def fields(count: int) -> str:
    """Returns the fields of so many inputs, with commas between them."""
    return ", ".join(f"{{{which}}}" for which in range(count))


# Values


@_writes(elementwise.Cast)
def _cast(scope: Scope, op: elementwise.Cast, y: Tensor, x: Tensor) -> str:
    return f"{{0}}.{CASTS[op.dtype.name]}()"


@_writes(Softmax)
def _softmax(scope: Scope, op: Softmax, y: Tensor, x: Tensor) -> str:
    return f"{{0}}.softmax({op.axes[0]})"


@_writes(idioms.Reduce)
def _reduce(scope: Scope, op: idioms.Reduce, y: Tensor, x: Tensor) -> str:
    arguments = [str(op.axes if op.axes[1:] else op.axes[0]), *(["keepdim=True"] if op.keepdims else [])]
    if op.kind == "sum" and y.dtype.kind != "f" and y.dtype.itemsize <= INT32.itemsize:
        arguments.append(f"dtype=torch.{y.dtype.name}")  # PyTorch would widen it.
    return f"{{0}}.{'amax' if op.kind == 'max' else op.kind}({', '.join(arguments)})"


@_writes(Range)
def _range(scope: Scope, op: Range, y: Tensor) -> str:
    return scope.create("arange", scope.sizes([op.size]))


@_writes(idioms.Random)
def _random(scope: Scope, op: idioms.Random, y: Tensor) -> str:
    drawn = scope.create("rand", f"[{scope.sizes(y.shape)}]")
    return drawn if y.dtype == FLOAT32 else f"{drawn}.{CASTS[y.dtype.name]}()"


@_writes(Sinusoids)
def _sinusoids(scope: Scope, op: Sinusoids, y: Tensor) -> str:
    return scope.table("waves", f"sinusoids({op.length}, {op.width})")


@_writes(Resampling)
def _resampling(scope: Scope, op: Resampling, y: Tensor) -> str:
    if op.mode == "cubic":  # PyTorch has it only for images.
        resized = f'F.interpolate(torch.eye({op.old})[None, None], ({op.old}, {op.new}), mode="bicubic")'
        return scope.table("resampling", f"{resized}[0, 0].T")
    size = f"size={op.new}" if math.isclose(op.step, op.old / op.new) else f"scale_factor={1 / op.step:.12g}"
    mode = {"average": '"area"', "corners": '"linear", align_corners=True'}.get(op.mode, f'"{op.mode}"')
    return scope.table("resampling", f"F.interpolate(torch.eye({op.old})[None], {size}, mode={mode})[0].T")


# Products and windows


@_writes(idioms.Linear)
def _linear(scope: Scope, op: idioms.Linear, y: Tensor, *inputs: Tensor) -> str:
    return f"F.linear({fields(len(inputs))})"


@_writes(Contract)
def _einsum(scope: Scope, op: Contract, y: Tensor, a: Tensor, b: Tensor) -> str:
    return f'torch.einsum("{op.left},{op.right}->{op.result}", {{0}}, {{1}})'


def padded(what: str, windows: Windows, value: str = "") -> str:
    amounts = tuple(amount for window in reversed(windows) for amount in (window.before, window.after))
    return f"F.pad({what}, {amounts}{value})" if any(amounts) else what


def _sliding(windows: Windows, groups: int = 1, *, pads: bool = False) -> str:
    """Returns the keyword arguments that differ from a convolution's defaults."""
    _, stride, dilation, before, _ = zip(*windows, strict=True)
    settings = (("stride", stride, 1), ("padding", before if pads else (0,), 0), ("dilation", dilation, 1))
    chosen = [f", {key}={values}" for key, values, default in settings if {*values} != {default}]
    return "".join(chosen) + (f", groups={groups}" if groups > 1 else "")


@_writes(Convolution)
def _convolution(scope: Scope, op: Convolution, y: Tensor, *inputs: Tensor) -> str:
    is_even = all(window.before == window.after for window in op.windows)
    operands = fields(len(inputs)).replace("{0}", "{0}" if is_even else padded("{0}", op.windows))
    return f"F.conv{y.ndim - 2}d({operands}{_sliding(op.windows, op.groups, pads=is_even)})"


@_writes(TransposedConvolution)
def _transposed_convolution(scope: Scope, op: TransposedConvolution, y: Tensor, *inputs: Tensor) -> str:
    whole = f"F.conv_transpose{y.ndim - 2}d({{0}}, {{1}}{_sliding(op.windows, op.groups)})"
    cut = padded(whole, tuple(w._replace(before=-w.before, after=-w.after) for w in op.windows))
    return f"{cut} + {{2}}[:{', None' * (y.ndim - 2)}]" if inputs[2:] else cut


@_writes(MaxPool)
def _max_pool(scope: Scope, op: MaxPool, y: Tensor, x: Tensor) -> str:
    size, stride, dilation, _, _ = zip(*op.windows, strict=True)
    spread = f", dilation={dilation}" if max(dilation) > 1 else ""
    wider = padded("{0}", op.windows, ", value=-torch.inf")
    return f"F.max_pool{y.ndim - 2}d({wider}, {size}, {stride}{spread})"


@_writes(SumPool)
def _sum_pool(scope: Scope, op: SumPool, y: Tensor, x: Tensor) -> str:
    ones = scope.create("ones", scope.sizes([x.shape[1], 1, *(w.size for w in op.windows)]), x.dtype)
    return f"F.conv{y.ndim - 2}d({padded('{0}', op.windows)}, {ones}{_sliding(op.windows, x.shape[1])})"


# Shapes and positions


@_writes(Reshape)
def _reshape(scope: Scope, op: Reshape, y: Tensor, x: Tensor) -> str:
    if y.ndim == 2 <= x.ndim and y.shape[0] == x.shape[0]:
        return "{0}.flatten(1)"
    for axis, size in enumerate(y.shape):
        if size == 1 and y.shape[:axis] + y.shape[axis + 1 :] == x.shape:
            return f"{{0}}.unsqueeze({axis})"
    return "{0}" if y.shape == x.shape else f"{{0}}.reshape({scope.sizes(y.shape) or '()'})"


@_writes(Transpose)
def _transpose(scope: Scope, op: Transpose, y: Tensor, x: Tensor) -> str:
    return f"{{0}}.permute({scope.sizes(op.axes) or '()'})"


@_writes(BroadcastTo)
def _broadcast(scope: Scope, op: BroadcastTo, y: Tensor, x: Tensor) -> str:
    if (value := idioms.constant_value(x)) is not None and value.ndim == 0:
        return scope.create("full", f"[{scope.sizes(y.shape)}], {number(value)}", y.dtype)
    pairs = zip((0,) * (y.ndim - x.ndim) + x.shape, y.shape, strict=True)
    return f"{{0}}.expand({scope.sizes(-1 if old == new else new for old, new in pairs)})"


@_writes(Concat)
def _concat(scope: Scope, op: Concat, y: Tensor, *inputs: Tensor) -> str:
    return f"torch.cat([{fields(len(inputs))}], {op.axis})"


@_writes(Split)
def _split(scope: Scope, op: Split, y: Tensor, x: Tensor) -> str:
    return f"{{0}}.split([{scope.sizes(op.sizes)}], {op.axis})" if op.sizes[1:] else "{0}"


@_writes(idioms.Slice)
def _slice(scope: Scope, op: idioms.Slice, y: Tensor, x: Tensor) -> str:
    start, stop = (scope.sizes([end]) if 0 < end < x.shape[op.axis] else "" for end in (op.start, op.stop))
    return f"{{0}}[{':, ' * op.axis}{start}:{stop}]"


@_writes(Pad)
def _pad(scope: Scope, op: Pad, y: Tensor, x: Tensor) -> str:
    first = next((axis for axis, amounts in enumerate(op.padding) if any(amounts)), None)
    amounts = (amount for pair in reversed(op.padding[first:]) for amount in pair)
    return "{0}" if first is None else f"F.pad({{0}}, ({scope.sizes(amounts)}))"


def _clamped(scope: Scope, positions: Tensor, size: int) -> str:
    wide = "{1}" if positions.dtype == np.int64 else "{1}.long()"
    last = str(size - 1) if (text := scope.sizes([size])).isdecimal() else f"{text} - 1"
    return f"{wide}.clamp(0, {last})" if idioms.needs_clamping(positions, size) else wide


@_writes(idioms.Take)
def _take(scope: Scope, op: idioms.Take, y: Tensor, x: Tensor, positions: Tensor) -> str:
    size, value = x.shape[op.axis], idioms.constant_value(positions)
    if value is not None and value.ndim == 1:
        return f"{{0}}[{':, ' * op.axis}{value.clip(0, size - 1).tolist()}]"
    return f"{{0}}[{':, ' * op.axis}{_clamped(scope, positions, size)}]"


@_writes(TakeAlong)
def _take_along(scope: Scope, op: TakeAlong, y: Tensor, x: Tensor, positions: Tensor) -> str:
    return f"{{0}}.gather({op.axis}, {_clamped(scope, positions, x.shape[op.axis])})"


@_writes(AddAlong)
def _add_along(scope: Scope, op: AddAlong, y: Tensor, values: Tensor, positions: Tensor) -> str:
    zeros = scope.create("zeros", scope.sizes(y.shape), y.dtype)
    return f"{zeros}.scatter_add({op.axis}, {_clamped(scope, positions, op.size)}, {{0}})"


@_writes(Ranks)
def _ranks(scope: Scope, op: Ranks, y: Tensor, x: Tensor) -> str:
    return f"{{0}}.argsort(dim={op.axis}, descending={op.descending}, stable=True).argsort({op.axis})"
