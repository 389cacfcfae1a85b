"""Traces a training step on a share of the batch, in two halves with the sum over shares between them."""

import itertools
from collections.abc import Collection, Mapping
from typing import NamedTuple

from engine import ops
from engine.core.gradients import gradients
from engine.core.graph import Graph, Share
from engine.core.op import Assign
from engine.core.tensor import Tensor
from engine.core.variable import Variable
from engine.kernels.dtypes import FLOAT32, FLOAT64, INT64
from engine.kernels.plan import ALIGNMENT
from engine.train.batch_order import Lengths
from engine.train.step import StepGraph


def share_of(rows: int, rank: int, replicas: int, *, minimum: int = 1) -> tuple[Share, float]:
    """Returns a replica's rows and what they count for. All take the whole of a batch too small to cut."""
    if rows < minimum * replicas:
        return Share(0, rows, rows), 1 / replicas
    first, end = (rows * each // replicas for each in (rank, rank + 1))
    return Share(first, end - first, rows), (end - first) / rows


class GradientBucket:
    """Holds all that a step adds up, side by side so that it travels between replicas as one array."""

    def __init__(
        self,
        gradients_of: Mapping[str, Variable],
        statistics: Mapping[str, Variable],
        *,
        accumulates: bool = False,
        parts: Collection[str] = (),
    ) -> None:
        self.scope = "(accumulation)" if accumulates else "(replicas)"
        # A variable, so that micro-batches of one size share a plan. It is 0 between steps.
        self.rows_done = Variable((), INT64, name="rows_done") if accumulates else None
        scalar, line = Variable(()), ALIGNMENT // FLOAT32.itemsize
        likes = [scalar, scalar, *gradients_of.values(), *statistics.values(), *[scalar] * len(parts)]
        *starts, size = itertools.accumulate((-(-like.size // line) * line for like in likes), initial=0)
        self.whole = Variable((size,), name="(replicas)")
        self.starts = {
            Variable.over(self.whole.storage[start : start + like.size], like): start
            for like, start in zip(likes, starts, strict=True)
        }
        self.loss, self.accuracy, *rest = self.starts
        self.gradients = dict(zip(gradients_of, rest, strict=False))
        self.statistics = dict(zip(statistics.values(), rest[len(gradients_of) :], strict=False))
        self.parts = dict(zip(parts, rest[len(gradients_of) + len(statistics) :], strict=True))


class Filling(NamedTuple):
    """Holds the assignments that put a share's part into the bucket, and the places that they fill."""

    assignments: list[Tensor]
    places: Collection[Variable]


def trace_filling(
    step: StepGraph,
    bucket: GradientBucket,
    seed: int,
    stride: int,
    share: Share,
    weight: float,
    lengths: Lengths,
) -> Filling:
    """Traces a share's gradients. If the bucket accumulates, each run adds those of the next rows."""
    with step.new_graph(seed, share).as_default() as graph:
        done = graph.share_offset = bucket.rows_done
        filled = _contributions(step, graph, bucket, stride, share, weight, lengths)
        with graph.name_scope(bucket.scope):
            values = {place: value.astype(FLOAT32) for place, value in filled.items()}
            if done is not None:
                values = {place: ops.where(done > 0, place, 0) + value for place, value in values.items()}
                values[done] = done + share.rows
            return Filling([ops.assign(place, value) for place, value in values.items()], filled.keys())


def trace_updating(
    step: StepGraph, bucket: GradientBucket, seed: int, filled: Collection[Variable], rows: int
) -> list[Tensor]:
    """Traces the update from a bucket that holds the sums over a whole batch of so many rows."""
    with step.new_graph(seed).as_default() as graph:
        with graph.name_scope("(loss)"):
            accuracy = bucket.accuracy.astype(FLOAT64) if bucket.accuracy in filled else None
            tallies = step.tally(bucket.loss, bucket.parts, accuracy, rows)
        with graph.name_scope(bucket.scope):
            means = [ops.assign(own, mean) for own, mean in bucket.statistics.items() if mean in filled]
            rewind = [] if bucket.rows_done is None else [ops.assign(bucket.rows_done, 0)]
        grads = {name: grad for name, grad in bucket.gradients.items() if grad in filled}
        updates, counters = step.update(grads)
    return [*tallies, *means, *rewind, *updates, *counters]


def _contributions(
    step: StepGraph,
    graph: Graph,
    bucket: GradientBucket,
    stride: int,
    share: Share,
    weight: float,
    lengths: Lengths,
) -> dict[Variable, Tensor]:
    with graph.name_scope("(batch)"):
        start = share.first if bucket.rows_done is None else bucket.rows_done + share.first
        inputs, targets = step.batch(step.row_numbers(stride, share.rows, start), lengths)
        all_targets = step.targets(step.row_numbers(stride, share.whole))
    activations = step.activations(inputs, targets)
    outputs = dict(zip(step.network.output_shapes, activations[""], strict=True))
    with graph.name_scope("(loss)"):
        total, parts = step.loss(activations, targets, all_targets, weight)
        filled: dict[Variable, Tensor] = {bucket.loss: total}
        filled |= {place: parts[name] * weight for name, place in bucket.parts.items()}
        if (accuracy := step.accuracy(outputs, targets)) is not None:
            filled[bucket.accuracy] = accuracy * weight
    grads = gradients(total, list(step.updater.params.values()))
    filled |= {
        place: grad for place, grad in zip(bucket.gradients.values(), grads, strict=True) if grad is not None
    }
    assigned = {
        node.inputs[0]: node.outputs[0] for node in graph.nodes.values() if isinstance(node.op, Assign)
    }
    with graph.name_scope(bucket.scope):
        return filled | {
            place: assigned[own] * weight for own, place in bucket.statistics.items() if own in assigned
        }
