"""Converts the ops on each value of several tensors, which broadcast."""

import numpy as np

from engine.formats.onnx_import.call import Call, floats, operator
from engine.formats.onnx_import.errors import require
from engine.formats.onnx_import.operators.constants import folded, is_foldable
from engine.formats.onnx_import.steps import Link, compact, layer, power, scale, shift
from engine.formats.onnx_import.values import Known, Rows, Value, leader

MERGES = {
    "Add": "Add", "Sum": "Add", "Mean": "Add", "Sub": "Subtract", "Mul": "Multiply", "Div": "Divide",
    "Max": "Maximum", "Min": "Minimum",
}  # fmt: skip
MAX_DIVISOR = 1e30  # whose inverse float32 holds well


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
            return scale(x, 1 / number) if 1 / MAX_DIVISOR < abs(number) < MAX_DIVISOR else None
    return layer("Clamp", x, min=number) if kind == "Maximum" else layer("Clamp", x, max=number)


@operator(*MERGES)
def _merge(call: Call) -> Value:
    if is_foldable(call):
        return folded(call)
    if call.op in ("Add", "Sub", "Mul") and call.has_whole_numbers:
        x = leader(call.values())
        return x.holding(layer(MERGES[call.op], *map(x.beside, call.values())))
    y = combine(MERGES[call.op], *call.values())
    return y.holding(scale(y.link, 1 / len(call.given))) if call.op == "Mean" else y


def real_power(base: Value, exponent: Value) -> Rows:
    if isinstance(base, Rows) and isinstance(exponent, Known) and exponent.number is not None:
        x = floats(leader([base, exponent]))
        require(np.broadcast_shapes(x.shape, exponent.shape) == x.shape)
        return x.holding(power(x.link, exponent.number))
    if isinstance(base, Known) and (base.number or 0) > 0 and exponent.dtype.kind == "f":
        y = combine("Multiply", Known(np.broadcast_to(np.log(compact(base.array)), base.shape)), exponent)
        return y.holding(layer("Exp", y.link))
    x = leader([base, exponent])
    powers = x.beside(exponent)
    powers = powers if powers.step.dtype.kind == "f" else layer("Cast", powers, dtype="float32")
    return x.holding(layer("Pow", x.beside(base), powers))
