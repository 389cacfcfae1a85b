"""The Attention op, as its products. A pattern makes one layer of them where one fits."""

import math

import numpy as np

from engine.formats.onnx_import.call import Call, operator
from engine.formats.onnx_import.faults import require
from engine.formats.onnx_import.operators.arithmetic import combine
from engine.formats.onnx_import.operators.logic import ZERO, choose, compare
from engine.formats.onnx_import.operators.moving import joined, reshaped, taken, transposed
from engine.formats.onnx_import.operators.products import product, swapped
from engine.formats.onnx_import.steps import layer, scale
from engine.formats.onnx_import.values import Known, Rows, Value
from engine.kernels.dtypes import FLOAT32, Array

HIDDEN = np.array(-np.inf, FLOAT32)


def _with_heads(call: Call, x: Value, heads: int) -> Value:
    """As rows × heads × length × features."""
    if len(x.shape) == 4:
        return x
    rows, length, width = x.shape
    return transposed(reshaped(call, x, (rows, length, heads, width // heads)), (0, 2, 1, 3))


def _window(call: Call, queries: int, keys: int, past: int) -> Array:
    """What is added to the scores, for the keys that a query's position lets it see."""
    call.folding.spend((queries, keys))
    ahead = np.arange(keys) - np.arange(past, past + queries)[:, None]
    left, right = (call[f"{side}_window_size"] for side in ("left", "right"))
    left, right = (math.inf if size is None or size < 0 else size for size in (left, right))
    return np.where((-left <= ahead) & (ahead <= (0 if call["is_causal"] else right)), ZERO.array, HIDDEN)


def _masked(call: Call, scores: Rows, past: int) -> Rows:
    fixed, mask = (
        _window(call, scores.shape[2], scores.shape[3], past),
        call.value(3) if call.has(3) else None,
    )
    require(mask is None or mask.shape[-1] == scores.shape[3], "has a mask that is shorter than its keys")
    if isinstance(mask, Known):
        call.folding.spend(np.broadcast_shapes(mask.shape, fixed.shape))
        fixed = fixed + (np.where(mask.array, ZERO.array, HIDDEN) if mask.is_boolean else mask.array)
    elif mask is not None:
        scores = choose(mask, scores, Known(HIDDEN)) if mask.is_boolean else combine("Add", scores, mask)
    return combine("Add", scores, Known(fixed)) if fixed.any() else scores


@operator("Attention")
def _attention(call: Call) -> list[Value]:
    require(not call.has(6), "has a length for each row, which no layer takes")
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
    if call.has(3) or past or "left_window_size" in call.node.chosen:  # A query that sees no key gives zeros.
        shares = choose(compare("not_equal", shares, shares), ZERO, shares)
    y = product(call, shares, value)
    if len(call.value().shape) == 3:
        y = reshaped(call, transposed(y, (0, 2, 1, 3)), (y.shape[0], y.shape[2], heads * y.shape[3]))
    require(0 <= call["qk_matmul_output_mode"] < 4)
    return [y, *present, (raw, capped, scores, shares)[call["qk_matmul_output_mode"]]]
