"""Matrix products, and the attention that is made of them."""

import math
from dataclasses import replace

import numpy as np

from engine.formats.onnx_import.call import Call, floats, operator
from engine.formats.onnx_import.faults import require
from engine.formats.onnx_import.operators.arithmetic import combine
from engine.formats.onnx_import.operators.moving import joined, reshaped, taken
from engine.formats.onnx_import.steps import layer, linear, scale
from engine.formats.onnx_import.values import Known, Rows, Value, leader
from engine.kernels.dtypes import FLOAT32


def _swapped(x: Value) -> Value:
    """Its last two axes."""
    rank = len(x.shape)
    order = [*range(rank - 2), rank - 1, rank - 2]
    require(rank > 1)
    return x.transposed(order) if isinstance(x, Rows) else replace(x, array=x.array.transpose(order))


def product(call: Call, a: Value, b: Value) -> Value:
    if isinstance(a, Known) and isinstance(b, Known):
        call.folding.spend((*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *a.shape[-2:], b.shape[-1]))
        return Known(np.asarray(a.array @ b.array), a.source or b.source)
    if len(b.shape) == 1:
        y = product(call, a, reshaped(call, b, (*b.shape, 1)))
        return reshaped(call, y, y.shape[:-1])
    if isinstance(a, Rows) and isinstance(b, Known) and len(b.shape) == 2:
        x = floats(a).clear_of([a.rank - 1])
        require(b.array.dtype == FLOAT32, f"has {b.array.dtype} weights, and layers take float32")
        return x.holding(linear(x.link, b.array.T, source=b.source))
    if len(a.shape) == 1:
        y = product(call, reshaped(call, a, (1, *a.shape)), b)
        return reshaped(call, y, (*y.shape[:-2], y.shape[-1]))
    if isinstance(a, Known) and len(a.shape) == 2:
        return _swapped(product(call, _swapped(b), _swapped(a)))
    rank = max(len(a.shape), len(b.shape))
    x = floats(leader([a, b], [rank - 2, rank - 1]))
    return x.holding(layer("MatMul", x.beside(a), x.beside(b)))


def _scaled(call: Call, x: Value, factor: float) -> Value:
    if isinstance(x, Rows):
        return x.holding(scale(x.link, factor))
    if factor == 1:
        return x
    call.folding.spend(x.shape)
    return replace(x, array=x.array * FLOAT32.type(factor))


@operator("MatMul")
def _matmul(call: Call) -> Value:
    return product(call, *call.values())


@operator("Gemm")
def _gemm(call: Call) -> Value:
    a, b = (
        _swapped(call.value(which)) if call[f"trans{'AB'[which]}"] else call.value(which) for which in (0, 1)
    )
    y, beta = product(call, a, _scaled(call, b, call["alpha"])), call["beta"]
    if not call.has(2) or beta == 0:
        return y
    c = _scaled(call, call.value(2), beta)
    if isinstance(y, Known) and isinstance(c, Known):
        require(np.broadcast_shapes(y.shape, c.shape) == y.shape)
        return replace(y, array=y.array + c.array)
    if isinstance(y, Rows) and isinstance(c, Known) and y.link.step.kind == "Linear" and y.axis != y.rank - 1:
        step, bias = y.link.step, y.one_row_of(c.array)
        if bias.size == bias.shape[-1] and bias.dtype == FLOAT32:
            bias = np.broadcast_to(bias.reshape(-1), y.shape[-1:])
            return y.holding(linear(step.inputs[0], step.weights["weight"], bias, step.source))
    return combine("Add", y, c)


def _with_heads(call: Call, x: Value, heads: int) -> Value:
    """As rows × heads × length × features."""
    if len(x.shape) == 4:
        return x
    rows, length, width = x.shape
    y = reshaped(call, x, (rows, length, heads, width // heads))
    return (
        y.transposed((0, 2, 1, 3)) if isinstance(y, Rows) else replace(y, array=y.array.transpose(0, 2, 1, 3))
    )


def _mask(call: Call, queries: int, keys: int, past: int) -> list[Value]:
    masks = [call.value(3)] if call.has(3) else []
    if masks and isinstance(masks[0], Known) and masks[0].array.dtype == bool:
        call.folding.spend(masks[0].shape)
        masks = [Known(np.where(masks[0].array, 0, -np.inf).astype(FLOAT32))]
    for mask in masks:
        require(mask.shape[-1] == keys, "has a mask that is shorter than its keys")
        is_blind = isinstance(mask, Known) and np.isneginf(mask.array).all(-1).any()
        require(not is_blind, "has a mask that hides every key from a query")
    if call["is_causal"]:
        call.folding.spend((queries, keys))
        future = np.triu(np.full((queries, keys), -np.inf, FLOAT32), past + 1)
        if masks and isinstance(masks[0], Known):
            require(
                not np.isneginf(masks[0].array + future).all(-1).any(),
                "has a mask that hides every key from a query",
            )
        masks.append(Known(future))
    return [replace(mask, source="") if isinstance(mask, Known) else mask for mask in masks]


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
    scores = _scaled(call, product(call, query, _swapped(key)), factor)
    assert isinstance(scores, Rows)
    if cap := call["softcap"]:
        scores = scores.holding(scale(layer("Tanh", scale(scores.link, 1 / cap)), cap))
    for mask in _mask(call, scores.shape[2], scores.shape[3], past):
        scores = combine("Add", scores, mask)
    y = product(call, scores.holding(layer("Softmax", scores.link)), value)
    assert isinstance(y, Rows)
    if len(call.value().shape) == 3:
        y = y.transposed((0, 2, 1, 3)).reshaped((y.shape[0], y.shape[2], heads * y.shape[3]))
    return [y, *present]
