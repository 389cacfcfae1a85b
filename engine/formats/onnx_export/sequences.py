"""Overrides the export of embeddings, recurrence and attention, with their masks spelled out."""

import math
from typing import Any

import numpy as np

from engine import layers
from engine.formats.onnx_export.builder import Builder, Operand, Value, overrides
from engine.formats.onnx_export.op_rules import project
from engine.layers.attention import SEPARATE_WEIGHTS
from engine.layers.recurrent import Recurrent

# Which of PyTorch's gates each of ONNX's is.
_GATES = {"RNN": [0], "LSTM": [0, 3, 1, 2], "GRU": [1, 0, 2]}
_ZERO, _ONE = np.array(0, np.int64), np.array(1, np.int64)


@overrides("Embedding", "CategoryEmbedding", any_dtype=True)
def _embedding(g: Builder, layer: layers.Embedding | layers.CategoryEmbedding, tokens: Value) -> str:
    return g.op("Gather", layer.weight, tokens)


def padding_mask(g: Builder, layer: layers.Embedding, tokens: Value) -> str:
    """Marks the real positions. A row that is all padding keeps its first position."""
    real = g.op("Not", g.op("Equal", tokens, layer.padding_token))
    is_empty = g.op("Equal", g.op("ReduceSum", g.cast(real, np.int64), [1]), _ZERO)
    return g.op("Or", real, g.op("And", is_empty, np.arange(tokens.shape[0]) == 0))


@overrides(*_GATES)
def _recurrent(g: Builder, layer: Recurrent, x: Value) -> list[str]:
    if x.mask is None:
        return _stack(g, layer, x.name, None)
    # ONNX skips only the end of a row, so the real positions move to the front, and back afterwards.
    real, padding = g.cast(x.mask, np.int64), g.cast(g.op("Not", x.mask), np.int64)
    lengths = g.op("ReduceSum", real, [1])
    before_real, before_padding = (g.op("CumSum", flags, _ONE, exclusive=1) for flags in (real, padding))
    places = g.op("Unsqueeze", g.op("Where", x.mask, before_real, g.op("Add", lengths, before_padding)), [2])
    packed = g.op("ScatterElements", x, g.op("Expand", places, [1, *x.shape]), x, axis=1)
    sequence, final = _stack(g, layer, packed, g.cast(g.op("Squeeze", lengths, [1]), np.int32))
    spread = g.op("GatherElements", sequence, g.op("Expand", places, [1, *g.result]), axis=1)
    return [g.op("Where", g.op("Unsqueeze", x.mask, [2]), spread, 0), final]


def _stack(g: Builder, layer: Recurrent, x: str, lengths: str | None) -> list[str]:
    kind, size, directions = type(layer).__name__, layer.hidden_size, 1 + layer.bidirectional
    rows = np.arange(layer.gates * size).reshape(-1, size)[_GATES[kind]].ravel()
    settings: dict[str, Any] = {"hidden_size": size}
    settings["direction"] = "bidirectional" if layer.bidirectional else "forward"
    if isinstance(layer, layers.RNN):
        settings["activations"] = [layer.nonlinearity.title()] * directions
    elif isinstance(layer, layers.GRU):
        settings["linear_before_reset"] = 1

    def by_direction(name: str) -> str:
        parts = [g.op("Unsqueeze", getattr(layer, name + end), [0]) for end in ("", "_reverse")[:directions]]
        return g.op("Gather", g.op("Concat", *parts, axis=0), rows, axis=1)

    steps = g.op("Transpose", x, perm=[1, 0, 2])
    for level in range(layer.num_layers):
        weights = [by_direction(f"weight_{side}_l{level}") for side in ("ih", "hh")]
        biases = [by_direction(f"bias_{side}_l{level}") for side in ("ih", "hh") if layer.bias]
        bias = g.op("Concat", *biases, axis=1) if biases else None
        steps, final = g.ops(kind, 2, steps, *weights, bias, lengths, **settings)
        steps = g.op("Reshape", g.op("Transpose", steps, perm=[0, 2, 1, 3]), [0, 0, directions * size])
    final = g.reshape(g.op("Transpose", final, perm=[1, 0, 2]), [directions * size])
    return [g.op("Transpose", steps, perm=[1, 0, 2]), final]


@overrides("MultiheadAttention")
def _attention(g: Builder, layer: layers.MultiheadAttention, *inputs: Value) -> str:
    query, key, value = (inputs * 3)[:3]
    heads, width = layer.num_heads, query.shape[1]
    joint, bias = layer.optional("in_proj_weight"), layer.optional("in_proj_bias")
    weights = g.ops("Split", 3, joint) if joint else [getattr(layer, name) for name in SEPARATE_WEIGHTS]
    biases: list[Operand] = [*g.ops("Split", 3, bias)] if bias else [None] * 3
    queries, keys, values = (
        g.op("Transpose", g.reshape(project(g, x, *own), (x.shape[0], heads, width // heads)), perm=order)
        for x, order, *own in zip(
            (query, key, value), ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]), weights, biases, strict=True
        )
    )
    scores = g.op("Mul", g.op("MatMul", queries, keys), 1 / math.sqrt(width // heads))
    if visible := _visible(g, query.shape[0], key, layer.is_causal):
        scores = g.op("Where", visible, scores, -math.inf)
    gathered = g.op("Transpose", g.op("MatMul", g.op("Softmax", scores, axis=-1), values), perm=[0, 2, 1, 3])
    return project(
        g, g.reshape(gathered, query.shape), layer.out_proj.weight, layer.out_proj.optional("bias")
    )


def _visible(g: Builder, queries: int, key: Value, is_causal: bool) -> str | None:
    """Returns which keys each query sees, or None for all."""
    real = key.mask and g.op("Unsqueeze", key.mask, [1, 2])
    if not is_causal:
        return real
    key_at = np.arange(key.shape[0], dtype=np.int64)
    earlier = g.op("LessOrEqual", key_at, np.arange(queries, dtype=np.int64)[:, np.newaxis])
    if real is None:
        return earlier
    # A query with only padding before it would see nothing at all, so it sees the first key.
    visible = g.op("And", real, earlier)
    is_blind = g.op("Equal", g.op("ReduceSum", g.cast(visible, np.int64), [3]), _ZERO)
    return g.op("Or", visible, g.op("And", is_blind, key_at == 0))
