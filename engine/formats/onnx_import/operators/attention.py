"""Converts the Attention op to its products. A pattern makes one layer of them where one fits."""

import math

import numpy as np

from engine.formats.onnx_import.call import Call, operator
from engine.formats.onnx_import.errors import require
from engine.formats.onnx_import.operators.arithmetic import combine
from engine.formats.onnx_import.operators.logic import ZERO, choose, compare
from engine.formats.onnx_import.operators.products import product, swapped
from engine.formats.onnx_import.operators.shape import joined, reshaped, taken, transposed
from engine.formats.onnx_import.operators.terms import Term
from engine.formats.onnx_import.steps import layer, scale
from engine.formats.onnx_import.values import Known, Rows, Value
from engine.kernels.dtypes import FLOAT32

HIDDEN = np.array(-np.inf, FLOAT32)


def _with_heads(call: Call, x: Value, heads: int) -> Value:
    """Returns a value as rows × heads × length × features."""
    if len(x.shape) == 4:
        return x
    rows, length, width = x.shape
    return transposed(reshaped(call, x, (rows, length, heads, width // heads)), (0, 2, 1, 3))


def _window(call: Call, queries: int, keys: int, past: int) -> Term:
    """Returns the bias that hides the keys which a query's position and its row's length rule out."""
    call.folding.spend((queries, keys))
    bias = Term(call, Known(np.zeros((queries, keys), FLOAT32)))
    places, first = bias.counting(keys), Term(call, Known(np.array(past, np.int64)))
    if call.has(6):
        lengths = Term.given(call, 6).unsqueezed(1, 2, 3)
        bias, first = bias.where(places < lengths, HIDDEN), lengths - queries
    ahead = places - bias.counting(queries, 0, 2) - first
    left, right = call["left_window_size"], 0 if call["is_causal"] else call["right_window_size"]
    if left is not None and left >= 0:
        bias = bias.unless(ahead < -left, HIDDEN)
    return bias if right is None or right < 0 else bias.unless(ahead > right, HIDDEN)


def _mask(call: Call, keys: int) -> Term:
    """Returns the mask as a bias on the scores. A short one hides the keys past its end."""
    mask = Term.given(call, 3)
    mask = Term(call, ZERO).where(mask, HIDDEN) if mask.value.is_boolean else mask
    missing = keys - mask.shape[-1]
    return mask.joined(-1, mask.filled(-math.inf, (*mask.shape[:-1], missing))) if missing else mask


def _masked(call: Call, scores: Rows, past: int) -> Rows:
    call.read.add("right_window_size")  # which `is_causal` overrules
    bias = _window(call, scores.shape[2], scores.shape[3], past)
    biases = [bias.value]
    if call.has(3):
        mask = _mask(call, scores.shape[3])
        is_fixed = isinstance(mask.value, Known) and isinstance(bias.value, Known)
        biases = [(bias + mask).value] if is_fixed else [mask.value, bias.value]
    for each in biases:
        if isinstance(each, Rows) or each.array.any():
            scores = combine("Add", scores, each if isinstance(each, Rows) else Known(each.array))
    return scores


@operator("Attention")
def _attention(call: Call) -> list[Value]:
    query = _with_heads(call, call.rows().alone_at(0), call["q_num_heads"])
    key, value = (_with_heads(call, call.value(which), call["kv_num_heads"]) for which in (1, 2))
    past = call.value(4).shape[2] if call.has(4) else 0
    if call.has(4):
        key, value = joined(call, [call.value(4), key], 2), joined(call, [call.value(5), value], 2)
    present, heads, groups = [key, value], query.shape[1], key.shape[1]
    if heads != groups:
        call.folding.spend([heads])
        key, value = (
            taken(call, x, 1, [head // (heads // groups) for head in range(heads)]) for x in present
        )
    factor = 1 / math.sqrt(query.shape[3]) if call["scale"] is None else call["scale"]
    raw = product(call, query, swapped(key))
    assert isinstance(raw, Rows)
    raw = capped = raw.holding(scale(raw.link, factor))
    if cap := call["softcap"]:
        capped = raw.holding(scale(layer("Tanh", scale(raw.link, 1 / cap)), cap))
    scores = _masked(call, capped, past)
    shares = scores.holding(layer("Softmax", scores.link))
    # A query that sees no key gives zeros.
    if call.has(3) or call.has(6) or past or "left_window_size" in call.node.chosen:
        shares = choose(compare("not_equal", shares, shares), ZERO, shares)
    y = product(call, shares, value)
    if len(call.value().shape) == 3:
        y = reshaped(call, transposed(y, (0, 2, 1, 3)), (y.shape[0], y.shape[2], heads * y.shape[3]))
    require(0 <= call["qk_matmul_output_mode"] < 4)
    return [y, *present, (raw, capped, scores, shares)[call["qk_matmul_output_mode"]]]


@operator("ai.onnx.preview.FlexAttention")
def _flexible_attention(call: Call) -> Value:
    def modified(x: Term, attribute: str) -> Term:
        (y,) = call.follow(call[attribute], [x.value]) if call[attribute] else [x.value]
        return Term(call, y)

    query, heads = Term.given(call), call.value().shape[1]
    call.folding.spend([heads])
    key, value = (
        x.taken(1, [head * x.shape[1] // heads for head in range(heads)])
        for x in (Term.given(call, 1), Term.given(call, 2))
    )
    factor = 1 / math.sqrt(query.shape[3]) if call["scale"] is None else call["scale"]
    scores = modified(query.op("MatMul", key.moved(2, 3)) * factor, "score_mod")
    return modified(scores.op("Softmax", axis=-1), "prob_mod").op("MatMul", value).value
