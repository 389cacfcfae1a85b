"""Defines what the features of numbers and of arrays share: a scaling, and limits for outliers."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np

from app.data.dataset import Column, Rows, number_label
from app.errors import listing
from app.learning.clipping import OutlierLimits
from app.learning.features.base import BaseFeature
from app.learning.samples import Flags
from app.learning.scaling import VALUES_IN_CACHE, Floats, Scaling, blocks

_MAX_DEVIATIONS = 10
_SHOWN_NUMBERS = 3
_NEW_LEVEL = "A forecast still follows a target that stays at a new level."
_UNRELIABLE = "Predictions that far out are unreliable."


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
            return _out_of_range(self.limits, self.is_bounded, column, rows, is_forecast=is_forecast)
        return _far_from_mean(self.scaling, column, rows) if self.scaling and not self.is_grid else []


def _out_of_range(
    limits: OutlierLimits, is_bounded: bool, column: Column, rows: Rows, *, is_forecast: bool
) -> list[str]:
    parts = blocks(len(rows), column.values[:1].size, VALUES_IN_CACHE)
    if all(limits.are_ordinary(column.values[rows[block]]) for block in parts):
        return []
    far = _flagged(column, rows, limits.is_novel)
    if not len(far):
        return []
    usual, effect = "training's range", _UNRELIABLE
    if len(limits.least) == 1:
        usual += f" of {limits.least[0]:.15g} to {limits.most[0]:.15g}"
    ignored = _flagged(column, rows, lambda values: limits.is_novel(values) & limits.is_ignored(values))
    if is_bounded and len(ignored):
        which = "that" if len(ignored) == len(far) else _listed_numbers(ignored)
        effect = f"The network takes {which} as missing." + (f" {_NEW_LEVEL}" if is_forecast else "")
    return [f"`{column.name}` has {_listed_numbers(far)}, far outside {usual}. {effect}"]


def _far_from_mean(scaling: Scaling, column: Column, rows: Rows) -> list[str]:
    """Returns warnings of numbers far from the mean, for checkpoints that did not keep training's range."""
    (mean,), (std,) = scaling.mean, scaling.std
    far = _flagged(column, rows, lambda values: np.abs(values - mean) > _MAX_DEVIATIONS * std)
    if not len(far):
        return []
    return [
        f"`{column.name}` has {_listed_numbers(far)}, over {_MAX_DEVIATIONS} standard "
        f"deviations from training's mean of {mean:.7g}. {_UNRELIABLE}"
    ]


def _flagged(column: Column, rows: Rows, test: Callable[[Floats], Flags]) -> Floats:
    """Returns the different values in the rows that the test flags."""
    found = [np.empty(0)]
    for block in blocks(len(rows), column.values[:1].size):
        values = column.values[rows[block]].reshape(len(rows[block]), -1).astype(np.float64)
        found.append(np.unique(values[test(values)]))
    return np.unique(np.concatenate(found))


def _listed_numbers(values: Floats) -> str:
    return listing(map(number_label, values.tolist()), _SHOWN_NUMBERS)
