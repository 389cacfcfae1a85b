"""Converts the parts of language models that ONNX has ops for, besides Attention, and their losses."""

import math

import numpy as np

from engine.formats.onnx_import.call import Call, operator
from engine.formats.onnx_import.errors import require
from engine.formats.onnx_import.operators.gathering import look_up, take_along
from engine.formats.onnx_import.operators.recurrent import check_unrolled
from engine.formats.onnx_import.operators.terms import Term
from engine.formats.onnx_import.values import Known, Value


def _fixed(call: Call, which: int) -> Term:
    """Returns an input that does not train, even if the file stores it."""
    value = call.value(which)
    return Term(call, Known(value.array) if isinstance(value, Known) else value)


def _in_heads(x: Term, heads: int) -> Term:
    require(heads > 0)
    return x.reshaped(*x.shape[:2], heads, x.shape[2] // heads)


@operator("RotaryEmbedding")
def _rotate(call: Call) -> Value:
    x, count = Term.given(call), call["num_heads"]
    heads = x if x.rank == 4 else _in_heads(x, count)
    width = call["rotary_embedding_dim"] or heads.shape[3]
    cos, sin = (
        (look_up(table, Term.given(call, 3), learns=False) if call.has(3) else table).unsqueezed(5 - x.rank)
        for table in (_fixed(call, 1), _fixed(call, 2))
    )
    require(2 * cos.shape[3] == width <= heads.shape[3])
    halves = (
        (range(0, width, 2), range(1, width, 2))
        if call["interleaved"]
        else (range(width // 2), range(width // 2, width))
    )
    first, second = (heads.taken(3, half) for half in halves)
    y = (first * cos - second * sin).joined(3, first * sin + second * cos)
    y = y.taken(3, np.argsort([*halves[0], *halves[1]]).tolist())
    return y.joined(3, heads.taken(3, range(width, heads.shape[3]))).reshaped(*x.shape).value


@operator("CausalConvWithState")
def _causal_convolution(call: Call) -> list[Value]:
    x, filters, dilation = Term.given(call), Term.given(call, 1), call["dilation"] or 1
    require(x.rank == 3 and call["activation"] in ("none", "silu", "swish"))
    shape = (*x.shape[:2], (filters.shape[2] - 1) * dilation)
    past = Term.given(call, 3) if call.has(3) else x.filled(0, shape)
    require(past.shape == shape)
    whole, bias = past.joined(2, x), [Term.given(call, 2)] if call.has(2) else []
    y = whole.op("Conv", filters, *bias, group=x.shape[1], dilations=[dilation])
    y = y if call["activation"] == "none" else y * y.op("Sigmoid")
    return [y.value, whole.taken(2, range(x.shape[2], whole.shape[2])).value]


@operator("LinearAttention")
def _linear_attention(call: Call) -> list[Value]:
    """Unrolls linear attention, whose state is rows × heads × key features × value features."""
    rule, groups = call["update_rule"], call["kv_num_heads"]
    require(rule in ("linear", "gated", "delta", "gated_delta"))
    require((call.has(4), call.has(5)) == ("gated" in rule, "delta" in rule))
    call.read.add("chunk_size")  # a hint for speed
    query, key = _in_heads(Term.given(call), call["q_num_heads"]), _in_heads(Term.given(call, 1), groups)
    if heads := call["v_num_heads"]:
        require(query.shape[2] == groups and heads % groups == 0)
        call.folding.spend([heads])
        query, key = (x.taken(2, [head * groups // heads for head in range(heads)]) for x in (query, key))
    rows, length, heads, width = key.shape
    check_unrolled(length)
    value = _in_heads(Term.given(call, 2), heads)
    query = query.reshaped(rows, length, heads, query.shape[2] // heads, width)
    state = Term.given(call, 3) if call.has(3) else value.filled(0, (rows, heads, width, value.shape[3]))
    outputs, states = [], []
    for step in range(length):
        k, v = (x.at(1, step).unsqueezed(2) for x in (key, value))
        if call.has(4):
            state = state * _in_heads(Term.given(call, 4), heads).at(1, step).unsqueezed(3).op("Exp")
        if call.has(5):
            v = (v - k.op("MatMul", state)) * Term.given(call, 5).at(1, step).unsqueezed(2, 3)
        state = state + k.moved(2, 3) * v
        states.append(state.unsqueezed(1))
        outputs.append(query.at(1, step).op("MatMul", state).unsqueezed(1))
    y = Term.joined(outputs[0], 1, *outputs[1:]) * (call["scale"] or 1 / math.sqrt(width))
    y = y.reshaped(rows, length, math.prod(y.shape[2:]))
    return [y.value, state.value, states[0].joined(1, *states[1:]).value]


@operator("GroupedMatMul")
def _chosen_products(call: Call) -> Value:
    """Computes every group's product, and keeps for each row those of the groups that it chose."""
    x, weights, chosen = (Term.given(call, which) for which in range(3))
    require((x.rank, weights.rank, chosen.rank) == (2, 3, 2))
    weights = weights if call["transB"] else weights.moved(1, 2)
    groups, width, size = weights.shape
    y = x.op("MatMul", weights.reshaped(groups * width, size).moved(0, 1))
    if call.has(3):
        y = y + Term.given(call, 3).reshaped(groups * width)
    return take_along(y.reshaped(x.shape[0], groups, width), chosen.unsqueezed(2), 1).value


@operator("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
def _loss(call: Call) -> list[Value]:
    scores, labels, ignored = Term.given(call), Term.given(call, 1), call["ignore_index"]
    require(call["reduction"] in ("none", "sum", "mean"))
    if call.op == "SoftmaxCrossEntropyLoss":
        scores = scores.moved(1, -1).op("LogSoftmax", axis=-1).moved(-1, 1)
    is_ignored = labels < labels if ignored is None else labels.equals(ignored)
    labels = labels.unless(is_ignored, 0)
    weights = look_up(_fixed(call, 2), labels, learns=False) if call.has(2) else scores.like(1)
    weights = weights.unless(is_ignored, 0)
    y = (-take_along(scores, labels.unsqueezed(1), 1).reshaped(*labels.shape) * weights).unless(is_ignored, 0)
    if call["reduction"] != "none":
        y = y.reduced("Sum") / weights.reduced("Sum") if call["reduction"] == "mean" else y.reduced("Sum")
    return [y.value, scores.value]
