"""Defines regression, which predicts numbers for each row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from app.data.dataset import Column, Dataset
from app.data.target_outliers import TargetInputs
from app.data.targets import classes_differ, in_quartiles
from app.learning.samples import Samples
from app.learning.scaling import Floats, blocks, scaled, unscaled
from app.learning.tasks.base import Array, Prediction, repeated
from app.learning.tasks.numeric import ConstantBaselineTask
from app.learning.tasks.numeric_columns import NumericColumnsTask


@dataclass(frozen=True)
class Regression(NumericColumnsTask, ConstantBaselineTask):
    median: tuple[float, ...] = ()
    """Holds the median of the training rows. Checkpoints of release 0.1.0 have none."""
    task: Literal["regression"] = "regression"

    def fitted(self, samples: Samples, normalize: bool, inputs: Sequence[Column]) -> Self:
        values = self.values_at(samples.dataset, self._subsample(samples.rows))
        fitted = self._with_statistics(samples.dataset, samples.rows, normalize, TargetInputs(inputs))
        return replace(fitted, median=tuple(np.median(values, axis=0).tolist()))

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.size,)

    def encode(self, samples: Samples) -> Array:
        values = self.values_at(samples.dataset, samples.rows)
        if self.limits:
            values = np.where(self.limits.is_outlier(values), self.mean, values)
        return scaled(self.scaling, values).astype(np.float32)

    def has_outliers(self, samples: Samples) -> bool:
        parts = (samples.rows[block] for block in blocks(len(samples), self.size))
        limits, dataset = self.limits, samples.dataset
        return limits is not None and any(
            limits.is_outlier(self.values_at(dataset, rows)).any() for rows in parts
        )

    def naive(self, samples: Samples, *, median: bool = False) -> Floats:
        constant = self.median if median else self.mean
        return repeated(scaled(self.scaling, np.array([constant]))[0], len(samples))

    def summarize(self, outputs: Floats, encoded: Array, samples: Samples) -> Array:
        return np.stack([self.values_at(samples.dataset, samples.rows), self._estimates(outputs)], axis=1)

    def decode(self, outputs: Floats, samples: Samples) -> list[Prediction]:
        return [{"value": row[0] if self.scalar else row} for row in self._estimates(outputs).tolist()]

    def _estimates(self, outputs: Floats) -> Floats:
        return self._in_range(unscaled(self.scaling, outputs))

    @classmethod
    def is_only_rule(
        cls, targets: list[Column], leaking: list[Column], rest: list[Column], *, is_weighted: bool
    ) -> bool:
        """Returns whether a formula with weights is the rule to learn, as a law of nature is, and no leak."""
        if not is_weighted or len(leaking) < 2:
            return False
        quartiles = (in_quartiles(each) for each in targets if each.type == "number")
        return not any(classes_differ(each, Dataset([each, *rest])) for each in quartiles)
