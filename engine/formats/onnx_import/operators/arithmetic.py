"""Ops on each value of several tensors, which broadcast."""

import math
from collections.abc import Sequence

import numpy as np

from engine.formats.onnx_import.call import Call, Results, floats, operator
from engine.formats.onnx_import.faults import NO_LAYER, Unsupported, require
from engine.formats.onnx_import.operators.constants import folded, is_foldable
from engine.formats.onnx_import.steps import Link, Step, compact, layer, power, scale, shift
from engine.formats.onnx_import.values import Condition, Known, Rows, Value, leader
from engine.kernels.dtypes import FLOAT32

MERGES = {
    "Add": "Add", "Sum": "Add", "Mean": "Add", "Sub": "Subtract", "Mul": "Multiply", "Div": "Divide",
    "Max": "Maximum", "Min": "Minimum",
}  # fmt: skip
SWALLOWS_FROM = 1e30  # adding this much leaves nothing of what it was added to


def combine(kind: str, *values: Value) -> Rows:
    x = floats(leader(values))
    shape = np.broadcast_shapes(*(value.shape for value in values))
    if len(values) == 2 and shape == x.shape:
        for which, value in enumerate(values):
            if isinstance(value, Known) and value.number is not None:
                link = _with_number(kind, x.link, value.number, is_first=which == 0)
                if link is not None:
                    return x.holding(link)
    return x.holding(layer(kind, *map(x.beside, values))) if len(values) > 1 else x


def _with_number(kind: str, x: Link, number: float, is_first: bool) -> Link | None:
    match kind:
        case "Add":
            return shift(x, number)
        case "Subtract":
            return shift(scale(x, -1), number) if is_first else shift(x, -number)
        case "Multiply":
            return scale(x, number)
        case "Divide" if is_first:
            return scale(power(x, -1), number)
        case "Divide":
            return scale(x, 1 / number) if 1 / SWALLOWS_FROM < abs(number) < SWALLOWS_FROM else None
    return layer("Clamp", x, min=number) if kind == "Maximum" else layer("Clamp", x, max=number)


@operator(*MERGES)
def _merge(call: Call) -> Value:
    if is_foldable(call):
        return folded(call)
    y = combine(MERGES[call.op], *call.values())
    return y.holding(scale(y.link, 1 / len(call.given))) if call.op == "Mean" else y


@operator("Pow")
def _power(call: Call) -> Value:
    if is_foldable(call):
        return folded(call)
    base, exponent = call.values()
    if isinstance(base, Rows) and isinstance(exponent, Known) and exponent.number is not None:
        x = floats(leader([base, exponent]))
        require(np.broadcast_shapes(x.shape, exponent.shape) == x.shape)
        return x.holding(power(x.link, exponent.number))
    if isinstance(base, Known) and (base.number or 0) > 0:
        y = combine("Multiply", Known(np.broadcast_to(np.log(compact(base.array)), base.shape)), exponent)
        return y.holding(layer("Exp", y.link))
    if isinstance(base, Rows) and isinstance(exponent, Known):
        leader([base, exponent]).one_row_of(exponent.array)  # the more telling refusal, where it applies
    raise Unsupported("has an exponent that is not one fixed number")


@operator("Greater", "IsNaN")
def _compare(call: Call) -> Results:
    if is_foldable(call):
        return folded(call)
    x, *bounds = call.values()
    numbers = [each.number for each in bounds if isinstance(each, Known) and each.array.size == 1]
    if not isinstance(x, Rows) or len(numbers) < len(bounds) or None in numbers:
        raise Unsupported("gives booleans, which no layer does")
    return Condition(call.op, x, *numbers)


@operator("Where")
def _where(call: Call) -> Value:
    if is_foldable(call):
        return folded(call)
    test, choices = call.given[0], [call.value(1), call.value(2)]
    if isinstance(test, Condition):
        return _activation(test, *choices)
    mask = call.known(0).array.astype(bool)
    fill = next((each for each in choices if isinstance(each, Known)), None)
    if fill is None:
        raise Unsupported("chooses between two computed tensors")
    x, is_filled = (choices[1], mask) if fill is choices[0] else (choices[0], ~mask)
    call.folding.spend(np.broadcast_shapes(mask.shape, fill.shape))
    if (np.abs(compact(fill.array)) < SWALLOWS_FROM).any():
        x = combine("Multiply", x, Known((~is_filled).astype(FLOAT32)))
    return combine("Add", x, Known(np.where(is_filled, fill.array, FLOAT32.type(0))))


def _activation(test: Condition, chosen: Value, otherwise: Value) -> Rows:
    x = test.rows
    require(np.broadcast_shapes(x.shape, chosen.shape, otherwise.shape) == x.shape, NO_LAYER)
    if test.op == "IsNaN":
        # PyTorch guards attention against a row that is masked wholly, which a finite mask never gives.
        require(otherwise == x and x.link.step.kind == "Softmax" and not _masks_a_row(x.link), NO_LAYER)
        return x
    if isinstance(chosen, Rows) and isinstance(otherwise, Rows):
        beta = _factor(x.link, chosen.link)
        inner = otherwise.link.step.inputs[0] if beta != 1 and otherwise.link.step.inputs else otherwise.link
        is_softplus = (
            inner.step.kind == "Softplus" and not inner.step.config and inner.step.inputs == (x.link,)
        )
        if is_softplus and beta > 0 and math.isclose(_factor(otherwise.link, inner) * beta, 1, rel_tol=1e-6):
            return x.holding(layer("Softplus", chosen.link, beta=beta, threshold=test.bound))
    if chosen == x and isinstance(otherwise, Known) and otherwise.number is not None:
        return x.holding(layer("Threshold", x.link, threshold=test.bound, value=otherwise.number))
    raise Unsupported("chooses by a computed condition, which no layer does")


def _factor(scaled: Link, x: Link) -> float:
    """By which `scaled` is a multiple of `x`, or else NaN."""
    match scaled.step:
        case Step("Scale", (before,)) if before == x:
            return float(scaled.step.config["factor"])
    return 1 if scaled == x else math.nan


def _masks_a_row(softmax: Link) -> bool:
    added: Sequence[Link] = softmax.step.inputs[0].step.inputs
    masks = [link.step.weights["value"] for link in added if link.step.kind == "Constant"]
    return any((mask < -SWALLOWS_FROM).all(-1).any() for mask in masks)
