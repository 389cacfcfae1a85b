"""Traces a network on a few new tokens, with what it worked out for the earlier ones kept in variables."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from engine import ops
from engine.core.dispatch import apply
from engine.core.tensor import Tensor
from engine.core.variable import Variable
from engine.kernels.dtypes import Shape
from engine.layers.attention import MultiheadAttention
from engine.layers.call import Call
from engine.layers.embedding import PositionalEmbedding
from engine.layers.layer import Layer
from engine.layers.network import Network
from engine.layers.recurrent import Recurrent
from engine.ops.attention import OVER_KEYS
from engine.ops.einsum import Contract

# Keys are kept with their positions last, so that a query's scores are whole vectors.
_SCORES = Contract("bqhd", "bhdk", "bhqk")

Cache = dict[tuple[Layer, str], Variable]


class Step:
    """A step reads `count` tokens, which stand at `start` and after. Any further ones are padding."""

    def __init__(self, cache: Cache, context: int, start: Tensor, count: Tensor) -> None:
        self._cache, self._context, self._start, self.count = cache, context, start, count
        self.updates: list[Tensor] = []

    def trace(self, network: Network, tokens: Tensor) -> Tensor:
        """Returns the logits for these tokens, and lists the cache's assignments in `updates`."""
        rules: dict[type[Layer], Callable[..., Any]] = {
            MultiheadAttention: self._attention,
            PositionalEmbedding: self._positions,
            Recurrent: self._recurrence,
        }
        forwards: dict[Layer, Callable[..., Any]] = {
            layer: partial(rule, layer)
            for _, layer in network.eval().named_layers()
            for kind, rule in rules.items()
            if isinstance(layer, kind)
        }
        with Call(network, keeps_shapes=True, forwards=forwards).open():
            logits: Tensor = network(tokens)
        return logits

    def _kept(self, layer: Layer, name: str, shape: Shape, like: Tensor) -> Variable:
        return self._cache.setdefault((layer, name), Variable(shape, like.dtype))

    def _assigned(self, variable: Variable, value: Tensor) -> Tensor:
        self.updates.append(ops.assign(variable, value))
        return self.updates[-1]

    def _positions(self, layer: PositionalEmbedding, x: Tensor) -> Tensor:
        table = layer.table(self._context, x.shape[2])
        return x + ops.gather(table, self._start + ops.arange(x.shape[1]))

    def _attention(self, layer: MultiheadAttention, *inputs: Tensor) -> Tensor:
        query, key, value = layer.heads(inputs)
        keys = self._appended(layer, "keys", key, (0, 2, 3, 1))
        values = self._appended(layer, "values", value, (0, 1, 2, 3))
        places = (self._start + ops.arange(query.shape[1])).reshape((-1, 1))
        scores = apply(_SCORES, query, keys) * (1 / math.sqrt(query.shape[-1]))
        shares = ops.softmax(ops.where(ops.arange(self._context) <= places, scores, -math.inf))
        result: Tensor = layer.out_proj(apply(OVER_KEYS, shares, values).reshape(inputs[0].shape))
        return result

    def _appended(self, layer: Layer, name: str, new: Tensor, axes: tuple[int, ...]) -> Tensor:
        """Returns the cache with the new positions in it. Later ones hold what no query sees."""
        offsets, (_, length, *head) = ops.arange(self._context) - self._start, new.shape
        if length > 1:
            new = ops.gather(new.reshape((length, *head)), offsets).reshape((1, self._context, *head))
        is_new, new = (offsets >= 0).reshape((1, -1, 1, 1)).transpose(axes), new.transpose(axes)
        kept = self._kept(layer, name, tuple((1, self._context, *head)[axis] for axis in axes), new)
        return self._assigned(kept, ops.where(is_new, new, kept))

    def _recurrence(self, layer: Recurrent, x: Tensor) -> list[Tensor]:
        steps, is_real = x.transpose((1, 0, 2)), (ops.arange(x.shape[1]) < self.count).reshape((-1, 1, 1))
        for level in range(layer.num_layers):
            kept = [self._kept(layer, f"{level}.{n}", (1, layer.hidden_size), x) for n in range(layer.states)]
            start = [ops.where(self._start > 0, state, 0) for state in kept]
            steps, finals = layer.run_level(f"l{level}", steps, [is_real], start)
            for state, final in zip(kept, finals, strict=True):
                self._assigned(state, final)
        return [steps.transpose((1, 0, 2)), finals[0]]
