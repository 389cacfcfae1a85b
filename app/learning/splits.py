"""Which samples a job trains on and which it holds out."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import GAP
from app.errors import Refusal, listing
from app.learning.pool import Pool
from app.learning.samples import Flags, Samples
from app.learning.tasks import Classification, Target
from app.learning.timeline import times_of


@dataclass(frozen=True)
class Holdout:
    """All that it takes to find a job's split again."""

    dataset_id: int
    fraction: float
    seed: int
    group: str | None = None
    time: str | None = None

    def split(self, pool: Pool) -> tuple[Samples, Samples]:
        """The training and the validation samples, each in the file's order."""
        splits = pool.dataset.splits
        if splits and "train" not in splits:
            raise Refusal(f"The dataset has no `train` split to learn from, only {listing(splits)}.")
        samples = pool.require("train" if splits else None)
        if self.fraction == 0:
            return samples, samples[:0]
        if "validation" in splits:
            return samples, pool.of("validation")
        kept, held = self._divide(pool, samples, count=max(1, round(self.fraction * len(samples))))
        if not kept.any():
            raise Refusal(
                f"Holding out {self.fraction:g} of {len(samples):,} {'windows' if pool.timeline else 'rows'} "
                "leaves none to train on. Lower `data.validation`."
            )
        return samples[kept], samples[held]

    def _divide(self, pool: Pool, samples: Samples, count: int) -> tuple[Flags, Flags]:
        if pool.timeline and samples.steps:
            first, last = (
                samples.steps.moments[samples.picks + ahead] for ahead in (1, pool.timeline.horizon)
            )
            return _by_time(first, last, count)
        if self.time is not None:
            moments = np.nan_to_num(times_of(pool.dataset[self.time])[samples.rows], nan=-np.inf)
            return _by_time(moments, moments, count)
        # RandomState, because its stream is frozen: a stored job keeps its split after NumPy is upgraded.
        random = np.random.RandomState(self.seed)
        if self.group is not None:
            held = _by_group(self.group, samples, count, random)
        else:
            held = _by_class(pool.targets, samples, count, random)
        return ~held, held


def _by_time(first: NDArray[np.float64], last: NDArray[np.float64], count: int) -> tuple[Flags, Flags]:
    """A sample predicts from its `first` moment to its `last`. One across the cut is in neither part."""
    cut = np.partition(first, -count)[-count]
    return last < cut, first >= cut


def _by_group(name: str, samples: Samples, count: int, random: np.random.RandomState) -> Flags:
    codes = samples.dataset[name].categorical().values[samples.rows]
    alone = np.where(codes == GAP, -1 - np.arange(len(codes)), codes)
    _, groups, sizes = np.unique(alone, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise Refusal(f"Every row has the same `{name}`, so no group can be held out.")
    order = random.permutation(len(sizes))
    taken = 1 + np.abs(np.cumsum(sizes[order])[:-1] - count).argmin()
    return np.isin(groups, order[:taken])


def _by_class(
    targets: Collection[Target], samples: Samples, count: int, random: np.random.RandomState
) -> Flags:
    order = random.permutation(len(samples))
    if target := next((each for each in targets if isinstance(each, Classification)), None):
        order = order[np.argsort(target.positions(samples).astype(np.int16)[order], kind="stable")]
    # Even steps through rows sorted by class take the same share of each class.
    held = np.zeros(len(samples), bool)
    held[order[(2 * np.arange(count) + 1) * len(samples) // (2 * count)]] = True
    return held
