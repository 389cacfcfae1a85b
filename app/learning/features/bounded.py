"""Defines what the features of numbers and of arrays share: a scaling, and limits for outliers."""

import math
from dataclasses import replace
from typing import Self

from app.data.dataset import Column, Rows
from app.learning.clipping import OutlierLimits
from app.learning.features.base import BaseFeature
from app.learning.features.novelty import far_from_mean, out_of_range
from app.learning.scaling import Scaling, blocks


class BoundedFeature(BaseFeature):
    options = ("mean", "std")

    scaling: Scaling | None
    limits: OutlierLimits | None
    is_bounded: bool

    @property
    def value_scaling(self) -> Scaling | None:
        return self.scaling

    def with_scaling(self, scaling: Scaling) -> Self:
        return replace(self.unbounded(), scaling=scaling)  # type: ignore[call-arg]

    def unbounded(self) -> Self:
        return replace(self, is_bounded=False) if self.is_bounded else self  # type: ignore[call-arg]

    def has_outliers(self, column: Column, rows: Rows) -> bool:
        parts = (column.values[rows[block]] for block in blocks(len(rows), math.prod(self.shape)))
        return self.limits is not None and any(self.limits.is_outlier(part).any() for part in parts)

    def novelty(self, column: Column, rows: Rows, *, is_forecast: bool) -> list[str]:
        if column.blob is not None or math.prod(column.shape) != math.prod(self.cell.shape or ()):
            return []  # Encoding refuses it.
        if self.limits:
            return out_of_range(self.limits, self.is_bounded, column, rows, is_forecast=is_forecast)
        return far_from_mean(self.scaling, column, rows) if self.scaling and not self.is_grid else []
