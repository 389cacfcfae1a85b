"""Makes length buckets: texts of like length share a batch, which is cut after the longest of them.

The buckets follow from the network and the data alone, so all backends, replicas and resumed runs agree.
"""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engine.core.graph import Graph
from engine.core.tensor import BATCH
from engine.kernels.dtypes import Array
from engine.layers.masks import padding_tokens
from engine.layers.network import Network
from engine.train.batch_order import BatchOrder, BatchShape, Epoch, Lengths
from engine.train.examples import Examples

MAX_BUCKETS = 4
# Multiples of 8, which a GPU's fused attention needs. There are few, so that compiled kernels are met again.
BUCKET_LENGTHS = (8, *(factor << shift for shift in range(3, 24) for factor in (2, 3)))
MIN_SAVED_SHARE = 0.04  # of the padded work, by each bucket

# In a large network, padding costs so much that it pays to follow the texts' lengths closely.
MIN_LARGE_POSITION_WORK = 2 * 10**6
MIN_ROWS_FOR_FINE = 256  # Small requests should meet the few plans that earlier ones have compiled.
MAX_FINE_BUCKETS = 12
FINE_LENGTHS = tuple(factor << shift for shift in range(1, 23) for factor in (4, 5, 6, 7))
MIN_SAVED_WORK = 10**10  # by each bucket in one pass, however many follow, as its plan is slow to make
WORK_PER_BATCH = 10**10  # A CPU is no faster on a larger batch of predictions.

# Work is counted in multiply-adds of a forward pass. These are rough, and only decide whether a bucket pays.
WORK_PER_VALUE = 8  # that a layer writes
WORK_PER_UPDATE = 8  # of one weight
WORK_PER_COMPILE = 10**10
USUAL_EPOCHS = 10  # A job's own number can be raised later, which must not change its batches.

_ROWS_AT_ONCE = 1 << 12


@dataclass(frozen=True)
class Buckets:
    lengths: list[Lengths]
    """This says what each bucket keeps of the Inputs, from the shortest bucket to the longest."""
    of_rows: Array
    """This has the first bucket that holds each row, in the order of the examples' rows."""


class Group(NamedTuple):
    """Holds the places of the rows that are predicted at the same lengths."""

    lengths: Lengths
    places: Array
    batch_size: int


