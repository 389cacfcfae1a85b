"""Converts the ops that may compute in float64, between a Cast to it and a Cast back.

Weights stay float32.
"""

from dataclasses import replace

import numpy as np

from engine.formats.onnx_import.call import ON_FLOAT64, OPERATORS, Call, Results
from engine.formats.onnx_import.errors import require
from engine.formats.onnx_import.operators.activation import softmax
from engine.formats.onnx_import.operators.arithmetic import MERGES
from engine.formats.onnx_import.operators.logic import RELATIONS
from engine.formats.onnx_import.operators.terms import Term
from engine.formats.onnx_import.steps import Link, layer, scale
from engine.formats.onnx_import.values import Known, Rows, Value, leader
from engine.kernels.dtypes import FLOAT32

LAYERS = {
    **{op: MERGES[op] for op in ("Add", "Sub", "Mul", "Div", "Max", "Min")},
    **{op: op for op in ("Abs", "Exp", "Log", "Sqrt", "Tanh", "Sigmoid", "Floor", "Round", "Pow")},
}
AS_USUAL = (
    "Cast",
    "CastLike",
    "Identity",
    "Shape",
    "Reshape",
    "Flatten",
    "Squeeze",
    "Unsqueeze",
    "Transpose",
)
MAX_TERMS = 3  # of 24 bits each, for 53


def _computed(call: Call, x: Rows, value: Value) -> Value:
    """Returns a float64 constant as the sum of several Constant layers, which hold float32."""
    if isinstance(value, Rows) or value.dtype != np.float64:
        return value
    call.folding.spend((MAX_TERMS, *value.shape))
    rest, links = value.array, list[Link]()
    while not links or rest.any():
        term = np.asarray(rest, FLOAT32)
        require(len(links) < MAX_TERMS, "has a constant of float64 that float32 terms cannot hold")
        links.append(layer("Cast", x.beside(Known(term)), dtype="float64"))
        rest = np.where(rest == term, 0, rest - term)
    return replace(x.holding(layer("Add", *links) if links[1:] else links[0]), is_boolean=False)


def _on_each_value(call: Call) -> Results:
    values = [_computed(call, leader(call.values()), value) for value in call.values()]
    if call.op not in LAYERS:
        call.given = [*values]
        return OPERATORS[call.op](call)
    require(all(each.dtype == np.float64 for each in values), "mixes float64 in, and layers take float32")
    x = leader(values)
    return x.holding(layer(LAYERS[call.op], *map(x.beside, values)))


def _negated(call: Call) -> Value:
    x = leader(call.values())
    return x.holding(scale(x.link, -1))


def _softmax(call: Call) -> Value:
    return softmax(call, leader(call.values()))


def _exp_less_one(call: Call) -> Value:
    """Computes eˣ - 1 in a form that, unlike the difference, keeps its digits near 0."""
    x = Term.given(call)
    return ((x * 0.5).op("Tanh") * (x.op("Exp") + 1)).value


def _log_of_one_more(call: Call) -> Value:
    """Computes log(1 + x), and near 0 puts back what the sum has rounded away."""
    x = Term.given(call)
    is_small, total = x.op("Abs") < 0.5, x + 1
    return (total.op("Log") - (total - 1 - x).where(is_small, 0) / total.where(is_small, 1)).value


ON_FLOAT64.update(dict.fromkeys((*LAYERS, *RELATIONS, "Where"), _on_each_value))
ON_FLOAT64.update(dict.fromkeys(AS_USUAL, lambda call: OPERATORS[call.op](call)))
ON_FLOAT64.update(Neg=_negated, Softmax=_softmax, Expm1=_exp_less_one, Log1p=_log_of_one_more)
