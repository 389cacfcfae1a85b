"""Defines regression, which predicts numbers for each row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from app.data.dataset import Column, Dataset
from app.data.target_outliers import TargetInputs
from app.data.targets import classes_differ, in_quartiles
from app.learning.learner import Learner
from app.learning.prediction_interval import PredictionInterval, fit_intervals
from app.learning.samples import Samples
from app.learning.scaling import Floats, blocks, scaled, unscaled
from app.learning.tasks.base import Array, OutputColumns, Prediction, repeated
from app.learning.tasks.numeric import ConstantBaselineTask
from app.learning.tasks.numeric_columns import NumericColumnsTask


@dataclass(frozen=True)
class Regression(NumericColumnsTask, ConstantBaselineTask):
    median: tuple[float, ...] = ()
    """Holds the median of the training rows. Checkpoints of release 0.1.0 have none."""
    task: Literal["regression"] = "regression"
    intervals: tuple[PredictionInterval, ...] = ()
    """Holds the 80% interval of each number, where held-out rows gave one."""

    calibrates = True
    compared_by = "rmse"

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.intervals) not in (0, self.size):
            raise ValueError("there must be an interval for each number")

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
        estimates = self._estimates(outputs)
        parts = {"value": estimates, **self.bounds(estimates)}
        columns = [(each[:, 0] if self.scalar else each).tolist() for each in parts.values()]
        return [dict(zip(parts, row, strict=True)) for row in zip(*columns, strict=True)]

    def ask(self, learner: Learner) -> Floats:
        values = self.values_at(learner.training.dataset, learner.training.rows)
        learnt = np.where(self.limits.is_outlier(values), self.mean, values) if self.limits else values
        return self._in_range(learner.estimates(learnt))

    def score_answers(self, answers: Floats, samples: Samples) -> dict[str, float]:
        return self.score(np.stack([self.values_at(samples.dataset, samples.rows), answers], axis=1))

    def tabulate(self, outputs: Floats, samples: Samples) -> OutputColumns:
        estimates = self._estimates(outputs)
        return self._cells({"value": estimates, **self.bounds(estimates)})

    @property
    def reply_size(self) -> int:
        return 3 * self.size if self.intervals else self.size

    def calibrated(self, outputs: Floats, encoded: Array, samples: Samples) -> Self:
        actual = self.values_at(samples.dataset, samples.rows)
        return replace(self, intervals=fit_intervals(actual, self._estimates(outputs)))

    def uncalibrated(self) -> Self:
        return replace(self, intervals=())

    def bounds(self, estimates: Floats) -> dict[str, Floats]:
        """Returns the `low` and `high` ends of the interval around each estimate, if there is one."""
        if not self.intervals:
            return {}
        ends = [each.around(own) for each, own in zip(self.intervals, estimates.T, strict=True)]
        low, high = self._in_range(np.transpose(ends, (1, 2, 0)))
        return {"low": low, "high": high}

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
