"""Converts comparisons and choices. Booleans that depend on the inputs are float32 zeros and ones."""

from dataclasses import replace

import numpy as np

from engine.formats.onnx_import.call import Call, operator
from engine.formats.onnx_import.errors import require
from engine.formats.onnx_import.operators.arithmetic import combine
from engine.formats.onnx_import.operators.constants import NUMERIC, folded, is_foldable
from engine.formats.onnx_import.steps import changed, compact, layer
from engine.formats.onnx_import.values import Known, Rows, Value, leader
from engine.kernels.dtypes import FLOAT32

RELATIONS = {
    "Equal": "equal", "Xor": "not_equal", "Less": "less", "LessOrEqual": "less_equal", "Greater": "greater",
    "GreaterOrEqual": "greater_equal",
}  # fmt: skip
MIN_ABSORBING_VALUE = 1e30  # adding this much leaves nothing of what it was added to
ZERO = Known(np.zeros((), FLOAT32))


def compare(relation: str, a: Value, b: Value) -> Rows:
    x = leader([a, b])
    link = layer("Compare", *(x.beside(each, may_learn=False) for each in (a, b)), relation=relation)
    return replace(x.holding(link), is_boolean=True)


def choose(test: Value, chosen: Value, otherwise: Value) -> Rows:
    values = [test, chosen, otherwise]
    x = leader(values)
    links = [x.beside(each, may_learn=each.shape != ()) for each in values]
    return replace(x.holding(layer("Where", *links)), is_boolean=chosen.is_boolean)


@operator(*RELATIONS)
def _compare(call: Call) -> Value:
    return folded(call) if is_foldable(call) else compare(RELATIONS[call.op], *call.values())


@operator("IsNaN")
def _is_nan(call: Call) -> Value:
    return folded(call) if is_foldable(call) else compare("not_equal", call.rows(), call.rows())


@operator("Not")
def _not(call: Call) -> Value:
    if is_foldable(call):
        return folded(call)
    x = call.rows()
    if x.link.step.kind == "Compare" and x.link.step.setting("relation") == "equal":
        return x.holding(changed(x.link.step, relation="not_equal"))
    return compare("equal", x, ZERO)


@operator("And", "Or")
def _both(call: Call) -> Value:
    if is_foldable(call):
        return folded(call)
    return combine("Multiply" if call.op == "And" else "Maximum", *call.values())


@operator("Sign")
def _sign(call: Call) -> Value:
    if is_foldable(call):
        return folded(call)
    sides = (compare(relation, call.rows(), ZERO) for relation in ("greater", "less"))
    return replace(combine("Subtract", *sides), is_boolean=False)


@operator("Where")
def _where(call: Call) -> Value:
    if is_foldable(call):
        return folded(call)
    test, chosen, otherwise = call.values()
    fill, x = (chosen, otherwise) if isinstance(chosen, Known) else (otherwise, chosen)
    is_mask = (
        isinstance(fill, Known)
        and fill.dtype == FLOAT32
        and (compact(fill.array) < -MIN_ABSORBING_VALUE).all()
    )
    if isinstance(test, Known) and isinstance(fill, Known) and is_mask:
        # Exporters write a fixed mask in either way, and attention is recognised in this one.
        call.folding.spend(np.broadcast_shapes(test.shape, fill.shape))
        is_filled = test.array.astype(bool) == (fill is chosen)
        return combine("Add", x, Known(np.where(is_filled, fill.array, ZERO.array)))
    return choose(test, chosen, otherwise)


@operator("Cast", "CastLike")
def _cast(call: Call) -> Value:
    x, like = call.value(), call.value(1) if call.op == "CastLike" else None
    dtype = call["to"] if like is None else "bool" if like.is_boolean else str(like.dtype)
    refusal = f"gives {dtype}, and layers take float32"
    if isinstance(x, Known):
        require(dtype in NUMERIC and x.array.dtype.kind != "O", refusal)
        if x.array.dtype != dtype:
            call.folding.spend(x.shape)
        return Known(x.array.astype(dtype, copy=False), x.source)
    if dtype == "bool":
        return x if x.is_boolean else compare("not_equal", x, Known(np.zeros((), x.dtype)))
    dtype = "int64" if dtype == "int32" else dtype  # as an Input widens it
    require(dtype in ("float32", "float64", "int64"), refusal)
    y = x if x.dtype == dtype else x.holding(layer("Cast", x.link, dtype=dtype))
    return replace(y, is_boolean=False)
