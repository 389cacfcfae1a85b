"""Computes scaled dot-product attention. Long sequences go in blocks, and never hold all their scores."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from engine.core import reduce
from engine.core.dispatch import apply, tensor
from engine.core.elementwise import exp, log, stop_gradient, where
from engine.core.graph import get_default_graph
from engine.core.op import Op, Spec
from engine.core.shape import Reshape
from engine.core.tensor import Node, Tensor
from engine.kernels.buffer import Buffer
from engine.kernels.dtypes import BOOL, INT32
from engine.ops.einsum import Contract
from engine.ops.fused_attention import FusedAttention
from engine.ops.indexing import arange
from engine.ops.normalization import softmax
from engine.ops.random import Draw, random_by_row, random_key, share_offsets
from engine.ops.scan import scan
from engine.ops.slicing import narrow, pad
from engine.plan import Program

MAX_SCORES_KEPT = 512 * 512  # for one head of one row
MAX_SCORES_FUSED = 2048 * 2048  # likewise; a library is given the whole mask
BLOCK_LENGTH = 128  # positions

# Rows, queries or keys, heads, and a head's features.
SCORES = Contract("bqhd", "bkhd", "bhqk")
OVER_KEYS = Contract("bhqk", "bkhd", "bqhd")
OVER_QUERIES = Contract("bhqk", "bqhd", "bkhd")


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    real_keys: Tensor | None,
    is_causal: bool,
    dropout: float,
    full_scores: int = 0,
) -> Tensor:
    """Returns the attention over tensors of rows × positions × heads × features.

    Only the keys that `real_keys` marks are seen. Where the sequences are cut short, `full_scores` is how
    many scores their full length gives.
    """
    # Fresh tensors, since the gradient of each must be its own even where all three are one.
    query, key, value = (apply(Reshape(x.shape), x) for x in (query, key, value))
    queries, keys = query.shape[1], key.shape[1]
    first_real = real_keys and 0 - reduce.max(where(real_keys, 0 - arange(keys), -(2**31)), 1)
    # cuDNN would draw other dropout masks than every other backend.
    may_fuse = not dropout and queries * keys <= MAX_SCORES_FUSED
    # A batch that is cut short must not need more memory than the full length, which was budgeted.
    is_long = queries * keys > (
        min(BLOCK_LENGTH**2, MAX_SCORES_KEPT) if full_scores > MAX_SCORES_KEPT else MAX_SCORES_KEPT
    )
    visible = None
    if may_fuse or not is_long:
        visible = _visible(arange(queries), arange(keys), real_keys, first_real, is_causal)
    if is_long:
        real = real_keys or reduce.broadcast_to(tensor(True, BOOL), key.shape[:2])
        first_real = first_real or reduce.broadcast_to(tensor(0, "int64"), key.shape[:1])
        share = get_default_graph().share
        op = Attended(is_causal, dropout, share.first if share else 0)
        result = op.blockwise(
            query,
            key,
            value,
            real,
            first_real,
            random_key() if dropout else tensor(0, INT32),
            *share_offsets(),
        )
    else:
        shares = softmax(_scores(query, key, visible))
        result = apply(
            OVER_KEYS, _dropped(shares, random_by_row(shares.shape), dropout) if dropout else shares, value
        )
    masks = [visible] if visible and real_keys else []
    return apply(FusedAttention(is_causal), result, query, key, value, *masks) if may_fuse else result


def _visible(
    query_at: Tensor, key_at: Tensor, real_keys: Tensor | None, first_real: Tensor | None, is_causal: bool
) -> Tensor | None:
    visible = real_keys and real_keys.reshape((real_keys.shape[0], 1, 1, -1))
    if is_causal:
        query_at = query_at.reshape((-1, 1))
        visible = where(visible, key_at <= query_at, False) if visible else key_at <= query_at
        # A query with only padding before it would see nothing at all, so it sees the first key.
        if first_real:
            visible = where(query_at < first_real.reshape((-1, 1, 1, 1)), key_at < 1, visible)
    return visible


def _scores(query: Tensor, key: Tensor, visible: Tensor | None) -> Tensor:
    scores = apply(SCORES, query, key) * (1 / math.sqrt(query.shape[-1]))
    return where(visible, scores, -math.inf) if visible else scores


def _dropped(shares: Tensor, draws: Tensor, dropout: float) -> Tensor:
    return where(draws < dropout, 0, shares * (1 / (1 - dropout) if dropout < 1 else 0.0))


class _Pairs(NamedTuple):
    """Holds the scores of some queries against some keys, and the dropout that falls on them."""

    scores: Tensor
    drop: Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Attended(Op):
    """Passes on the result of `blockwise`, with a gradient that works the scores out again."""

    is_causal: bool
    dropout: float
    first_row: int
    """This counts in the whole batch, of which a replica has a share."""

    def infer(self, result: Spec, *others: Spec) -> Spec:
        return result

    def lower(self, program: Program, result: Buffer, *others: Buffer) -> Buffer:
        return result

    def blockwise(self, query: Tensor, key: Tensor, value: Tensor, real: Tensor, *shared: Tensor) -> Tensor:
        def step(query_at: Tensor, block: Tensor, value: Tensor, *rest: Tensor) -> list[Tensor]:
            scores, drop = self._pairs(query.shape[1], key.shape[1], query_at, block, *rest)
            greatest = reduce.max(scores, -1, keepdims=True)
            powers = exp(scores - greatest)
            total = reduce.sum(powers, -1, keepdims=True)
            log_total = (greatest + log(total)).reshape(scores.shape[:3]).transpose((0, 2, 1))
            return [apply(OVER_KEYS, drop(powers * (1 / total)), value), log_total]

        results = _by_blocks(step, [query], [value, arange(key.shape[1]), key, real, *shared])
        return apply(self, *map(stop_gradient, results), query, key, value, real, *shared)

    def gradients(
        self, node: Node, grads: Sequence[Tensor | None], wanted: Sequence[bool]
    ) -> list[Tensor | None]:
        """Takes a pass by queries and one by keys, since a scan would keep a sum for each step."""
        (result, log_total, query, key, value, real, *shared), grad = node.inputs, grads[0]
        assert grad is not None
        lengths, scale = (query.shape[1], key.shape[1]), 1 / math.sqrt(query.shape[-1])
        by_query, by_key = [query, grad, log_total, reduce.sum(grad * result, -1)], [key, value, real]

        def slopes(
            queries: Sequence[Tensor], keys: Sequence[Tensor], shared: Sequence[Tensor]
        ) -> tuple[Tensor, Tensor]:
            """Returns the shares after dropout, and the gradient of the scores."""
            (query_at, query, grad, log_total, shift), (key_at, key, value, real) = queries, keys
            scores, drop = self._pairs(*lengths, query_at, query, key_at, key, real, *shared)
            shares = exp(scores - _beside_scores(log_total))
            return drop(shares), shares * (drop(apply(SCORES, grad, value)) - _beside_scores(shift)) * scale

        def query_step(*given: Tensor) -> list[Tensor]:
            queries, keys = given[:5], given[5:9]
            return [apply(OVER_KEYS, slopes(queries, keys, given[9:])[1], keys[1])]

        def key_step(*given: Tensor) -> list[Tensor]:
            keys, queries = given[:4], given[4:9]
            shares, slope = slopes(queries, keys, given[9:])
            return [apply(OVER_QUERIES, slope, queries[1]), apply(OVER_QUERIES, shares, queries[2])]

        found = _by_blocks(query_step, by_query, [arange(lengths[1]), *by_key, *shared])
        found += _by_blocks(key_step, by_key, [arange(lengths[0]), *by_query, *shared])
        return [None, None, *found, None, *(None for _ in shared)]

    def _pairs(self, queries: int, keys: int, *tensors: Tensor) -> _Pairs:
        query_at, query, key_at, key, real, first_real, seed, *offset = tensors
        scores = _scores(query, key, _visible(query_at, key_at, real, first_real, self.is_causal))
        if not self.dropout:
            return _Pairs(scores, lambda shares: shares)
        heads = arange(math.prod(scores.shape[:2])).reshape((*scores.shape[:2], 1, 1))
        if first_row := sum(offset, self.first_row):
            heads = heads + first_row * scores.shape[1]
        positions = (heads * queries + query_at.reshape((-1, 1))) * keys + key_at
        draws = apply(Draw(), positions.astype(INT32), seed)
        return _Pairs(scores, lambda shares: _dropped(shares, draws, self.dropout))


def _beside_scores(by_query: Tensor) -> Tensor:
    turned = by_query.transpose((0, 2, 1))
    return turned.reshape((*turned.shape, 1))


def _by_blocks(
    step: Callable[..., list[Tensor]], sequences: Sequence[Tensor], constants: Sequence[Tensor]
) -> list[Tensor]:
    """Calls `step(positions, *blocks, *constants)` along axis 1, and joins the results along it."""
    rows, length = sequences[0].shape[:2]
    count = -(-length // BLOCK_LENGTH)
    size = -(-length // count)

    def swapped(x: Tensor) -> Tensor:
        return x.transpose((1, 0, *range(2, x.ndim)))

    def cut(x: Tensor) -> Tensor:
        padding = [(0, 0), (0, count * size - length), *[(0, 0)] * (x.ndim - 2)]
        return swapped(pad(x, padding).reshape((rows, count, size, *x.shape[2:])))

    positions = arange(count * size).reshape((count, size))
    _, stacks = scan(step, [], [positions, *map(cut, sequences)], constants)
    return [narrow(swapped(stack).reshape((rows, -1, *stack.shape[3:])), 1, 0, length) for stack in stacks]
