"""Features of a table's cells: numbers, categories and dates."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import GAP, MOST_CLASSES, SECONDS_PER_DAY, Column, DateOrder, Rows
from app.learning.features.base import Cell, Encoder
from app.learning.scaling import Floats, Scaling, check_channels, scaled, thinned, unscaled

MOST_LEVELS = 32  # Enough for the days of a month.
LEAST_ROWS_PER_LEVEL = 30

DatePart = Literal["trend", "season", "weekday", "time"]

_SAMPLED_ROWS = 100_000
_SECONDS_PER_YEAR = 365.2425 * SECONDS_PER_DAY
_DATE_WIDTHS = {"trend": 1, "season": 2, "weekday": 7, "time": 4}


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


@dataclass(frozen=True)
class _Classes(Encoder):
    classes: tuple[str, ...]

    @property
    def cell(self) -> Cell:
        return Cell(self.column, "category", self.classes)

    def position(self, label: str) -> int:
        """Its place among the classes, in any letter case, or the one after them."""
        return self._places.get(label, self._places.get(label.casefold(), len(self.classes)))

    @cached_property
    def _places(self) -> dict[str, int]:
        exact = {label: place for place, label in enumerate(self.classes)}
        return {label.casefold(): place for label, place in exact.items()} | exact

    def _positions(self, column: Column, rows: Rows) -> NDArray[np.int64]:
        column = column.categorical()
        codes, inverse = np.unique(column.values[rows], return_inverse=True)
        places = [len(self.classes) if code == GAP else self.position(column.labels[code]) for code in codes]
        return np.array(places, np.int64)[inverse]


def classes_of(column: Column, rows: Rows, most: int | None = MOST_CLASSES) -> tuple[str, ...]:
    """The commonest that the rows have, in the column's order."""
    counts = np.bincount(column.values[rows] + 1, minlength=len(column.labels) + 1)[1:]
    commonest = np.sort(np.argsort(-counts, kind="stable")[:most])
    return tuple(column.labels[code] for code in commonest if counts[code])


@dataclass(frozen=True)
class CategoryFeature(_Classes):
    """One-hot, with a last slot for gaps and for values that training never saw."""

    kind: Literal["category"] = "category"

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.classes) + 1,)

    def encode(self, column: Column, rows: Rows) -> Floats:
        one_hot = np.zeros((len(rows), *self.shape), np.float32)
        one_hot[np.arange(len(rows)), self._positions(column, rows)] = 1
        return one_hot

    def restore(self, values: Floats) -> list[Any]:
        return [(*self.classes, None)[place] for place in values.argmax(axis=1)]


@dataclass(frozen=True)
class ClassTokenFeature(_Classes):
    """A class as a token, counted from `first`. Token 0 is a gap, or a value that training never saw."""

    first: int = 1
    kind: Literal["class-token"] = "class-token"

    @property
    def shape(self) -> tuple[int, ...]:
        return (1,)

    @property
    def vocabulary(self) -> int:
        return self.first + len(self.classes)

    def encode(self, column: Column, rows: Rows) -> NDArray[np.int64]:
        places = self._positions(column, rows)[:, np.newaxis]
        return np.where(places < len(self.classes), places + self.first, 0)


@dataclass(frozen=True)
class DateFeature(Encoder):
    """The parts of a date that varied in training. A gap is all zeros but for its flag."""

    parts: tuple[DatePart, ...]
    span: tuple[float, float]
    flag_gaps: bool
    date_order: DateOrder | None
    kind: Literal["date"] = "date"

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
    def cell(self) -> Cell:
        return Cell(self.column, "date", date_order=self.date_order)

    def encode(self, column: Column, rows: Rows) -> Floats:
        self._require(column, "date")
        seconds = column.values[rows, np.newaxis]
        gaps = np.isnan(seconds)
        parts = [np.where(gaps, 0, self._part(part, np.nan_to_num(seconds))) for part in self.parts]
        return np.hstack([*parts, gaps[:, : self.flag_gaps]], dtype=np.float64)

    def _part(self, part: DatePart, seconds: Floats) -> Floats:
        if part == "trend":  # It is held at its ends, since a network extrapolates wildly.
            return np.asarray(np.interp(seconds, self.span, (-1, 1)))
        if part == "weekday":  # From Monday; 1970 began on a Thursday.
            return np.asarray((seconds // SECONDS_PER_DAY + 3) % 7 == np.arange(7), np.float64)
        periods = [_SECONDS_PER_YEAR] if part == "season" else [SECONDS_PER_DAY, SECONDS_PER_DAY / 2]
        angles = 2 * np.pi * seconds / np.array(periods)
        return np.hstack([np.sin(angles), np.cos(angles)])
