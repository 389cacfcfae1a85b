"""Reads dates that a table keeps as numbers: a year beside a month and a day, or digits such as 202401."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np

from app.data.dataset import SECONDS_PER_DAY, Column, Dataset, Floats, Rows, number_label
from app.data.dates import month_number
from app.data.spelling import is_missing
from app.data.words import CALENDAR_WORDS, TIME_WORDS, name_words
from app.data.zones import Seconds
from app.errors import Refusal

Unit = Literal["year", "quarter", "month", "week", "day"]

_RANGES: dict[Unit, tuple[int, int]] = {
    "year": (1000, 9999),
    "quarter": (1, 4),
    "month": (1, 12),
    "week": (0, 53),
    "day": (1, 366),
}
_DAYS: dict[Unit, int] = {"quarter": 93, "month": 31, "week": 7, "day": 1}
_COMPARED_ROWS = 100_000
_USUAL_YEARS = (1700, 2200)
_MIN_PACKED_VALUES = 5
_MAX_LABELS = 400
_FIRST_ROWS = 400


@dataclass(frozen=True)
class PartColumn:
    """Describes a column that gives a part of a date. Its fields are stored in checkpoints."""

    column: str
    type: Literal["number", "category"]
    units: tuple[Unit, ...]
    """Each unit but the first takes two of the digits."""

    def read(self, column: Column, rows: Rows) -> dict[Unit, Floats]:
        whole = column.values[rows] if column.type == "number" else column.read_as(self._from_text, rows)
        found, rest = {}, whole
        for unit in reversed(self.units[1:]):
            rest, found[unit] = np.divmod(rest, 100)
        found[self.units[0]] = rest
        for unit, numbers in found.items():
            minimum, maximum = _RANGES[unit]
            if self.units[1:] and unit == "day":
                maximum = 31
            if len(wrong := whole[(numbers < minimum) | (numbers > maximum) | (numbers % 1 > 0)]):
                raise Refusal(f"`{self.column}` has {number_label(wrong[0])}, which gives no {unit}.")
        return found

    def _from_text(self, text: str) -> float:
        if is_missing(text):
            return np.nan
        unit = self.units[-1]
        if (digits := text.lower().removeprefix(unit[0])).isdecimal():  # Q1 and W01 too
            return float(digits)
        if unit != "month" or (month := month_number(text)) is None:
            raise Refusal(f"`{self.column}` has `{text[:60]}`, which is no {unit}.")
        return month


def joined_date(parts: Sequence[PartColumn], dataset: Dataset, rows: Rows) -> Column:
    """Returns the first day of each row's period, under the name of the first part."""
    found = _read(parts, dataset, rows)
    is_whole = ~np.isnan(sum(found.values(), np.zeros(len(rows))))
    counts = {unit: np.where(is_whole, each, 1).astype(np.int64) - 1 for unit, each in found.items()}
    months = 12 * (counts["year"] - 1969) + 3 * counts.get("quarter", 0) + counts.get("month", 0)
    days = months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64) + counts.get("day", 0)
    if "week" in counts:  # As in ISO 8601, the first is the one with 4 January.
        days += 3 - (days + 6) % 7 + 7 * counts["week"]
    seconds: Seconds = np.where(is_whole, days * float(SECONDS_PER_DAY), np.nan)
    return Column(parts[0].column, "date", seconds)


def dates_in_parts(columns: Sequence[Column]) -> Iterator[tuple[PartColumn, ...]]:
    """Yields each date that these columns spell. A year alone is none."""
    columns = [each for each in columns if each.type in ("number", "category")]
    for column in columns:
        if first := _leading(column):
            qualifiers = _qualifiers(column)
            beside = [each for each in columns if each is not column and _qualifiers(each) <= qualifiers]
            parts = (first, *_finer(first.units[-1], beside))
            if (parts[1:] or first.units[1:]) and not _is_fiscal(parts, Dataset([column, *beside])):
                yield parts


def parts_from(name: str, columns: Sequence[Column]) -> tuple[PartColumn, ...]:
    """Returns the parts of the date that this column starts, or none."""
    return next((parts for parts in dates_in_parts(columns) if parts[0].column == name), ())


def whole_time(dataset: Dataset, name: str) -> Column:
    """Returns the column or, where it starts a date in several parts, that date."""
    parts = parts_from(name, dataset.columns)
    return joined_date(parts, dataset, dataset.rows()) if parts else dataset[name]


