"""Defines what regression and forecasting share: columns of numbers, with their scaling and outliers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from app.data.dataset import Column, Dataset, Rows, number_label
from app.data.outliers import SAMPLED_ROWS
from app.data.target_outliers import TargetInputs
from app.errors import Refusal, listing
from app.learning.clipping import OutlierLimits, check_limits
from app.learning.features.base import CellSpec
from app.learning.scaling import Floats, Scaling, check_channels, subsample
from app.learning.target_range import range_of
from app.learning.tasks.base import (
    Array,
    ExplainedOutput,
    Inputs,
    OutputColumns,
    TargetRequest,
    Task,
)
from app.learning.tasks.numeric import NumericTask
from app.learning.tasks.scores import regression_metrics
from engine.errors import show_shape

_SAMPLED_VALUES = 1 << 22
_SHOWN = 5
_TITLES = {"value": "predicted", "low": "low", "high": "high"}


@dataclass(frozen=True)
class NumericColumnsTask(NumericTask):
    sources: tuple[str, ...]
    size: int
    """Counts the numbers that a row has in the target columns."""
    scalar: bool
    """Tells whether a prediction is shown as one number rather than a list."""
    mean: tuple[float, ...] = ()
    scaling: Scaling | None = None
    limits: OutlierLimits | None = None
    """Marks the outliers, which the loss takes for values that say nothing. Metrics take them as they are."""
    ranges: tuple[tuple[float, float], ...] = ()
    """Holds the lowest and the highest prediction for each number."""

    gives = "unbounded"

    def __post_init__(self) -> None:
        check_channels(self.scaling, self.size)
        check_limits(self.limits, self.size)
        if len(self.ranges) not in (0, self.size):
            raise ValueError("there must be a range for each number")

    @classmethod
    def of(cls, request: TargetRequest) -> Self:
        names, size = tuple(column.name for column in request.columns), sum(map(width_of, request.columns))
        return cls(names, size, scalar=request.is_one_name and size == 1)

    def inheriting(self, earlier: Iterable[Task]) -> Self:
        """Returns the target with the checkpoint's scale, if its head goes on estimating the same thing."""
        for old in (each for each in earlier if isinstance(each, type(self))):
            if self.scaling and old.scaling and (old.columns, old.shape) == (self.columns, self.shape):
                return self._scaled_as(old)
        return self

    def _scaled_as(self, old: Self) -> Self:
        return replace(self, scaling=old.scaling)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.sources

    def cell(self, name: str, *, holds_words: bool) -> CellSpec:
        return CellSpec(name, "number")

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("rmse", "mae", "r2")

    def score(self, summary: Array) -> dict[str, float]:
        """Returns the metrics in the target's own units."""
        return regression_metrics(summary[:, 0], summary[:, 1])

    def explained(self, focus: ExplainedOutput, outputs: Floats, inputs: Inputs) -> Floats:
        """Returns the value in its own units."""
        decoded = self.decode(outputs, focus.sample[np.zeros(len(outputs), np.int64)])
        return np.reshape([each["value"] for each in decoded], (len(outputs), -1))[:, focus.place]

    def outlier_warnings(self) -> list[str]:
        outliers, names = self.limits.outliers if self.limits else (), self.names()
        warnings = []
        for channel in sorted({each.channel for each in outliers})[:_SHOWN]:
            own = [each for each in outliers if each.channel == channel]
            ends = dict.fromkeys(number_label(end) for each in own for end in (each.least, each.most))
            count = sum(each.count for each in own)
            rows = f"{count:,} training {'row' if count == 1 else 'rows'}"
            warnings.append(
                f"In {rows}, `{names[channel]}` is far from its other values ({listing(ends)}), and no input "
                f"was found to predict that. Training takes such targets as {self._stand_in}. "
                "If they are real, set `normalize` to false to learn them."
            )
        return warnings

    @property
    def _stand_in(self) -> str:
        return "the mean"

    def _with_statistics(
        self,
        dataset: Dataset,
        rows: Rows,
        normalize: bool,
        evidence: TargetInputs,
        moments: Floats | None = None,
    ) -> Self:
        """Returns the target with the statistics of these rows. Those of series come with their `moments`."""
        columns = [dataset[name] for name in self.sources]
        parts = [OutlierLimits.fit(column.values, rows, width_of(column), evidence) for column in columns]
        scaling = Scaling.join(
            [
                part.scaling(column.values, rows)
                if normalize
                else Scaling.fit(column.values, rows, width_of(column))
                for part, column in zip(parts, columns, strict=True)
            ]
        )
        limits, places = OutlierLimits.join(parts), self._subsample(np.arange(len(rows)))
        values = self.values_at(
            dataset, rows[places if moments is None else places[np.argsort(moments[places])]]
        )
        ranges = tuple(
            range_of(sample[~outliers], minimum, maximum, is_series=moments is not None)
            for sample, outliers, minimum, maximum in zip(
                values.T, limits.is_outlier(values).T, limits.least, limits.most, strict=True
            )
        )
        fitted = replace(self, mean=scaling.mean, ranges=ranges)
        return replace(fitted, scaling=scaling, limits=limits) if normalize else fitted

    def _subsample(self, rows: Rows) -> Rows:
        return subsample(rows, min(SAMPLED_ROWS, max(256, _SAMPLED_VALUES // self.size)))

    def _in_range(self, values: Floats) -> Floats:
        """Returns the values clipped to the target's range. An overflow stays one, so that it is noticed."""
        if not self.ranges:
            return values
        return np.where(np.isinf(values), values, values.clip(*np.transpose(self.ranges)))

    def values_at(self, dataset: Dataset, rows: Rows) -> Floats:
        columns = [dataset[name] for name in self.sources]
        if (size := sum(map(width_of, columns))) != self.size:
            raise Refusal(f"The model predicts {self.size} values for each row, but the target has {size}.")
        return np.hstack([column.values[rows].reshape(len(rows), -1) for column in columns], dtype=np.float64)

    def names(self) -> list[str]:
        is_plain = len(self.sources) == self.size
        return list(self.sources) if is_plain else [f"{self.sources[0]} {n}" for n in range(self.size)]

    @property
    def output_names(self) -> Sequence[str]:
        return self.names()

    def _cells(self, answers: Mapping[str, Floats]) -> OutputColumns:
        """Returns a file's columns of the `value`, and of any `low` and `high`."""
        return {
            f"{title} {name}": values
            for key, title in _TITLES.items()
            if key in answers
            for name, values in zip(
                self.output_names, answers[key].reshape(len(answers[key]), -1).T, strict=True
            )
        }


def width_of(column: Column) -> int:
    if column.type not in ("number", "array"):
        raise Refusal(f"Only numbers can be estimated, but the type of `{column.name}` is {column.type}.")
    if len(column.shape) > 1:
        raise Refusal(
            f"A target is a number or a vector, but `{column.name}` is {show_shape(column.shape)}. "
            "If it has a class for each pixel, set the task to `segmentation`."
        )
    return int(column.values[0].size)
