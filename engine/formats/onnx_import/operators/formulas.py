"""Converts functions of each value that are formulas over others, and arithmetic on whole numbers."""

import functools
import itertools
import math
from collections.abc import Callable

import numpy as np

from engine.formats.onnx_import.call import ON_WHOLE_NUMBERS, Call, axes_of, operator
from engine.formats.onnx_import.errors import require
from engine.formats.onnx_import.operators.constants import folded, is_foldable
from engine.formats.onnx_import.operators.reduction import reduced
from engine.formats.onnx_import.operators.terms import Term
from engine.formats.onnx_import.steps import layer
from engine.formats.onnx_import.values import Rows, Value, leader
from engine.kernels.dtypes import Array

MAX_DETERMINANT_SIZE = 4  # rows; it is a sum over all their orders


def _asinh(x: Term) -> Term:
    """Computes asinh from |x|, lest it cancel, and divided through, lest its square overflow."""
    sign = x.like(1).unless(x < 0, -1)
    unit = (x * sign).op("Max", 1)
    size = x * sign / unit
    return (unit.op("Log") + (size + (size * size + unit.op("Pow", -2)).op("Sqrt")).op("Log")) * sign


def _is_infinite(x: Term) -> Term:
    above, below = x.call["detect_positive"] != 0, x.call["detect_negative"] != 0
    if above and below:
        return x.op("Abs").equals(math.inf)
    return x.equals(math.inf if above else -math.inf) if above or below else x < x


FORMULAS: dict[str, Callable[[Term], Term]] = {
    "Tan": lambda x: x.op("Sin") / x.op("Cos"),
    "Asin": lambda x: (x / ((1 - x) * (x + 1)).op("Sqrt")).op("Atan"),
    "Acos": lambda x: ((1 - x) / (x + 1)).op("Sqrt").op("Atan") * 2,
    "Asinh": _asinh,
    "Acosh": lambda x: (((x + 1) * 0.5).op("Sqrt") + ((x - 1) * 0.5).op("Sqrt")).op("Log") * 2,
    "Atanh": lambda x: ((x + 1) / (1 - x)).op("Log") * 0.5,
    "IsInf": _is_infinite,
    "ai.onnx.ml.Binarizer": lambda x: (x > x.call["threshold"]).op("Cast", to=x.value.dtype.name),
}


@operator(*FORMULAS)
def _formula(call: Call) -> Value:
    return FORMULAS[call.op](Term.given(call)).value


def _in_float64(kind: str, a: Value, b: Value) -> Rows:
    """Computes in float64, since layers divide only floats and it holds every whole number below 2⁵³."""
    x = leader([a, b])
    wide = (layer("Cast", x.beside(each), dtype="float64") for each in (a, b))
    return x.holding(layer("Cast", layer(kind, *wide), dtype="int64"))


@operator("Mod")
def _remainder(call: Call) -> Value:
    if is_foldable(call):
        return folded(call)
    a, b = call.values()
    x = leader([a, b])
    if x.dtype.kind == "i":
        rest = Term(call, _in_float64("Fmod", a, b))
    else:
        rest = Term(
            call, x.holding(layer("Fmod", x.beside(a, may_learn=False), x.beside(b, may_learn=False)))
        )
    if call["fmod"]:
        return rest.value
    divisor = Term(call, b)
    sign = rest.like(1).unless(divisor < 0, -1)
    return rest.unless(rest * sign < 0, rest + divisor).value


@operator("Det")
def _determinant(call: Call) -> Value:
    x = Term.given(call)
    size, rest = x.shape[-1], x.shape[:-2]
    require(x.shape[-2] == size)
    require(size <= MAX_DETERMINANT_SIZE, f"has no matching layer for over {MAX_DETERMINANT_SIZE} rows")
    orders = np.array(list(itertools.permutations(range(size))))
    factors = x.reshaped(*rest, size * size).taken(-1, (orders + np.arange(size) * size).ravel().tolist())
    signs: Array = np.linalg.det(np.eye(size)[orders]).round()
    return (factors.reshaped(*rest, *orders.shape).reduced("Prod", -1) * signs).reduced("Sum", -1).value


def _extreme(call: Call) -> Value:
    def better(a: Term, b: Term) -> Term:
        return a.where(a > b if call.op == "Max" else a < b, b)

    return functools.reduce(better, (Term(call, value) for value in call.values())).value


def _of_one(call: Call) -> Value:
    x = Term.given(call)
    if call.op == "Clip":
        x = x.op("Max", Term.given(call, 1)) if call.has(1) else x
        return (x.op("Min", Term.given(call, 2)) if call.has(2) else x).value
    return (x * -1 if call.op == "Neg" else x.unless(x < 0, x * -1)).value


def _reduced_extreme(call: Call) -> Value:
    x = Term.given(call)
    by_default = [] if call["noop_with_empty_axes"] else range(x.rank)
    axes = axes_of(call.setting("axes", 1) or by_default, x.rank)
    rows = leader([(x if call.op == "ReduceMax" else -1 - x).value], axes)
    y = Term(call, rows.holding(reduced("Max", rows.link, [rows.inner(axis) for axis in axes])))
    y = y if call.op == "ReduceMax" else -1 - y
    return (y if call["keepdims"] or not axes else y.op("Squeeze", axes=axes)).value


ON_WHOLE_NUMBERS["Div"] = lambda call: _in_float64("Divide", *call.values())
ON_WHOLE_NUMBERS.update(dict.fromkeys(("Max", "Min"), _extreme))
ON_WHOLE_NUMBERS.update(dict.fromkeys(("Neg", "Abs", "Clip"), _of_one))
ON_WHOLE_NUMBERS.update(dict.fromkeys(("ReduceMax", "ReduceMin"), _reduced_extreme))
