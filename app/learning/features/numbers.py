"""The feature of a column of numbers."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from app.data.dataset import Column, Rows
from app.learning.features.base import Cell, Encoder
from app.learning.scaling import Floats, Scaling, check_channels, scaled, thinned, unscaled

MOST_LEVELS = 32  # Enough for the days of a month.
LEAST_ROWS_PER_LEVEL = 30
_SAMPLED_ROWS = 100_000


@dataclass(frozen=True)
class NumberFeature(Encoder):
    """A gap becomes `fill`; where training had gaps, a second value flags them. `levels` follow, one-hot."""

    fill: float
    flag_gaps: bool
    scaling: Scaling | None
    levels: tuple[float, ...] = ()
    kind: Literal["number"] = "number"

    def __post_init__(self) -> None:
        check_channels(self.scaling, 1)

    @classmethod
    def fit(cls, column: Column, rows: Rows, normalize: bool) -> Self:
        known = rows[column.present(rows)]
        scaling = Scaling.fit(column.values, known, 1) if len(known) else Scaling((0.0,), (1.0,))
        return cls(column.name, scaling.mean[0], len(known) < len(rows), scaling if normalize else None)

    @property
    def shape(self) -> tuple[int, ...]:
        return (1 + self.flag_gaps + len(self.levels),)

    @property
    def cell(self) -> Cell:
        return Cell(self.column, "number")

    def encode(self, column: Column, rows: Rows) -> Floats:
        self._require(column, "number")
        values = column.values[rows, np.newaxis]
        gaps = np.isnan(values)
        amount = scaled(self.scaling, np.where(gaps, self.fill, values))
        return np.hstack([amount, gaps[:, : self.flag_gaps], values == np.array(self.levels)])

    def restore(self, values: Floats) -> list[Any]:
        return list(unscaled(self.scaling, values[:, :1]).ravel().tolist())


def levels_of(column: Column, rows: Rows) -> tuple[float, ...]:
    """A few whole numbers that recur are often names, such as hours, whose effect is no smooth curve."""
    values = column.values[thinned(rows, _SAMPLED_ROWS)]
    distinct = np.unique(values[~np.isnan(values)])
    is_few = 2 < len(distinct) <= min(MOST_LEVELS, len(rows) / LEAST_ROWS_PER_LEVEL)
    return tuple(distinct.tolist()) if is_few and (distinct == distinct.round()).all() else ()
