"""Overrides the export of the activations and the arithmetic that ONNX has a node for."""

import functools
import math

import numpy as np

from engine import layers
from engine.formats.onnx_export.builder import Builder, Value, overrides
from engine.formats.onnx_export.op_rules import gated
from engine.layers.standard import StandardLayer, batch_axis

_ONE_NODE = {"SELU": "Selu", "Hardswish": "HardSwish", "Softsign": "Softsign"}
_EXTREMES = {"Maximum": "Max", "Minimum": "Min"}
_RELATIONS = {"greater": "Greater", "greater_equal": "GreaterOrEqual", "equal": "Equal"}
_RELATIONS |= {"less": "Less", "less_equal": "LessOrEqual", "not_equal": "Equal"}


# Activations


@overrides(*_ONE_NODE)
def _one_node(g: Builder, layer: StandardLayer, x: Value) -> str:
    return g.op(_ONE_NODE[type(layer).__name__], x)


@overrides("ReLU6")
def _relu6(g: Builder, layer: layers.ReLU6, x: Value) -> str:
    return g.op("Clip", x, 0, 6)


@overrides("LeakyReLU")
def _leaky_relu(g: Builder, layer: layers.LeakyReLU, x: Value) -> str:
    return g.op("LeakyRelu", x, alpha=float(layer.negative_slope))


@overrides("PReLU")
def _prelu(g: Builder, layer: layers.PReLU, x: Value) -> str:
    return g.op("PRelu", x, g.along_channels(layer.weight, x.shape))


@overrides("ELU")
def _elu(g: Builder, layer: layers.ELU, x: Value) -> str:
    return g.op("Elu", x, alpha=float(layer.alpha))


@overrides("CELU")
def _celu(g: Builder, layer: layers.CELU, x: Value) -> str:
    return g.op("Celu", x, alpha=float(layer.alpha))


@overrides("Threshold")
def _threshold(g: Builder, layer: layers.Threshold, x: Value) -> str:
    return g.op("Where", g.op("LessOrEqual", x, layer.threshold), layer.value, x)


@overrides("GELU")
def _gelu(g: Builder, layer: layers.GELU, x: Value) -> str | None:
    if layer.approximate == "none":
        return None
    inner = g.op("Add", x, g.op("Mul", g.op("Pow", x, 3), 0.044715))
    return gated(g, x, g.op("Tanh", g.op("Mul", inner, math.sqrt(2 / math.pi))))


@overrides("Hardsigmoid")
def _hardsigmoid(g: Builder, layer: layers.Hardsigmoid, x: Value) -> str:
    return g.op("HardSigmoid", x, alpha=1 / 6, beta=0.5)


@overrides("Softplus")
def _softplus(g: Builder, layer: layers.Softplus, x: Value) -> str:
    if layer.beta == 1 and layer.threshold >= 20:  # From there on, float32 cannot tell it from x.
        return g.op("Softplus", x)
    scaled = g.op("Mul", x, layer.beta)
    bent = g.op("Div", g.op("Softplus", scaled), layer.beta)
    return g.op("Where", g.op("Greater", scaled, layer.threshold), x, bent)


@overrides("LogSoftmax")
def _log_softmax(g: Builder, layer: layers.LogSoftmax, x: Value) -> str:
    return g.op("LogSoftmax", x, axis=batch_axis(layer.axis, x.shape))


# Arithmetic


@overrides("Power", any_dtype=True)
def _power(g: Builder, layer: layers.Power, x: Value) -> str:
    return g.op("Pow", x, layer.exponent)


@overrides("Clamp", any_dtype=True)
def _clamp(g: Builder, layer: layers.Clamp, x: Value) -> str:
    return g.op("Clip", x, layer.min, layer.max)


@overrides(*_EXTREMES, any_dtype=True)
def _extreme(g: Builder, layer: StandardLayer, *inputs: Value) -> str:
    return functools.reduce(
        functools.partial(g.op, _EXTREMES[type(layer).__name__]), (x.name for x in inputs)
    )


@overrides("Compare", any_dtype=True)
def _compare(g: Builder, layer: layers.Compare, first: Value, second: Value) -> str:
    holds = g.op(_RELATIONS[layer.relation], first, second)
    return g.cast(g.op("Not", holds) if layer.relation == "not_equal" else holds, np.float32)


@overrides("Where", any_dtype=True)
def _where(g: Builder, layer: layers.Where, condition: Value, chosen: Value, otherwise: Value) -> str:
    return g.op("Where", g.cast(condition, bool), chosen, otherwise)


@overrides("Flatten", any_dtype=True)
def _flatten(g: Builder, layer: layers.Flatten, x: Value) -> str:
    return g.op("Flatten", x, axis=1)


@overrides("Slice", any_dtype=True)
def _slice(g: Builder, layer: layers.Slice, x: Value) -> str | None:
    """Writes a slice that keeps everything, and so has no op. Import knows earlier exports by their nodes."""
    axis = batch_axis(layer.axis, x.shape)
    return g.op("Slice", x, [0], [x.shape[layer.axis]], [axis]) if g.result == x.shape else None
