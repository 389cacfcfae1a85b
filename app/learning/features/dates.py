"""Defines the feature of a column of dates."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from app.data.dataset import SECONDS_PER_DAY, Column, DateOrder, Rows
from app.learning.features.base import BaseFeature, CellSpec
from app.learning.scaling import Floats

DatePart = Literal["trend", "season", "weekday", "time"]

_SAMPLED_ROWS = 100_000
_SECONDS_PER_YEAR = 365.2425 * SECONDS_PER_DAY
_MIN_YEARS = 1.5
PERIODS = {"season": (_SECONDS_PER_YEAR,), "time": (SECONDS_PER_DAY, SECONDS_PER_DAY / 2)}
_DATE_WIDTHS = {"trend": 1, "season": 2, "weekday": 7, "time": 4}


@dataclass(frozen=True)
class DateFeature(BaseFeature):
    """Encodes the parts of a date that varied in training. A missing date is all zeros but for its flag."""

    parts: tuple[DatePart, ...]
    span: tuple[float, float]
    flag_gaps: bool
    date_order: DateOrder | None
    kind: Literal["date"] = "date"

    is_covariate = True

    @classmethod
    def fit(cls, column: Column, rows: Rows, *, trend: bool) -> Self:
        known = rows[column.present(rows)]
        seconds = column.values[known] if len(known) else np.zeros(1)
        first, last, sample = float(seconds.min()), float(seconds.max()), seconds[:_SAMPLED_ROWS]
        days, spanned = np.unique(sample // SECONDS_PER_DAY), (last - first) / SECONDS_PER_DAY
        varies: dict[DatePart, bool] = {
            "trend": trend and last > first,
            "season": spanned >= 300,
            # Monthly dates fall on any weekday, and that means nothing.
            "weekday": spanned >= 14 and np.diff(days).min(initial=7) < 7,
            "time": bool(np.ptp(sample % SECONDS_PER_DAY)),
        }
        parts = tuple(part for part, is_varied in varies.items() if is_varied)
        return cls(column.name, parts, (first, last), len(known) < len(rows), column.date_order)

    @property
    def shape(self) -> tuple[int, ...]:
        return (sum(_DATE_WIDTHS[part] for part in self.parts) + self.flag_gaps,)

    @property
    def cell(self) -> CellSpec:
        return CellSpec(self.column, "date", date_order=self.date_order)

    def encode(self, column: Column, rows: Rows) -> Floats:
        self._require(column, "date")
        seconds = column.values[rows, np.newaxis]
        missing = np.isnan(seconds)
        parts = [np.where(missing, 0, self._part(part, np.nan_to_num(seconds))) for part in self.parts]
        return np.hstack([*parts, missing[:, : self.flag_gaps]], dtype=np.float64)

    def _part(self, part: DatePart, seconds: Floats) -> Floats:
        if part == "trend":  # It is held at its ends, since a network extrapolates wildly.
            return np.asarray(np.interp(seconds, self.span, (-1, 1)))
        if part == "weekday":  # From Monday; 1970 began on a Thursday.
            return np.asarray((seconds // SECONDS_PER_DAY + 3) % 7 == np.arange(7), np.float64)
        angles = 2 * np.pi * seconds / np.array(PERIODS[part])
        return np.hstack([np.sin(angles), np.cos(angles)])


@dataclass(frozen=True)
class CalendarFeature(DateFeature):
    """Encodes the whole times of a forecast's steps, which may come from several columns or from none yet."""

    kind: Literal["calendar"] = "calendar"  # type: ignore[assignment]
    time: CellSpec | None = None

    encodes_times = True

    @classmethod
    def of(cls, time: CellSpec, seconds: Floats) -> Self:
        found = cls.fit(Column(time.column, "date", seconds), np.arange(len(seconds)), trend=False)
        # Until a time of year has come twice, it would only tell the rows apart.
        recurs = np.ptp(seconds) >= _MIN_YEARS * _SECONDS_PER_YEAR
        return replace(
            found, time=time, parts=tuple(each for each in found.parts if recurs or each != "season")
        )

    @property
    def cell(self) -> CellSpec:
        return self.time or super().cell

    def refitted(self, column: Column, rows: Rows, normalize: bool) -> None:
        """Returns nothing, since it does not encode a column."""
