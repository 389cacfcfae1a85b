"""Converts the ops that reduce axes."""

from collections.abc import Callable, Sequence

import numpy as np

from engine.formats.onnx_import.call import Call, axes_of, axis_of, operator
from engine.formats.onnx_import.errors import NO_LAYER, require
from engine.formats.onnx_import.operators.windows import mixed
from engine.formats.onnx_import.steps import Link, layer, power, scale
from engine.formats.onnx_import.values import Known, Rows, Value
from engine.formats.onnx_import.views import pick, reshape

MAX_FACTORS = 64
FOLDED: dict[str, Callable[..., object]] = {"Sum": np.sum, "Prod": np.prod, "Max": np.max, "Min": np.min}


def reduced(kind: str, x: Link, axes: Sequence[int]) -> Link:
    """Returns the Mean, Sum or Max over some axes, which stay with size 1."""
    y = x
    if kind == "Mean" and len(axes) > 1 and sorted(axes) == list(range(1, len(x.shape))):
        y = layer("GlobalAvgPool", x)
    else:
        for axis in sorted(axes, reverse=True):
            y = layer(kind, y, axis=axis)
    return reshape(y, [1 if axis in axes else size for axis, size in enumerate(x.shape)])


def norm(x: Link, axes: Sequence[int], p: float) -> Link:
    return power(reduced("Sum", power(x if p == 2 else layer("Abs", x), p), axes), 1 / p)


def _log_sum_exp(x: Link, axes: Sequence[int]) -> Link:
    peak = reduced("Max", x, axes)
    return layer("Add", layer("Log", reduced("Sum", layer("Exp", layer("Subtract", x, peak)), axes)), peak)


def _product(x: Link, axes: Sequence[int]) -> Link:
    for axis in (axis for axis in axes if x.shape[axis] > 1):
        require(x.shape[axis] <= MAX_FACTORS, f"multiplies over {MAX_FACTORS} values together")
        x = layer("Multiply", *(pick(x, axis, [position]) for position in range(x.shape[axis])))
    return x


FORMS: dict[str, Callable[[Link, Sequence[int]], Link]] = {
    "Mean": lambda x, axes: reduced("Mean", x, axes),
    "Sum": lambda x, axes: reduced("Sum", x, axes),
    "Max": lambda x, axes: reduced("Max", x, axes),
    "Min": lambda x, axes: scale(reduced("Max", scale(x, -1), axes), -1),
    "L1": lambda x, axes: norm(x, axes, 1),
    "L2": lambda x, axes: norm(x, axes, 2),
    "SumSquare": lambda x, axes: reduced("Sum", power(x, 2), axes),
    "LogSum": lambda x, axes: layer("Log", reduced("Sum", x, axes)),
    "LogSumExp": _log_sum_exp,
    "Prod": _product,
}


@operator(*(f"Reduce{name}" for name in FORMS))
def _reduce(call: Call) -> Value:
    x, name, keeps = call.value(), call.op.removeprefix("Reduce"), bool(call["keepdims"])
    by_default = [] if call["noop_with_empty_axes"] else range(len(x.shape))
    axes = axes_of(call.setting("axes", 1) or by_default, len(x.shape))
    if isinstance(x, Known):
        require(name in FOLDED, NO_LAYER)
        call.folding.spend(x.shape)
        return Known(np.asarray(FOLDED[name](x.array, tuple(axes), keepdims=keeps), x.array.dtype))
    x = (x if name == "Sum" and call.has_whole_numbers else call.rows()).clear_of(axes)
    y = x.holding(FORMS[name](x.link, [x.inner(axis) for axis in axes]))
    return y if keeps else y.reshaped([size for axis, size in enumerate(y.shape) if axis not in axes])


@operator("CumSum")
def _running_sum(call: Call) -> Value:
    x = call.value()
    axis = axis_of(call.number("", 1), len(x.shape))
    call.folding.spend((x.shape[axis], x.shape[axis]))
    table = np.tri(x.shape[axis], k=-bool(call["exclusive"]), dtype=x.dtype)
    table = table.T if call["reverse"] else table
    if isinstance(x, Known):
        call.folding.spend((*x.shape, x.shape[axis]))
        return Known(np.moveaxis(np.tensordot(table, x.array, (1, axis)), 0, axis))
    x = call.rows().clear_of([axis])
    return x.holding(mixed(x.link, x.inner(axis), table))


@operator("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def _pool_all(call: Call) -> Rows:
    x = call.rows().alone_at(0)
    axes = range(1, len(x.sample))
    if call.op == "GlobalAveragePool":
        return x.holding(reshape(layer("GlobalAvgPool", x.link), (x.shape[1], *(1 for _ in axes))))
    return x.holding(
        reduced("Max", x.link, axes) if call.op == "GlobalMaxPool" else norm(x.link, axes, call["p"])
    )
