"""Reads columns of dates. The order of day and month is one decision for the whole column."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from app.data.cell_arrays import CellArray, Distinct, distinct
from app.data.dataset import FIRST_SHORT_YEAR, DateOrder, Floats
from app.data.date_arrays import WrittenDates
from app.data.dates import ORDERS, compact_time, is_date, offsets_of, possible_orders, split, to_seconds
from app.data.shapes import by_shape, read_numbers
from app.data.short_years import TRIED_YEARS, first_short_year
from app.data.spelling import is_missing
from app.data.tables.cell_buffer import Cells
from app.data.tables.invalid_cells import INVALID, MAX_INVALID_SHARE, read_rest

_DATE_NAME = re.compile(r"(?<![a-z])(?<!to.)(date|datetime|datum|fecha|timestamp|dte(day)?)(?![a-z])")
_UNIX_SHAPE = re.compile(r"1{10}(\.1+)?|1{13}")
_NUMBER_FORMS = {
    re.compile(r"1{8}"): "dates such as 20240131",
    re.compile(r"1{5}([.,]1+)?"): "a spreadsheet's day numbers",
    _UNIX_SHAPE: "Unix times",
}
_COMPACT_TIME_SHAPE = re.compile(r"1{10}|1{12}|1{14}")
_LONG_NUMBER = re.compile(r"[0-9]{9}[0-9.,]*")
_YEARS_1950_TO_2060 = (-631_152_000, 2_840_140_800)

_is_date = by_shape(is_date)


def is_date_name(name: str) -> bool:
    return bool(_DATE_NAME.search(re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))


@dataclass
class _Trial:
    """Records how a column comes out in one order."""

    invalid: int = 0
    first: float = np.inf
    last: float = -np.inf


class DateCells:
    """Tries a column as dates, which it may not be."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self._filled = Counter({shape: n for shape, n in cells.shapes.items() if not is_missing(shape)})
        # The shape of a date, such as 11/11/1111, is a date too.
        self._dated = [shape for shape in self._filled if "1" in shape and _is_date(shape)]
        self._tried: list[Floats] = []
        """Keeps each chunk's values from the trial of the only order, until they are read."""

    @property
    def mostly(self) -> bool:
        return sum(map(self._filled.__getitem__, self._dated)) > self._filled.total() / 2

    @property
    def nearly_all(self) -> bool:
        invalid = min(trial.invalid for trial in self._trials.values())
        return invalid <= max(MAX_INVALID_SHARE * self._filled.total(), self._filled.total() > 3)

    @property
    def number_form(self) -> str | None:
        """Returns what the column's numbers are, if both they and its name speak of dates."""
        if not self._filled or not is_date_name(self.cells.name):
            return None
        if self.are_compact_times:
            return "times such as 2024013114"
        form = next(
            (name for form, name in _NUMBER_FORMS.items() if all(map(form.fullmatch, self._filled))), None
        )
        if form is None:
            return None
        (trial,), (first, last) = self._trials.values(), _YEARS_1950_TO_2060
        return form if not trial.invalid and first <= trial.first and trial.last <= last else None

    @cached_property
    def are_compact_times(self) -> bool:
        """Returns whether most cells are like 2024013114, as only one Unix time in a hundred is."""
        if not self._filled or not all(map(_COMPACT_TIME_SHAPE.fullmatch, self._filled)):
            return False
        texts = [text for text in self.cells.counts if not is_missing(text)]
        return sum(compact_time(text) is not None for text in texts) > len(texts) / 2

    @cached_property
    def _are_unix_times(self) -> bool:
        return all(map(_UNIX_SHAPE.fullmatch, self._filled)) and not self.are_compact_times

    @cached_property
    def open_shapes(self) -> list[str]:
        """Returns the shapes whose order is not plain to see."""
        return [shape for shape in self._dated if possible_orders(shape)]

    @property
    def short_years(self) -> bool:
        return any("1111" not in split(shape).day for shape in self.open_shapes)

    @property
    def unknown_zone(self) -> str | None:
        """Returns the shape of a date that names a zone whose offset is not known."""
        return next((shape for shape in self._zoned if np.isnan(offsets_of([shape])[0])), None)

    @cached_property
    def _zoned(self) -> list[str]:
        return [shape for shape in self._dated if split(shape).zone]

    def offsets(self) -> Floats | None:
        """Returns each row's offset from UTC, if any cell names a zone."""
        if not self._zoned:
            return None
        return np.concatenate(list(self.cells.map_shaped(lambda *shaped: WrittenDates(*shaped).offsets())))

    @cached_property
    def _has_whole_years(self) -> bool:
        return all("111" in split(shape).day for shape in self._dated)

    def first_short_year(self, order: DateOrder) -> int:
        """Returns the first of the hundred years that two digits mean in this column."""
        if self._has_whole_years:
            trial = self._trials.get(order) or next(iter(self._trials.values()))
            ends = np.array([trial.first, trial.last])
            return first_short_year(self.cells.name, [(ends, ends)])
        tried = self._readings([(order, year) for year in TRIED_YEARS])
        return first_short_year(self.cells.name, ((usual, moved) for _, (usual, moved) in tried))

    @cached_property
    def _trials(self) -> dict[DateOrder, _Trial]:
        orders = {order for shape in self.open_shapes for order in possible_orders(shape)} or {"dmy"}
        trials = {order: _Trial() for order in ORDERS if order in orders}
        keeps = len(trials) == 1 and self._has_whole_years
        for _, readings in self._readings([(order, FIRST_SHORT_YEAR) for order in trials]):
            self._tried += readings if keeps else []
            for trial, values in zip(trials.values(), readings, strict=True):
                dates = values[np.isfinite(values)]
                trial.invalid += int(np.isinf(values).sum())
                trial.first, trial.last = dates.min(initial=trial.first), dates.max(initial=trial.last)
        return trials

    @cached_property
    def orders(self) -> list[DateOrder]:
        """Returns the date orders that fit the most cells."""
        fewest = min(trial.invalid for trial in self._trials.values())
        spans = {
            order: each.last - each.first for order, each in self._trials.items() if each.invalid == fewest
        }
        # 31/01/12 is also a day of 2031, but then a few days would be spread over many years.
        if len(spans) > 1 and spans.get("ymd", -1) >= min(spans[order] for order in spans if order != "ymd"):
            del spans["ymd"]
        return list(spans)

    @cached_property
    def ambiguous(self) -> str | None:
        """Returns a cell that the fitting orders read differently."""
        if len(self.orders) == 1:
            return None
        texts = (text for chunk in self.cells.chunks() for text in distinct(chunk).texts)
        return next(
            (text for text in texts if len({to_seconds(text, each) for each in self.orders} - {None}) > 1),
            None,
        )

    def read(self, order: DateOrder, first_year: int) -> Iterator[tuple[CellArray, Floats]]:
        if self._tried and order in self._trials:
            tried, self._tried = self._tried, []
            return zip(self.cells.chunks(), tried, strict=True)
        return ((chunk, values) for chunk, (values,) in self._readings([(order, first_year)]))

    def _readings(self, ways: list[tuple[DateOrder, int]]) -> Iterator[tuple[CellArray, list[Floats]]]:
        """Yields each chunk with its values for each order and first short year."""

        def read_chunk(chunk: CellArray, shapes: Distinct) -> tuple[CellArray, list[Floats]]:
            if self._are_unix_times and all(order != "ymd" for order, _ in ways):
                scales = shapes.spread(lambda shape: 1000 if shape == "1" * 13 else 1, np.float64)
                values = read_numbers(chunk, shapes, ".", self._filled.__contains__) / scales
                return chunk, [read_rest(values, chunk, partial(self._seconds, *ways[0]))] * len(ways)
            dates = WrittenDates(chunk, shapes)
            return chunk, [
                read_rest(dates.seconds(*way, INVALID), chunk, partial(self._seconds, *way)) for way in ways
            ]

        return self.cells.map_shaped(read_chunk)

    def _seconds(self, order: DateOrder, first_year: int, text: str) -> float:
        if is_missing(text):
            return np.nan
        if self.are_compact_times:
            seconds = compact_time(text)
        elif self._dated and self.cells.is_from_workbook and _LONG_NUMBER.fullmatch(text):
            seconds = None  # It is too large for a day number, and a spreadsheet has no Unix time.
        else:
            seconds = to_seconds(text, order, first_year)
        return INVALID if seconds is None else seconds
