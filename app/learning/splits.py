"""Describes which samples a job trains on and which it holds out, as its recipe stores that."""

import base64
import zlib
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import MISSING, Column, Rows
from app.data.date_parts import whole_time
from app.errors import Refusal, listing
from app.learning.labelled_data import LabelledData
from app.learning.samples import Flags, Samples
from app.learning.tasks import Target
from app.learning.timeline import times_of

Moments = NDArray[np.float64]

MAX_FOLDS = 20


@dataclass(frozen=True)
class Holdout:
    """Holds all that it takes to find a job's split again. Recipes store its fields."""

    dataset_id: int
    fraction: float
    seed: int
    group: str | None = None
    time: str | None = None
    sides: str | None = None
    """Holds a bit for each training row, then for each validation row. Without it, the seed alone decides."""
    members: int = 1
    """With several, the job is a cross-validation, and each member of its ensemble holds out one fold."""
    fold_numbers: str | None = None
    """Holds a byte for each row: the fold that it is in, from 1, or 0 if no member holds it out."""
    characters: int | None = None
    """Limits how much of a text trains. The rest is on neither side."""

    def split(self, labelled: LabelledData) -> tuple[Samples, Samples]:
        """Returns the training and the validation samples, each in the file's order.

        With folds, those are the samples that some member learns from and those that some member is scored
        on, so the two overlap. To fit and score a model, use `folds`.
        """
        samples, candidates = self.candidates(labelled)
        if self.sides is not None:
            bits = np.unpackbits(_unpacked(self.sides))
            kept, held = bits[: 2 * len(labelled.dataset)].reshape(2, -1).astype(bool)
            return samples[kept[samples.rows]], candidates[held[candidates.rows]]
        if candidates is not samples:
            return samples, candidates
        kept, held = self._by_seed(labelled, samples)
        return samples[kept], samples[held]

    def folds(self, labelled: LabelledData) -> list[tuple[Samples, Samples]]:
        """Returns each member's training and validation samples, which is one pair for a job without folds.

        The validation samples divide those of `split` among them. A member may have none.
        """
        training, validation = self.split(labelled)
        if self.members == 1:
            return [(training, validation)]
        samples = self.candidates(labelled)[0]
        learners = self.learners(labelled, samples, self.fold_of(samples))
        return [
            (samples[learns], validation[self.fold_of(validation) == fold])
            for fold, learns in enumerate(learners, 1)
        ]

    def fold_of(self, samples: Samples) -> Rows:
        """Returns the fold that each sample is in, from 1, or 0 if no member holds it out."""
        assert self.fold_numbers is not None
        return _unpacked(self.fold_numbers)[samples.rows].astype(np.int64)

    def learners(self, labelled: LabelledData, samples: Samples, numbers: Rows) -> list[Flags]:
        """Flags for each member the samples that it learns from, given the fold that each is in."""
        held = [numbers == fold + 1 for fold in range(self.members)]
        if periods := self.periods(labelled, samples):
            return [periods[1] < periods[0][each].min(initial=np.inf) for each in held]
        return [~each for each in held]

    def continues(self, earlier: "Holdout") -> bool:
        """Returns whether the members of an earlier ensemble can hold out the same rows again."""
        return all(
            getattr(self, key) == getattr(earlier, key) for key in ("dataset_id", "members", "group", "time")
        )

    def with_folds(self, samples: Samples, numbers: Rows) -> Self:
        by_row = np.zeros(len(samples.dataset), np.uint8)
        by_row[samples.rows] = numbers
        return replace(self, fold_numbers=_packed(by_row))

    def with_sides(self, training: Samples, validation: Samples) -> Self:
        flags = np.zeros((2, len(training.dataset)), bool)
        flags[0, training.rows] = flags[1, validation.rows] = True
        return replace(self, sides=_packed(np.packbits(flags)))

    def candidates(self, labelled: LabelledData) -> tuple[Samples, Samples]:
        """Returns the samples that may train and those that may validate: one object, if they are divided."""
        splits = labelled.dataset.splits
        if splits and "train" not in splits:
            raise Refusal(f"The dataset has no `train` split to learn from, only {listing(splits)}.")
        samples = labelled.require("train" if splits else None)
        if self.members > 1:  # The dataset's own `validation` split is left for scoring the whole ensemble.
            return samples, samples
        if self.fraction == 0:
            return samples, samples[:0]
        return samples, labelled.of("validation") if "validation" in splits else samples

    def count(self, samples: Samples) -> int:
        """Returns how many of the samples to hold out."""
        return max(1, round(self.fraction * len(samples)))

    def random(self) -> np.random.RandomState:
        # RandomState, because its stream is frozen: a seed keeps its split after NumPy is upgraded.
        return np.random.RandomState(self.seed)

    def periods(
        self, labelled: LabelledData, samples: Samples, *, joins: bool = True
    ) -> tuple[Moments, Moments] | None:
        """Returns the first and the last moment that each sample predicts, if the split is by time.

        With `joins`, a year comes with the month and the day that stand beside it.
        """
        if labelled.timeline and samples.steps:
            return labelled.timeline.periods(samples)
        if self.time is None:
            return None
        time = whole_time(labelled.dataset, self.time) if joins else labelled.dataset[self.time]
        moments = np.nan_to_num(times_of(time)[samples.rows], nan=-np.inf)
        return moments, moments

    def _by_seed(self, labelled: LabelledData, samples: Samples) -> tuple[Flags, Flags]:
        count = self.count(samples)
        if periods := self.periods(labelled, samples, joins=False):
            return by_time(*periods, count)
        if self.group is not None:
            groups = groups_of(self.group, samples)
            sizes = np.bincount(groups)
            held = np.isin(groups, by_size(sizes, count, self.random(), maximum=len(sizes) - 1))
        else:
            held = np.zeros(len(samples), bool)
            held[by_strata([strata_of(labelled.targets, samples)], count, self.random())] = True
        return ~held, held


