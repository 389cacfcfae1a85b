"""The layers that work on values, rows and shapes."""

import functools
import math

import numpy as np

from engine import layers
from engine.formats.onnx_export.builder import Builder, Operand, Value, exports
from engine.layers.standard import StandardLayer, batch_axis

_ONE_NODE = {"ReLU": "Relu", "SELU": "Selu", "Hardswish": "HardSwish"} | {
    name: name for name in ("Sigmoid", "Tanh", "Softsign", "Exp", "Log", "Sqrt", "Erf")
}
_ONE_NODE |= {name: name for name in ("Sin", "Cos", "Atan")}
_MERGES = {"Add": "Add", "Subtract": "Sub", "Multiply": "Mul", "Divide": "Div", "MatMul": "MatMul"}
_MERGES |= {"Maximum": "Max", "Minimum": "Min", "Pow": "Pow"}
_RELATIONS = {"greater": "Greater", "greater_equal": "GreaterOrEqual", "equal": "Equal"}
_RELATIONS |= {"less": "Less", "less_equal": "LessOrEqual", "not_equal": "Equal"}


@exports("Input", "Identity", "Dropout", "Dropout2d", any_dtype=True)
def _unchanged(g: Builder, layer: StandardLayer, x: Value) -> str:
    return x.name


@exports("Parameter", any_dtype=True)
def _parameter(g: Builder, layer: layers.Parameter) -> str:
    return g.op("Unsqueeze", layer.weight, [0])


@exports("Constant", any_dtype=True)
def _constant(g: Builder, layer: layers.Constant) -> str:
    return g.op("Unsqueeze", layer.value, [0])


def project(g: Builder, x: Operand, weight: Operand, bias: Operand) -> str:
    """A Linear over the last axis, whatever the rank."""
    y = g.op("MatMul", x, g.op("Transpose", weight, perm=[1, 0]))
    return y if bias is None else g.op("Add", y, bias)


@exports("Linear")
def linear(g: Builder, layer: layers.Linear, x: Value) -> str:
    if len(x.shape) == 1:
        return g.op("Gemm", x, layer.weight, layer.optional("bias"), transB=1)
    return project(g, x, layer.weight, layer.optional("bias"))


# Activations


@exports(*_ONE_NODE)
def _one_node(g: Builder, layer: StandardLayer, x: Value) -> str:
    return g.op(_ONE_NODE[type(layer).__name__], x)


@exports("ReLU6")
def _relu6(g: Builder, layer: layers.ReLU6, x: Value) -> str:
    return g.op("Clip", x, 0, 6)


@exports("LeakyReLU")
def _leaky_relu(g: Builder, layer: layers.LeakyReLU, x: Value) -> str:
    return g.op("LeakyRelu", x, alpha=float(layer.negative_slope))


@exports("PReLU")
def _prelu(g: Builder, layer: layers.PReLU, x: Value) -> str:
    return g.op("PRelu", x, g.along_channels(layer.weight, x))


@exports("ELU")
def _elu(g: Builder, layer: layers.ELU, x: Value) -> str:
    return g.op("Elu", x, alpha=float(layer.alpha))


@exports("CELU")
def _celu(g: Builder, layer: layers.CELU, x: Value) -> str:
    return g.op("Celu", x, alpha=float(layer.alpha))


@exports("Threshold")
def _threshold(g: Builder, layer: layers.Threshold, x: Value) -> str:
    return g.op("Where", g.op("LessOrEqual", x, layer.threshold), layer.value, x)


def gelu(g: Builder, x: Operand) -> str:
    return _gated(g, x, g.op("Erf", g.op("Div", x, math.sqrt(2))))


def _gated(g: Builder, x: Operand, gate: str) -> str:
    """By a gate that runs from -1 to 1."""
    return g.op("Mul", g.op("Mul", x, g.op("Add", gate, 1)), 0.5)


@exports("GELU")
def _gelu(g: Builder, layer: layers.GELU, x: Value) -> str:
    if layer.approximate == "none":
        return gelu(g, x)
    inner = g.op("Add", x, g.op("Mul", g.op("Pow", x, 3), 0.044715))
    return _gated(g, x, g.op("Tanh", g.op("Mul", inner, math.sqrt(2 / math.pi))))


@exports("SiLU")
def _silu(g: Builder, layer: layers.SiLU, x: Value) -> str:
    return g.op("Mul", x, g.op("Sigmoid", x))


@exports("Mish")
def _mish(g: Builder, layer: layers.Mish, x: Value) -> str:
    return g.op("Mul", x, g.op("Tanh", g.op("Softplus", x)))


@exports("Hardsigmoid")
def _hardsigmoid(g: Builder, layer: layers.Hardsigmoid, x: Value) -> str:
    return g.op("HardSigmoid", x, alpha=1 / 6, beta=0.5)


@exports("Softplus")
def _softplus(g: Builder, layer: layers.Softplus, x: Value) -> str:
    if layer.beta == 1 and layer.threshold >= 20:  # From there on, float32 cannot tell it from x.
        return g.op("Softplus", x)
    scaled = g.op("Mul", x, layer.beta)
    bent = g.op("Div", g.op("Softplus", scaled), layer.beta)
    return g.op("Where", g.op("Greater", scaled, layer.threshold), x, bent)


