"""Defines the feature of a column of numbers."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from app.data.dataset import Column, Rows
from app.learning.clipping import OutlierLimits, can_bound, check_limits
from app.learning.features.base import CellSpec
from app.learning.features.bounded import BoundedFeature
from app.learning.scaling import Floats, Scaling, check_channels, scaled, subsample, unscaled

MAX_LEVELS = 32  # Enough for the days of a month.
MIN_ROWS_PER_LEVEL = 30
_SAMPLED_ROWS = 100_000


@dataclass(frozen=True)
class NumberFeature(BoundedFeature):
    """Encodes a number, or `fill` if missing; then a flag if training missed any; then `levels` one-hot."""

    fill: float
    flag_gaps: bool
    scaling: Scaling | None
    levels: tuple[float, ...] = ()
    limits: OutlierLimits | None = None
    is_bounded: bool = False
    """Tells whether values far outside `limits` are drawn in, or count as missing."""
    kind: Literal["number"] = "number"

    is_covariate = True

    def __post_init__(self) -> None:
        check_channels(self.scaling, 1)
        check_limits(self.limits, 1)

    @classmethod
    def fit(cls, column: Column, rows: Rows, normalize: bool) -> Self:
        known = rows[column.present(rows)]
        if not len(known):
            return cls(column.name, 0.0, len(rows) > 0, Scaling((0.0,), (1.0,)) if normalize else None)
        limits, flag_gaps = OutlierLimits.fit(column.values, known, 1), len(known) < len(rows)
        if not normalize:
            return cls(
                column.name, Scaling.fit(column.values, known, 1).mean[0], flag_gaps, None, limits=limits
            )
        scaling = limits.scaling(column.values, known)
        return cls(
            column.name, scaling.mean[0], flag_gaps, scaling, limits=limits, is_bounded=can_bound(known)
        )

    def refitted(self, column: Column, rows: Rows, normalize: bool) -> Self | None:
        """Returns the feature with its scaling kept, and its limits widened to hold the new rows."""
        if column.type != "number" or normalize != (self.scaling is not None):
            return None
        known = rows[column.present(rows)]
        if self.limits is None or not len(known):
            return self
        return replace(self, limits=self.limits.widened(OutlierLimits.fit(column.values, known, 1)))

    @property
    def shape(self) -> tuple[int, ...]:
        return (1 + self.flag_gaps + len(self.levels),)

    @property
    def scaled_channels(self) -> int:
        return 1

    @property
    def cell(self) -> CellSpec:
        return CellSpec(self.column, "number")

    def encode(self, column: Column, rows: Rows) -> Floats:
        self._require(column, "number")
        values = column.values[rows, np.newaxis]
        missing, amount = np.isnan(values), values
        if self.is_bounded and self.limits and self.scaling:
            missing |= self.limits.is_ignored(values)
            amount = self.limits.squashed(values, self.scaling)
        amount = scaled(self.scaling, np.where(missing, self.fill, amount))
        return np.hstack([amount, missing[:, : self.flag_gaps], values == np.array(self.levels)])

    def unflagged(self) -> Self:
        return replace(self, flag_gaps=False)

    def restore(self, values: Floats) -> list[Any]:
        return list(unscaled(self.scaling, values[:, :1]).ravel().tolist())


def levels_of(column: Column, rows: Rows) -> tuple[float, ...]:
    """Returns the column's whole numbers if a few recur. Those, such as hours, often act as classes."""
    values = column.values[subsample(rows, _SAMPLED_ROWS)]
    distinct = np.unique(values[~np.isnan(values)])
    is_few = 2 < len(distinct) <= min(MAX_LEVELS, len(rows) / MIN_ROWS_PER_LEVEL)
    return tuple(distinct.tolist()) if is_few and (distinct == distinct.round()).all() else ()
