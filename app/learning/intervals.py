"""Estimates 95% confidence intervals for scores, over all the rows that the scored ones were drawn from.

The samples are dealt into blocks that are independent of each other, and a score's standard error is the
jackknife's over those. A share then gets Wilson's interval, and an error one on the scale of its logarithm.
Shares of classified rows need no blocks, as their counts give their standard error.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache

import numpy as np

from app.data.dataset import Column
from app.learning.preprocessing import Preprocessing
from app.learning.samples import Samples
from app.learning.scaling import Floats
from app.learning.splits import Holdout, group_numbers, stretches_of
from app.learning.tasks import Target
from app.learning.tasks.base import LOWER_IS_BETTER, Array
from app.learning.uncertainty import Intervals
from engine.train.losses import LossMeter
from engine.train.step import Objective

MIN_BLOCKS, MAX_BLOCKS = 3, 20
_Z = 1.959964
_HORIZONS_PER_BLOCK = 3
# With more, a block is large enough to be scored alone, which is one pass in place of one for each block.
_MAX_JACKKNIFED_SAMPLES = 2000
_DEALT_AT_ONCE = 4096  # The deal then repeats, so that each part's blocks have the same few sizes.
_MAX_ROWS_FOR_CROSS_ENTROPY = 1 << 16
_VALUES_WORTH_MEASURING = 1 << 18
_MAX_LOG_MARGIN = math.log(1000)  # A wider interval says nothing.


class IntervalEstimator:
    """Estimates intervals from outputs that come part by part, in order. It can be reused after `close`."""

    def __init__(
        self, preprocessing: Preprocessing, objective: Objective, samples: Samples, holdout: Holdout | None
    ) -> None:
        """The job's `holdout` tells which rows depend on each other: those of a group, or near in time."""
        self._preprocessing, self._objective, self._samples = preprocessing, objective, samples
        units = independent_units(
            preprocessing, samples, _column(samples, holdout.group if holdout else None)
        )
        self._units = int(units.max()) + 1
        self._is_small = len(samples) <= _MAX_JACKKNIFED_SAMPLES
        # Each block has a fixed cost, which would show in the short epochs of a small table.
        self._count = min(self._units, MAX_BLOCKS // 2 if self._is_small else MAX_BLOCKS)
        # RandomState, because its stream is frozen: the intervals stay the same after NumPy is upgraded.
        dealt = np.random.RandomState(0).permutation(min(self._units, _DEALT_AT_ONCE)) % self._count
        self._blocks = dealt.astype(np.int8)[units % len(dealt)]
        time = _column(samples, holdout.time if holdout else None)
        if (
            time is not None
            and time.type in ("date", "number")
            and self._units == len(samples)
            and samples.steps is None
        ):
            self._blocks[np.argsort(time.values[samples.rows], kind="stable")] = (
                units * self._count // len(units)
            )
        # A meter plans for one number of rows, which takes longer than measuring.
        self._meter = cache(lambda name, rows: LossMeter(objective[name][0]))
        self._start()

    def add(self, outputs: Mapping[str, Array], targets: Mapping[str, Array], samples: Samples) -> None:
        groups = list(_members(self._blocks[self._done : self._done + len(samples)]))
        self._done += len(samples)
        for name, target in self._preprocessing.targets.items():
            for block, every in groups:
                places = every[:: self._stride(target)]
                given, wanted = outputs[name][places], targets[name][places]
                self._unmeasured[name, block].append((given, wanted))
                self._unmeasured_values += given.size
                if target.aggregates_samples:
                    summary = target.summarize(given, wanted, samples[places])
                    self._aggregates[name].append((block, summary))
        if self._unmeasured_values >= _VALUES_WORTH_MEASURING:
            self._measure()

    def _measure(self) -> None:
        """Adds the losses of the outputs that have waited, since a few rows take as long as many."""
        for (name, block), pairs in self._unmeasured.items():
            given, wanted = map(np.concatenate, zip(*pairs, strict=True))
            if divisor := self._objective[name][0].divisor(wanted):
                loss = self._meter(name, len(given))(given, wanted)
                self._losses[name][:, block] += loss * divisor, divisor
        self._unmeasured.clear()
        self._unmeasured_values = 0

    @np.errstate(all="ignore")  # What is not finite gets no interval.
    def close(self, metrics: Mapping[str, float], summaries: Mapping[str, Array]) -> Intervals:
        self._measure()
        found: dict[str, tuple[float, float] | None] = {}
        total = np.zeros(self._count)
        for name, target in self._preprocessing.targets.items():
            sums, divisors = self._losses[name]
            losses = (sums.sum() - sums) / (divisors.sum() - divisors)
            losses = losses.mean() + (losses - losses.mean()) / math.sqrt(self._stride(target))
            total += losses * self._objective[name][1]
            keys = {kind: self._preprocessing.metric_name(name, kind) for kind in ("loss", *target.metrics)}
            scores = {kind: metrics[key] for kind, key in keys.items() if key in metrics}
            found[keys["loss"]] = _error_interval(scores.pop("loss"), losses)
            found |= {keys[kind]: each for kind, each in self._of_head(name, scores, summaries[name]).items()}
        found["loss"] = _error_interval(metrics["loss"], total)
        self._start()
        return {name: each for name, each in found.items() if each and self._units > 1}

    def _stride(self, target: Target) -> int:
        """Returns the step between the rows used. Cross-entropy is slow, and some rows show its spread."""
        is_subsampled = target.is_per_row and target.gives == "logits"
        return math.ceil(len(self._samples) / _MAX_ROWS_FOR_CROSS_ENTROPY) if is_subsampled else 1

    def _start(self) -> None:
        self._done = self._unmeasured_values = 0
        self._unmeasured: dict[tuple[str, int], list[tuple[Array, Array]]] = defaultdict(list)
        self._losses: dict[str, Floats] = defaultdict(lambda: np.zeros((2, self._count)))
        self._aggregates: dict[str, list[tuple[int, Array]]] = defaultdict(list)

    def _of_head(
        self, name: str, scores: Mapping[str, float], summary: Array
    ) -> dict[str, tuple[float, float] | None]:
        target, independent = self._preprocessing.targets[name], self._units / len(self._samples)
        trials, row_errors = target.trials(summary), target.row_errors(summary)
        found = {kind: _error_interval(scores[kind], self._means(each)) for kind, each in row_errors.items()}
        scores = {kind: value for kind, value in scores.items() if kind not in row_errors}
        if independent == 1 and scores.keys() <= trials.keys():
            return found | {
                kind: _wilson(value, trials[kind]) for kind, value in scores.items() if trials[kind]
            }
        for kind, others in self._without_each_block(name, scores, summary).items():
            if kind == "r2" and self._preprocessing.timeline:
                continue  # It is relative to how far the series moved in this period, which no block shows.
            if kind == "r2":
                unexplained = _error_interval(1 - scores[kind], 1 - others)
                found[kind] = unexplained and (1 - unexplained[1], 1 - unexplained[0])
            elif kind.endswith(LOWER_IS_BETTER):
                found[kind] = _error_interval(scores[kind], others)
            elif fewest := trials.get(kind, len(self._samples)) * independent:
                found[kind] = _share_interval(scores[kind], others, fewest)
        return found

    def _means(self, values: Floats) -> Floats:
        """Returns the mean of the samples' values as it is when one block after another is left out."""
        sums, sizes = np.bincount(self._blocks, values), np.bincount(self._blocks)
        return np.asarray((sums.sum() - sums) / (sizes.sum() - sizes))

    def _without_each_block(
        self, name: str, scores: Mapping[str, float], summary: Array
    ) -> dict[str, Floats]:
        """Returns each score as it is when one block after another is left out."""
        target, count = self._preprocessing.targets[name], self._count
        if count < MIN_BLOCKS:
            return {kind: np.full(count, np.nan) for kind in scores}
        if kept := self._aggregates[name]:
            blocks, summary = np.array([each[0] for each in kept]), np.vstack([each[1] for each in kept])
        else:
            blocks = np.repeat(self._blocks, len(summary) // len(self._blocks))
        is_exact = bool(kept) or self._is_small
        members = [places for _, places in _members(blocks)]
        scored = [target.score(summary[blocks != n if is_exact else members[n]]) for n in range(count)]
        values = {kind: np.array([each.get(kind, np.nan) for each in scored]) for kind in scores}
        if is_exact:
            return values
        sizes = np.array([len(places) for places in members])
        powers = {kind: 2 if kind == "rmse" else 1 for kind in scores}  # It is its square that is a mean.
        sums = {kind: sizes * each ** powers[kind] for kind, each in values.items()}
        return {
            kind: ((each.sum() - each) / (sizes.sum() - sizes)) ** (1 / powers[kind])
            for kind, each in sums.items()
        }


def _members(blocks: Array) -> Iterator[tuple[int, Array]]:
    """Yields each block that occurs, with its places."""
    order, ends = np.argsort(blocks, kind="stable"), np.cumsum(np.bincount(blocks)).tolist()
    for block, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
        if end > start:
            yield block, order[start:end]


def _column(samples: Samples, name: str | None) -> Column | None:
    """Returns the named column, or None, as another dataset than the job's may lack it."""
    return next((column for column in samples.dataset.columns if column.name == name), None)


def independent_units(preprocessing: Preprocessing, samples: Samples, group: Column | None) -> Array:
    """Numbers the samples from 0, so that those with different numbers are independent."""
    if samples.steps is not None and preprocessing.timeline is not None:
        # Windows that are near in time share their errors: these are long stretches, or else whole series.
        times, series = (
            _ranks(each[samples.picks]) for each in (samples.steps.moments, samples.steps.series)
        )
        length = int(times.max()) + 1
        stretches = min(MAX_BLOCKS, max(1, length // (_HORIZONS_PER_BLOCK * preprocessing.timeline.horizon)))
        return times * stretches // length if stretches > min(series.max(), MAX_BLOCKS // 2) else series
    if group is not None:
        return group_numbers(group, samples.rows)
    numbers = stretches_of(preprocessing.targets.values(), samples)
    return np.arange(len(samples)) if numbers is None else numbers


def _ranks(values: Array) -> Array:
    return np.unique(values, return_inverse=True)[1]


def jackknife_margin(others: Floats) -> float:
    """Returns the jackknife's standard error times Student's quantile, by the Cornish-Fisher series."""
    if len(others) < MIN_BLOCKS:
        return math.nan
    freedom = len(others) - 1
    quantile = _Z + 2.3723 / freedom + 2.8225 / freedom**2 + 2.5558 / freedom**3 + 1.5895 / freedom**4
    return quantile * math.sqrt(freedom * others.var())


def _error_interval(value: float, others: Floats) -> tuple[float, float] | None:
    margin = jackknife_margin(np.log(others))
    return (value * math.exp(-margin), value * math.exp(margin)) if 0 < margin < _MAX_LOG_MARGIN else None


def _share_interval(share: float, others: Floats, fewest: float) -> tuple[float, float]:
    margin = jackknife_margin(others)
    trials = share * (1 - share) * (_Z / margin) ** 2 if margin > 0 and 0 < share < 1 else fewest
    low, high = _wilson(share, trials)
    # However alike the blocks are, rows of a kind that none of them has may be all wrong, or all right.
    seen = fewest / (fewest + _Z**2)
    return min(low, share * seen), max(high, 1 - (1 - share) * seen)


def _wilson(share: float, trials: float) -> tuple[float, float]:
    pull = _Z**2 / trials
    centre, margin = share + pull / 2, math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = (centre - margin) / (1 + pull), (centre + margin) / (1 + pull)
    return min(max(low, 0.0), share), max(min(high, 1.0), share)