class Bucketer:
    """Sorts examples into buckets for one network."""

    def __init__(self, network: Network) -> None:
        self._padding = padding_tokens(network)
        self._full = {name: network.input_shapes[name][0] for name in self._padding}
        self._max_length = max(self._full.values(), default=0)
        self._row_work = self._position_work = 0.0
        if self._max_length > BUCKET_LENGTHS[0]:
            self._row_work = _row_work(network, self._full)
            saved = self._row_work - _row_work(network, dict.fromkeys(self._full, BUCKET_LENGTHS[0]))
            self._position_work = saved / (self._max_length - BUCKET_LENGTHS[0])
        self._is_large = self._position_work >= MIN_LARGE_POSITION_WORK

    def buckets(self, examples: Examples, passes: int, other_work: float = 0) -> Buckets | None:
        """Returns the buckets that repay their compiling in so many passes over the rows, if any do.

        `other_work` is that of a pass besides the network's own.
        """
        if self._position_work <= 0:
            return None
        is_fine = self._is_large and len(examples.row_numbers()) >= MIN_ROWS_FOR_FINE
        steps = bucket_steps(self._max_length, FINE_LENGTHS if is_fine else BUCKET_LENGTHS)
        needed = steps[np.searchsorted(steps, self._text_lengths(examples))]
        price = max(WORK_PER_COMPILE / passes, MIN_SAVED_SHARE * (len(needed) * self._row_work + other_work))
        price, count = (MIN_SAVED_WORK, MAX_FINE_BUCKETS) if self._is_large else (price, MAX_BUCKETS)
        chosen = _cheapest_lengths(needed, self._max_length, price / self._position_work, count)
        if chosen == (self._max_length,):
            return None
        cuts = [
            tuple((name, length) for name, full in self._full.items() if length < full) for length in chosen
        ]
        return Buckets(cuts, np.searchsorted(chosen, needed))

    def groups(self, buckets: Buckets, batch_size: int, *, on_cpu: bool) -> list[Group]:
        """Returns the rows to predict at each length. Shorter texts fill a large network's last batches."""
        waiting, groups = np.argsort(-buckets.of_rows, kind="stable"), []
        for number, lengths in reversed(list(enumerate(buckets.lengths))):
            count, size = int((buckets.of_rows[waiting] == number).sum()), batch_size
            if self._is_large and on_cpu:
                length = max(dict(lengths).get(name, full) for name, full in self._full.items())
                size = min(size, max(1, int(WORK_PER_BATCH // (length * self._position_work))))
                count += -count % size if count > size else 0
            if count:
                groups.append(Group(lengths, waiting[:count], size))
                waiting = waiting[count:]
        return groups

    def _text_lengths(self, examples: Examples) -> Array:
        """Returns for each row how many positions reach to its last token, in the longest of its texts."""
        rows = examples.row_numbers()
        lengths = np.zeros(len(rows), np.int64)
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            for name, padding in self._padding.items():
                ends = text_lengths(examples.inputs[name][rows[part]], padding)
                lengths[part] = np.maximum(lengths[part], ends)
        return lengths


def bucket_steps(full: int, offered: Iterable[int] = BUCKET_LENGTHS) -> Array:
    """Returns the lengths that a bucket may have, up to that of the whole padded text."""
    return np.array([*(length for length in offered if length < full), full])


def text_lengths(tokens: Array, padding: int) -> Array:
    """Returns for each row of tokens how many positions reach to the last that is not padding."""
    is_real = tokens != padding
    return np.where(is_real.any(1), tokens.shape[1] - is_real[:, ::-1].argmax(1), 0)


def _row_work(network: Network, lengths: dict[str, int]) -> float:
    with Graph().as_default() as graph:
        calls = network.calls(*network.placeholders(BATCH, lengths))
    values = sum(output.size for output in {output for call in calls for output in call.outputs})
    products = sum(node.op.multiply_adds(node) for node in graph.nodes.values())
    return (products + WORK_PER_VALUE * values) / BATCH


def _cheapest_lengths(needed: Array, full: int, price: float, max_buckets: int) -> tuple[int, ...]:
    """Returns the buckets that take the fewest positions in all, where each one adds `price` to those."""
    lengths, counts = np.unique(needed, return_counts=True)
    within = dict(zip([0, *lengths.tolist(), full], [0, *counts.cumsum().tolist(), len(needed)], strict=True))
    # By its longest bucket, the cheapest choice for the rows that fit that. Each round allows one more.
    best: dict[int, tuple[float, tuple[int, ...]]] = {0: (0.0, ())}
    for _ in range(max_buckets):
        best |= {
            length: min(
                (cost + length * (rows - within[last]) + (price if length < full else 0), (*chosen, length))
                for last, (cost, chosen) in best.items()
                if last < length and within[last] < rows
            )
            for length, rows in within.items()
            if length
        }
    return min(best[full], best[int(lengths[-1])], key=lambda choice: choice[0])[1]


def may_pay(network: Network, rows: int) -> bool:
    """Returns whether buckets are worth looking into, by a generous estimate that needs no tracing."""
    length = max((math.prod(network.input_shapes[name]) for name in network.token_counts), default=0)
    return length > 0 and rows * length * sum(param.size for param in network.params()) >= WORK_PER_COMPILE


def training_buckets(network: Network, examples: Examples, batch_size: int, weights: int) -> Buckets | None:
    """Returns the buckets for training so many weights. The network must be in its training modes."""
    # Batch norm would learn from the statistics of one length, and predict with those of all.
    if network.uses_batch_statistics:
        return None
    updates = WORK_PER_UPDATE * weights * len(examples.row_numbers()) / batch_size
    return Bucketer(network).buckets(examples, USUAL_EPOCHS, updates)


class BucketedOrder(BatchOrder):
    """Shuffles rows into as many steps as the plain order has, with each whole batch from one bucket.

    Rows of the next shorter bucket fill a bucket's last batch. The short batch is drawn from all rows.
    """

    def __init__(self, rows: Array, batch_size: int, buckets: Buckets, *, seed: int = 0) -> None:
        super().__init__(rows, batch_size, seed=seed, shuffle=True)
        self._bucket_of = buckets.of_rows
        whole, rest = divmod(len(rows), self.batch_size)
        sizes = np.bincount(buckets.of_rows, minlength=len(buckets.lengths))[::-1]
        counts = np.diff(np.minimum(-(-sizes.cumsum() // self.batch_size), whole), prepend=0).tolist()
        pairs = zip(buckets.lengths[::-1], counts, strict=True)
        self._whole = {BatchShape(self.batch_size, lengths): count for lengths, count in pairs if count}
        self._short = {BatchShape(rest, buckets.lengths[-1]): 1} if rest else {}
        self.step_counts = self._whole | self._short

    def epoch(self, number: int) -> Epoch:
        random = np.random.default_rng([self._seed % 2**64, number])
        shapes = [shape for shape, count in self._whole.items() for _ in range(count)]
        drawn, short = np.split(random.permutation(len(self.rows)), [len(shapes) * self.batch_size])
        batches = drawn[np.argsort(-self._bucket_of[drawn], kind="stable")].reshape(len(shapes), -1)
        # Length may go with class. Each bucket is spread evenly, so that any few steps are a fair sample.
        times = [(np.arange(count) + random.random(count)) / count for count in self._whole.values()]
        turns = np.argsort(np.concatenate(times), kind="stable")
        rows = self.rows[np.concatenate([batches[turns].ravel(), short])]
        runs = [(shape, len(list(run))) for shape, run in itertools.groupby(shapes[turn] for turn in turns)]
        return Epoch(np.resize(rows, (self.steps_per_epoch, self.batch_size)), [*runs, *self._short.items()])