def holds_years(column: Column) -> bool:
    return (part := _leading(column)) is not None and part.units == ("year",)


def _is_fiscal(parts: Sequence[PartColumn], dataset: Dataset) -> bool:
    """Returns whether the rows show the year turning elsewhere than where months or weeks start again."""
    rows = np.arange(min(len(dataset), _COMPARED_ROWS))
    found = _read(parts, dataset, rows)
    years = np.diff(found.pop("year"))
    days = np.diff(sum(_DAYS[unit] * each for unit, each in found.items()))
    moves = days[(years == 0) & (np.abs(days) > 0)]
    if not len(moves) or np.mean(years == 0) < 0.5 or abs(np.mean(np.sign(moves))) < 0.5:
        return False
    step = float(np.median(moves))
    # The four days allow for the end of a short month.
    is_next = (days * step >= 0) & (np.abs(days) <= abs(step) + 4)
    return bool((is_next & (years == np.sign(step))).any())


def _read(parts: Sequence[PartColumn], dataset: Dataset, rows: Rows) -> dict[Unit, Floats]:
    return {unit: each for part in parts for unit, each in part.read(dataset[part.column], rows).items()}


def _leading(column: Column) -> PartColumn | None:
    """Returns the part that starts with a year, if the column is one."""
    words = name_words(column.name)
    sizes = {int(each) for each in np.ceil(np.log10(np.abs(_ends(column)) + 1))}
    if sizes == {4} and words & CALENDAR_WORDS["year"]:
        units: tuple[Unit, ...] = ("year",)
    elif sizes == {6}:
        units = ("year", "week" if words & CALENDAR_WORDS["week"] else "month")
    elif sizes == {8}:
        units = ("year", "month", "day")
    else:
        return None
    part = PartColumn(column.name, "number", units)
    if (found := _tried(part, column)) is None:
        return None
    if found["year"].min() < _USUAL_YEARS[0] or found["year"].max() > _USUAL_YEARS[1]:
        return None
    # The codes 200001 to 200012 are months too, so with no telling name they must pass a year's end.
    is_named = bool(words & TIME_WORDS) or any(words & each for each in CALENDAR_WORDS.values())
    is_evident = len(found["year"]) >= _MIN_PACKED_VALUES and np.ptp(found["year"]) > 0
    return part if is_named or is_evident else None


def _finer(unit: Unit, columns: Sequence[Column]) -> list[PartColumn]:
    """Returns the parts that divide a year or a month further."""
    if unit == "year":
        if month := _named("month", columns, range(2, 13)):
            return [month, *_finer("month", columns)]
        found = (
            _named("day", columns, range(32, 367))
            or _named("week", columns, range(6, 54))
            or _named("quarter", columns, range(2, 5))
        )
    else:  # A `day` that ends at 7 is the weekday.
        found = _named("day", columns, range(8, 32)) if unit == "month" else None
    return [found] if found else []


def _named(unit: Unit, columns: Sequence[Column], highest: range) -> PartColumn | None:
    for column in (each for each in columns if name_words(each.name) & CALENDAR_WORDS[unit]):
        part = PartColumn(column.name, "number" if column.type == "number" else "category", (unit,))
        if (found := _tried(part, column)) and int(found[unit].max()) in highest:
            return part
    return None


def _tried(part: PartColumn, column: Column) -> dict[Unit, Floats] | None:
    """Returns what the column's different values give, unless one does not fit."""
    rows = np.flatnonzero(column.present())
    if not len(rows) or len(column.labels) > _MAX_LABELS:
        return None
    with suppress(Refusal):
        part.read(column, rows[:_FIRST_ROWS])  # Most columns fail here, and are spared the sorting.
        found = part.read(column, rows[np.unique(column.values[rows], return_index=True)[1]])
        return None if any(np.isnan(each).any() for each in found.values()) else found
    return None


def _ends(column: Column) -> Floats:
    """Returns the least and the greatest of its first numbers."""
    values = column.values[:_FIRST_ROWS] if column.type == "number" else np.zeros(0)
    values = values[~np.isnan(values)]
    return np.array([values.min(), values.max()]) if len(values) else values


def _qualifiers(column: Column) -> set[str]:
    """Returns the words of its name that tell whose date it is: `arrival` in `arrival_month`."""
    return name_words(column.name).difference(*CALENDAR_WORDS.values(), ("of", "the", "number", "no", "name"))