@exports("Softmax", "LogSoftmax")
def _softmax(g: Builder, layer: layers.Softmax, x: Value) -> str:
    return g.op(type(layer).__name__, x, axis=batch_axis(layer.axis, x.shape))


# Arithmetic


@exports("Abs", "Floor", "Round", any_dtype=True)
def _exact(g: Builder, layer: StandardLayer, x: Value) -> str:
    return g.op(type(layer).__name__, x)


@exports("Fmod", any_dtype=True)
def _fmod(g: Builder, layer: layers.Fmod, first: Value, second: Value) -> str:
    return g.op("Mod", first, second, fmod=1)


@exports("Scale", any_dtype=True)
def _scale(g: Builder, layer: layers.Scale, x: Value) -> str:
    return g.op("Mul", x, layer.factor)


@exports("Shift", any_dtype=True)
def _shift(g: Builder, layer: layers.Shift, x: Value) -> str:
    return g.op("Add", x, layer.offset)


@exports("Power", any_dtype=True)
def _power(g: Builder, layer: layers.Power, x: Value) -> str:
    return g.op("Pow", x, layer.exponent)


@exports("Clamp", any_dtype=True)
def _clamp(g: Builder, layer: layers.Clamp, x: Value) -> str:
    return g.op("Clip", x, layer.min, layer.max)


@exports("Cast", any_dtype=True)
def _cast(g: Builder, layer: layers.Cast, x: Value) -> str:
    return g.cast(x, layer.dtype)


@exports(*_MERGES, any_dtype=True)
def _merge(g: Builder, layer: StandardLayer, *inputs: Value) -> str:
    return functools.reduce(functools.partial(g.op, _MERGES[type(layer).__name__]), (x.name for x in inputs))


@exports("Compare", any_dtype=True)
def _compare(g: Builder, layer: layers.Compare, first: Value, second: Value) -> str:
    holds = g.op(_RELATIONS[layer.relation], first, second)
    return g.cast(g.op("Not", holds) if layer.relation == "not_equal" else holds, np.float32)


@exports("Where", any_dtype=True)
def _where(g: Builder, layer: layers.Where, condition: Value, chosen: Value, otherwise: Value) -> str:
    return g.op("Where", g.cast(condition, bool), chosen, otherwise)


# Shapes


@exports("Concat", any_dtype=True)
def _concat(g: Builder, layer: layers.Concat, *inputs: Value) -> str:
    return g.op("Concat", *inputs, axis=batch_axis(layer.axis, inputs[0].shape))


@exports("Flatten", any_dtype=True)
def _flatten(g: Builder, layer: layers.Flatten, x: Value) -> str:
    return g.op("Flatten", x, axis=1)


@exports("Reshape", any_dtype=True)
def _reshape(g: Builder, layer: layers.Reshape, x: Value) -> str:
    return g.reshape(x, g.result)


@exports("Permute", any_dtype=True)
def _permute(g: Builder, layer: layers.Permute, x: Value) -> str:
    return g.op("Transpose", x, perm=[0, *(batch_axis(axis, x.shape) for axis in layer.axes)])


@exports("Split", any_dtype=True)
def _split(g: Builder, layer: layers.Split, x: Value) -> list[str]:
    return g.ops("Split", len(layer.sizes), x, [*layer.sizes], axis=batch_axis(layer.axis, x.shape))


@exports("Slice", any_dtype=True)
def _slice(g: Builder, layer: layers.Slice, x: Value) -> str:
    kept = range(x.shape[layer.axis])[layer.start : layer.stop]
    return g.op("Slice", x, [kept.start], [kept.stop], [batch_axis(layer.axis, x.shape)])


@exports("IndexSelect", any_dtype=True)
def _index_select(g: Builder, layer: layers.IndexSelect, x: Value) -> str:
    return g.op("Gather", x, [*layer.indices], axis=batch_axis(layer.axis, x.shape))


@exports("Sum", any_dtype=True)
def _sum(g: Builder, layer: layers.Sum, x: Value) -> str:
    return g.op("ReduceSum", x, [batch_axis(layer.axis, x.shape)], keepdims=0)


@exports("Max", any_dtype=True)
def _max(g: Builder, layer: layers.Max, x: Value) -> str:
    return g.op("ReduceMax", x, axes=[batch_axis(layer.axis, x.shape)], keepdims=0)


@exports("Mean")
def _mean(g: Builder, layer: layers.Mean, x: Value) -> str:
    axis = batch_axis(layer.axis, x.shape)
    if x.mask is None or axis != 1:
        return g.op("ReduceMean", x, axes=[axis], keepdims=0)
    real = g.reshape(x.mask, (x.shape[0], *[1] * len(x.shape[1:])))
    total = g.op("ReduceSum", g.op("Where", real, x, 0), [1], keepdims=0)
    return g.op("Div", total, g.op("ReduceSum", g.cast(real, np.float32), [1], keepdims=0))