def _packed(values: NDArray[np.uint8]) -> str:
    return base64.b64encode(zlib.compress(values.tobytes())).decode()


def _unpacked(text: str) -> NDArray[np.uint8]:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8)


def by_time(first: Moments, last: Moments, count: int) -> tuple[Flags, Flags]:
    """Returns the samples before and after a cut. One across the cut is in neither part."""
    cut = np.partition(first, -count)[-count]
    return last < cut, first >= cut


def by_size(sizes: Rows, count: int, random: np.random.RandomState, maximum: int) -> Rows:
    """Returns up to `maximum` random groups that have about `count` rows together."""
    order = random.permutation(len(sizes))
    return order[: 1 + np.abs(np.cumsum(sizes[order])[:maximum] - count).argmin()]


def by_strata(strata: list[Rows], count: int, random: np.random.RandomState) -> Rows:
    """Returns `count` random places, with the same share of each value of the strata, the last above all."""
    order = random.permutation(len(strata[0]))
    order = order[np.lexsort([each[order] for each in strata])]
    return order[(2 * np.arange(count) + 1) * len(order) // (2 * count)]


def group_numbers(column: Column, rows: Rows) -> Rows:
    """Returns each row's group, numbered from 0. A row with no value is a group of its own."""
    codes = column.categorical().values[rows]
    return np.unique(np.where(codes == MISSING, -1 - np.arange(len(codes)), codes), return_inverse=True)[1]


def groups_of(name: str, samples: Samples) -> Rows:
    if not (groups := group_numbers(samples.dataset[name], samples.rows)).any():
        raise Refusal(f"Every row has the same `{name}`, so no group can be held out.")
    return groups


def strata_of(targets: Collection[Target], samples: Samples) -> Rows:
    """Returns each sample's class under the first target that has classes, or else zeros."""
    strata = (target.strata(samples) for target in targets)
    return next((each for each in strata if each is not None), np.zeros(len(samples), np.int64))


def stretches_of(targets: Collection[Target], samples: Samples) -> Rows | None:
    """Returns each sample's stretch, if a target has samples that depend on their neighbours."""
    return next((each for target in targets if (each := target.stretches(samples)) is not None), None)
