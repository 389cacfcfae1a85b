"""Converts the ops on each value of one tensor."""

import math
from collections.abc import Callable

import numpy as np

from engine.formats.onnx_import.call import Call, axis_of, operator
from engine.formats.onnx_import.errors import RANDOM, require
from engine.formats.onnx_import.operators.arithmetic import combine
from engine.formats.onnx_import.operators.constants import folded, is_foldable
from engine.formats.onnx_import.operators.logic import choose
from engine.formats.onnx_import.steps import LOWEST, Link, layer, power, scale, shift
from engine.formats.onnx_import.values import Known, Rows, Value
from engine.formats.onnx_import.views import reshape

TRUE = Known(np.array(True))
SAME_LAYER = {
    "Relu": "ReLU", "HardSwish": "Hardswish",
    **{name: name for name in ("Sigmoid", "Tanh", "Softplus", "Softsign", "Mish")},
    **{name: name for name in ("Abs", "Exp", "Log", "Sqrt", "Erf", "Sin", "Cos", "Atan", "Floor", "Round")},
}  # fmt: skip


def _selu(call: Call, x: Link) -> Link:
    if np.allclose([call["alpha"], call["gamma"]], [1.6732632, 1.0507010], rtol=1e-6):
        return layer("SELU", x)
    return scale(layer("ELU", x, alpha=call["alpha"]), call["gamma"])


def _hard_sigmoid(call: Call, x: Link) -> Link:
    if np.allclose([call["alpha"], call["beta"]], [1 / 6, 0.5], rtol=1e-6):
        return layer("Hardsigmoid", x)
    return layer("Clamp", shift(scale(x, call["alpha"]), call["beta"]), min=0, max=1)


def _swish(call: Call, x: Link) -> Link:
    return layer("Multiply", x, layer("Sigmoid", scale(x, call["alpha"])))


def _gelu(call: Call, x: Link) -> Link:
    return layer("GELU", x, approximate=call["approximate"])


def _clip(call: Call, x: Link) -> Link:
    low, high = call.number("min", 1), call.number("max", 2)
    low, high = (
        None if low is None or low <= LOWEST else low,
        None if high is None or high >= -LOWEST else high,
    )
    if low == 0 and high in (None, 6):
        return layer("ReLU6" if high else "ReLU", x)
    return x if low is None and high is None else layer("Clamp", x, min=low, max=high)


def _shrink(call: Call, x: Link) -> Link:
    bound, bias = call["lambd"], call["bias"]
    require(bound >= 0)
    sides = (
        shift(layer("Threshold", side, threshold=bound, value=bias), -bias) for side in (x, scale(x, -1))
    )
    return layer("Subtract", *sides)


def _hyperbolic(call: Call, x: Link) -> Link:
    halves = (layer("Exp", shift(side, -math.log(2))) for side in (x, scale(x, -1)))
    return layer("Add" if call.op == "Cosh" else "Subtract", *halves)


FORMS: dict[str, Callable[[Call, Link], Link]] = {
    **{op: lambda call, x: layer(SAME_LAYER[call.op], x) for op in SAME_LAYER},
    "Neg": lambda call, x: scale(x, -1),
    "Ceil": lambda call, x: scale(layer("Floor", scale(x, -1)), -1),
    "Log1p": lambda call, x: layer("Log", shift(x, 1)),
    "Expm1": lambda call, x: shift(layer("Exp", x), -1),
    "Reciprocal": lambda call, x: power(x, -1),
    "LeakyRelu": lambda call, x: layer("LeakyReLU", x, negative_slope=call["alpha"]),
    "Elu": lambda call, x: layer("ELU", x, alpha=call["alpha"]),
    "Celu": lambda call, x: layer("CELU", x, alpha=call["alpha"]),
    "ThresholdedRelu": lambda call, x: layer("Threshold", x, threshold=call["alpha"], value=0),
    "Selu": _selu,
    "HardSigmoid": _hard_sigmoid,
    "Swish": _swish,
    "Gelu": _gelu,
    "Clip": _clip,
    "Shrink": _shrink,
    "Sinh": _hyperbolic,
    "Cosh": _hyperbolic,
}


@operator(*FORMS)
def _each(call: Call) -> Value:
    if is_foldable(call):
        return folded(call)
    x = call.rows()
    return x.holding(FORMS[call.op](call, x.link))


@operator("SwiGLU", "GeGLU")
def _gated(call: Call) -> Rows:
    x = call.rows()
    gate = (_swish if call.op == "SwiGLU" else _gelu)(call, x.link)
    return combine("Multiply", x.holding(gate), call.value(1))


@operator("PRelu")
def _prelu(call: Call) -> Rows:
    x, slope = call.rows(), call.value(1)
    if isinstance(slope, Known):
        values = x.one_row_of(call.weight(1))
        if values.shape[:1] == (values.size,) or values.size == 1:
            weights = {"weight": values.reshape(-1)}
            return x.holding(
                layer("PReLU", x.link, weights=weights, source=slope.source, num_parameters=values.size)
            )
    below = combine("Multiply", x.holding(layer("Clamp", x.link, max=0)), slope)
    return combine("Add", x.holding(layer("ReLU", x.link)), below)


@operator("Softmax", "LogSoftmax")
def _softmax(call: Call) -> Rows:
    return softmax(call, call.rows())


def softmax(call: Call, x: Rows) -> Rows:
    axis = axis_of(call["axis"], x.rank)
    # Before opset 13, it acts on that axis and all the later ones as one.
    is_joint = call.source.opset < 13 and math.prod(x.shape[axis + 1 :]) > 1
    x = x.clear_of(range(axis, x.rank) if is_joint else [axis])
    inner = x.inner(axis)
    if is_joint:
        flat = reshape(x.link, (*x.sample[:inner], math.prod(x.sample[inner:])))
        return x.holding(reshape(layer(call.op, flat), x.sample))
    return x.holding(layer(call.op, x.link, axis=-1 if inner == len(x.sample) - 1 else inner))


@operator("Dropout")
def _dropout(call: Call) -> list[Value]:
    ratio = call.number("ratio", 1)
    ratio = 0.5 if ratio is None else ratio
    require(not (ratio and call.number("", 2)), RANDOM)
    x = call.value()
    y = x.holding(layer("Dropout", x.link, p=ratio)) if ratio and isinstance(x, Rows) else x
    if not call.wants(1):
        return [y]
    return [y, choose(x, TRUE, TRUE) if isinstance(x, Rows) else Known(np.broadcast_to(TRUE.array, x.shape))]
