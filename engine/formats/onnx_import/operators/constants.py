"""Converts the ops that make constants, and the arithmetic that exporters do on shapes."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from engine.formats.onnx_import.call import MAX_AXES, MAX_WEIGHTS, Call, operator
from engine.formats.onnx_import.errors import NO_LAYER, NOT_TENSORS, TOO_LARGE, require
from engine.formats.onnx_import.values import Known
from engine.kernels.dtypes import FLOAT32, INT64, Array

NUMERIC = "float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool".split()  # noqa: SIM905


def _divide(a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b  # whole numbers round toward zero


def _of_all(function: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    return lambda *arrays: functools.reduce(function, arrays)


FORMULAS: dict[str, Callable[..., Any]] = {
    "Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": _divide, "Neg": np.negative, "Abs": np.abs,
    "Sum": _of_all(np.add), "Max": _of_all(np.maximum), "Min": _of_all(np.minimum),
    "Pow": lambda a, b: np.power(a.astype(float), b).astype(a.dtype), "Reciprocal": np.reciprocal,
    "Sqrt": np.sqrt, "Exp": np.exp, "Log": np.log, "Sin": np.sin, "Cos": np.cos, "Tanh": np.tanh,
    "Atan": np.arctan, "Floor": np.floor, "Ceil": np.ceil, "Round": np.rint, "Sign": np.sign,
    "Where": np.where,
    "Equal": np.equal, "Less": np.less, "LessOrEqual": np.less_equal, "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal, "Not": np.logical_not, "And": np.logical_and, "Or": np.logical_or,
    "Xor": np.logical_xor, "IsNaN": np.isnan, "Mod": np.mod,
}  # fmt: skip


def is_foldable(call: Call) -> bool:
    return call.op in FORMULAS and all(isinstance(value, Known) for value in call.given)


@operator(*FORMULAS)
def folded(call: Call) -> Known:
    """Computes an op on constants. An op that is also a layer registers itself over this."""
    require(is_foldable(call), NO_LAYER)
    values = [call.known(which) for which in range(len(call.given))]
    require(all(value.array.dtype.name in NUMERIC for value in values))
    call.folding.spend((len(values), *np.broadcast_shapes(*(value.shape for value in values))))
    formula = np.fmod if call["fmod"] else FORMULAS[call.op]
    result = np.asarray(formula(*(value.array for value in values)))
    return Known(result, next((value.source for value in values if value.shape == result.shape), ""))


@operator("Constant")
def _constant(call: Call) -> Known:
    (key,) = call.node.chosen
    require("string" not in key, NOT_TENSORS)
    return Known(np.asarray(call[key], None if key == "value" else FLOAT32 if "float" in key else INT64))


def spread(array: Array, shape: list[int]) -> Array:
    """Returns a broadcast array, which takes no memory and so may be as large as a weight."""
    require(len(shape) <= MAX_AXES and math.prod(shape) <= MAX_WEIGHTS // 2, TOO_LARGE)
    return np.broadcast_to(array, shape)


@operator("ConstantOfShape")
def _constant_of_shape(call: Call) -> Known:
    value = np.zeros((), FLOAT32) if call["value"] is None else call["value"].reshape(())
    return Known(spread(value, call.setting("", 0)))


@operator("Shape", "Size")
def _shape(call: Call) -> Known:
    shape = call.value().shape
    return Known(
        np.array(shape[call["start"] : call["end"]] if call.op == "Shape" else math.prod(shape), INT64)
    )


@operator("Range")
def _range(call: Call) -> Known:
    start, limit, step = (call.number("", which) for which in range(3))
    call.folding.spend([count := max(math.ceil((limit - start) / step), 0)])
    return Known((start + np.arange(count) * step).astype(call.known(0).array.dtype))


@operator("EyeLike")
def _identity_matrix(call: Call) -> Known:
    x = call.value()
    dtype = x.dtype.name if call["dtype"] is None else call["dtype"]
    require(dtype in NUMERIC, f"gives {dtype}, and layers take float32")
    call.folding.spend(x.shape)
    rows, columns = x.shape
    return Known(np.eye(rows, columns, call["k"], dtype))
