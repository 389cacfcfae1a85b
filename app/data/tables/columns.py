"""Decides what each column means. Whatever is not obvious is reported or refused."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from app.data.cell_arrays import CellArray
from app.data.dataset import MAX_NUMBER, SECONDS_PER_DAY, DateOrder, Floats, Spelling, date_label
from app.data.dates import is_date, to_seconds
from app.data.spelling import DecimalMark, is_missing
from app.data.tables.base import Remedy, TableFile
from app.data.tables.cell_buffer import Cells
from app.data.tables.column_writer import ColumnWriter, WrittenColumn
from app.data.tables.dates import DateCells, is_date_name
from app.data.tables.invalid_cells import without_invalid_cells
from app.data.tables.labels import category_column, is_text, text_column, warn_of_totals
from app.data.tables.numbers import NumberCells
from app.data.uploads import ReportProgress
from app.data.zones import find_zone

_ORDER_WORDS = {"dmy": "day, month, year", "mdy": "month, day, year", "ymd": "year, month, day"}

Later = Callable[[], WrittenColumn]


class TypeInference:
    """Infers column types. Clear ones go first, and show how numbers, dates and missing values look."""

    def __init__(self, sources: Sequence[TableFile], writer: ColumnWriter) -> None:
        self._options, self._report = sources[0].options, sources[0].report
        self._writer = writer
        self._separators = {source.separator for source in sources}
        self._decimal_marks: dict[DecimalMark, str] = {}
        self._implied_marks: dict[DecimalMark, str] = {}
        self._date_orders: set[DateOrder] = set()
        self._missing_marks: set[str] = set()

    def columns(self, columns: Sequence[Cells], progress: ReportProgress) -> list[WrittenColumn]:
        def attempt(index: int) -> WrittenColumn | Later:
            found = self._column(columns[index])
            columns[index].forget()
            progress(0.8 * (index + 1) / len(columns))
            return found

        attempts = list(map(attempt, range(len(columns))))
        written = []
        for index, (cells, found) in enumerate(zip(columns, attempts, strict=True), 1):
            written.append(self._with_spelling(found if isinstance(found, WrittenColumn) else found(), cells))
            cells.forget()
            progress(0.8 + 0.2 * index / len(columns))
        if len(self._decimal_marks) > 1:
            point, comma = self._decimal_marks["."], self._decimal_marks[","]
            self._report.warn(f"`{point}` was read with a decimal point, but `{comma}` with a decimal comma.")
        return written

    def _with_spelling(self, column: WrittenColumn, cells: Cells) -> WrittenColumn:
        """Returns a column with its spelling. Whole numbers take the decimal mark of the file's others."""
        spelling = column.spelling
        if column.type == "number" and spelling.decimal is None and len(self._decimal_marks) == 1:
            spelling = replace(spelling, decimal=next(iter(self._decimal_marks)))
        gaps = (self._options.column_gaps or {}).get(column.name, ())
        return column._replace(spelling=replace(spelling, gaps=tuple(gaps), value_type=cells.value_type))

    def _column(self, cells: Cells) -> WrittenColumn | Later:
        kind = (self._options.types or {}).get(cells.name)
        if kind == "text":
            return text_column(cells, self._writer, self._report)
        if kind == "category":
            return partial(self._category, cells)
        if kind == "date":
            return self._dates(DateCells(cells))
        if cells.are_numbers and (kind or cells.value_type or not is_date_name(cells.name)):
            return self._stored_numbers(cells)
        if kind == "number":
            return self._numbers(NumberCells(cells))
        if cells.value_type == "time":
            return self._dates(DateCells(cells))
        return self._strings(cells) if cells.value_type == "string" else self._detected(cells)

    def _stored_numbers(self, cells: Cells) -> WrittenColumn | Later:
        """Writes numbers that the file stores as such, bit for bit."""
        is_empty, is_whole = True, True
        for numbers in cells.numbers():
            if (np.abs(numbers) > MAX_NUMBER).any():
                return self._numbers(NumberCells(cells))  # That names the cell, or reads it as missing.
            is_empty = is_empty and bool(np.isnan(numbers).all())
            is_whole = is_whole and not (np.floor(numbers) < numbers).any()
        if is_empty:
            self._report.warn(f"`{cells.name}` has no values.")
        if mark := self._options.decimal or (None if is_whole else "."):
            self._decimal_marks.setdefault(mark, cells.name)
        self._report.record(decimal=mark)
        spelling = Spelling(mark, unit=None if is_empty else "")
        return WrittenColumn(cells.name, "number", self._writer.put(cells.numbers()), spelling=spelling)

    def _strings(self, cells: Cells) -> WrittenColumn | Later:
        """Reads a DataFrame's strings as text or classes, whatever they look like."""
        if (is_dates := DateCells(cells).mostly) or NumberCells(cells).mostly:
            self._report.warn(
                f"`{cells.name}` holds strings, so it was not read as {'dates' if is_dates else 'numbers'}. "
                "If it should be, convert it in the DataFrame, or say so in `types`."
            )
        return self._words(cells)

    def _words(self, cells: Cells) -> WrittenColumn | Later:
        if is_text(cells):
            return text_column(cells, self._writer, self._report)
        return partial(self._category, cells)

    def _detected(self, cells: Cells) -> WrittenColumn | Later:
        numbers, dates, name = NumberCells(cells), DateCells(cells), cells.name
        if numbers.empty and len(numbers.missing_marks - {""}) < 2:
            self._report.warn(f"`{name}` has no values.")
            return self._numbers(numbers)
        if form := dates.number_form:
            self._report.warn(f"`{name}` was read as {form}. If it holds numbers, say so in `types`.")
            return self._dates(dates)
        if dates.mostly:
            if dates.nearly_all:
                return self._dates(dates)
            self._report.warn(f"`{name}` was not read as dates, as too many of its cells are none.")
        elif code := numbers.code:
            self._report.warn(f"`{name}` is read as codes, not numbers: {cells.where_shape(code)}.")
        elif numbers.mostly:
            mark = self._options.decimal or numbers.mark or "."
            if numbers.are_measurements(mark):
                return self._numbers(numbers)
            return self._mixed_numbers(numbers, mark)
        if self._options.bad_rows != "keep":
            warn_of_totals(cells, self._report)
        return self._words(cells)

    def _mixed_numbers(self, numbers: NumberCells, mark: DecimalMark) -> WrittenColumn | Later:
        """Reads numbers with a word or a unit among them as text or classes, and warns of that."""
        cells, many = numbers.cells, numbers.many
        example = cells.where_shape(next(iter(numbers.invalid(mark)), numbers.decorated or ""))
        self._report.warn(
            f"`{cells.name}` looks like numbers, but {example}, so it "
            f"{'is kept as text' if many else 'holds classes'}. If it holds numbers, say so in `types`."
        )
        return text_column(cells, self._writer, self._report) if many else partial(self._category, cells)

    def _category(self, cells: Cells) -> WrittenColumn:
        marks = () if cells.value_type else self._missing_marks
        return category_column(cells, marks, self._options, self._writer, self._report)

    def _numbers(self, numbers: NumberCells) -> WrittenColumn | Later:
        if not numbers.empty:
            self._missing_marks |= numbers.missing_marks
        mark = self._options.decimal or numbers.mark
        if mark:
            self._decimal_marks.setdefault(mark, numbers.cells.name)
        elif shape := numbers.ambiguous:
            if implied := numbers.implied_mark(self._options.missing_marks(numbers.cells.name)):
                self._implied_marks.setdefault(implied, numbers.cells.name)
            return lambda: self._put_numbers(
                numbers, self._borrowed_mark(numbers.cells, shape), is_borrowed=True
            )
        return self._put_numbers(numbers, mark)

    def _borrowed_mark(self, cells: Cells, shape: str) -> DecimalMark:
        """Returns the decimal mark for a column in which every mark has three digits after it."""
        written: DecimalMark = "," if "," in shape else "."
        if written == "." and self._separators <= {None}:
            return "."  # A workbook's own numbers.
        if len(shown := self._decimal_marks or self._implied_marks) == 1:
            (mark,) = shown
            if mark != written:
                reason = (
                    f"since `{shown[mark]}` has the decimal mark `{mark}`"
                    if self._decimal_marks
                    else f"as the amounts in `{shown[mark]}` show. If it marks decimals, set `decimal`"
                )
                self._report.warn(
                    f"In `{cells.name}`, {cells.where_shape(shape)}, where `{written}` was taken to part "
                    f"thousands, {reason}."
                )
            return mark
        if written == "," or ";" in self._separators:
            self._report.doubt(
                f"In `{cells.name}`, {cells.where_shape(shape)}, where `{written}` could mark decimals or "
                "thousands. Set `decimal` to the file's decimal mark.",
                Remedy("Decimal point", {"decimal": "."}),
                Remedy("Decimal comma", {"decimal": ","}),
            )
        return written

    def _put_numbers(
        self, numbers: NumberCells, mark: DecimalMark | None, *, is_borrowed: bool = False
    ) -> WrittenColumn:
        cells = numbers.cells
        is_shown = len(self._decimal_marks or self._implied_marks) == 1
        is_assumed = is_borrowed and not is_shown and self._separators != {None}
        spelling = Spelling(mark, is_assumed, None if numbers.empty else numbers.unit)
        self._report.record(decimal=mark)
        mark = mark or "."
        batches = numbers.read(mark, self._options.missing_marks(cells.name))
        values = self._put(cells, batches, partial(numbers.fault, mark))
        if shape := numbers.decorated:
            how = f"without the unit `{numbers.unit}`" if numbers.unit else "with an accountant's minus"
            how = "as shares, so that 50% is 0.5" if numbers.unit == "%" else how
            self._report.warn(f"`{cells.name}` was read {how}: {cells.where_shape(shape)}.")
        return WrittenColumn(cells.name, "number", values, spelling=spelling)

    def _dates(self, dates: DateCells) -> WrittenColumn | Later:
        self._missing_marks.update(filter(is_missing, dates.cells.shapes))
        if not dates.open_shapes:
            return self._put_dates(dates, "ymd" if dates.are_compact_times else None)
        order = self._options.date_order
        if order and (order != "ymd" or dates.short_years):
            return self._put_dates(dates, order)
        if text := dates.ambiguous:
            return lambda: self._put_dates(dates, self._borrowed_order(dates, text))
        if len(dates.orders) > 1:
            return self._put_dates(dates, None)
        (order,) = dates.orders
        self._date_orders.add(order)
        if dates.short_years:
            first = dates.first_short_year(order)
            self._warn_of_order(
                dates.cells, order, f"taking two digits for a year between {first} and {first + 99}"
            )
        return self._put_dates(dates, order)

    def _borrowed_order(self, dates: DateCells, text: str) -> DateOrder:
        """Returns the date order for a column that has no day after the 12th."""
        cells, orders = dates.cells, dates.orders
        if len(shown := self._date_orders.intersection(orders)) == 1:
            (order,) = shown
            self._warn_of_order(cells, order, "like the file's other dates")
            return order
        readings = {order: to_seconds(text, order) for order in orders}
        choices = (
            f"{date_label(seconds)} (`{order}`)" for order, seconds in readings.items() if seconds is not None
        )
        self._report.doubt(
            f"In `{cells.name}`, {cells.where(text)}, which could be {' or '.join(choices)}. "
            "Set `date_order`.",
            *(Remedy(_ORDER_WORDS[order].capitalize(), {"date_order": order}) for order in orders),
        )
        return orders[0]

    def _warn_of_order(self, cells: Cells, order: DateOrder, how: str) -> None:
        self._report.warn(
            f"`{cells.name}` was read as {_ORDER_WORDS[order]}, {how}. If not, set `date_order`."
        )

    def _put_dates(self, dates: DateCells, order: DateOrder | None) -> WrittenColumn:
        def fault(text: str) -> str:
            return (
                f"which does not fit the order (`date_order`) {order}"
                if is_date(text)
                else "which is not a date"
            )

        cells = dates.cells
        if dates.open_shapes:
            self._report.record(date_order=order)
        first_year = dates.first_short_year(order or "dmy")
        values = self._put(cells, dates.read(order or "dmy", first_year), fault)
        if shape := dates.unknown_zone:
            self._report.warn(
                f"In `{cells.name}`, {cells.where_shape(shape)}, whose zone is not known, so it is kept as "
                "written. Write the zone like +02:00."
            )
        column = WrittenColumn(
            cells.name, "date", values, date_order=order, spelling=Spelling(first_short_year=first_year)
        )
        if (offsets := dates.offsets()) is None:
            return column
        wall = self._writer.floats(values)
        if not np.nan_to_num(offsets).any() and not np.nan_to_num(wall % SECONDS_PER_DAY).any():
            return column  # Midnight in UTC is how many programs write a plain date.
        spelling = replace(column.spelling, zone=find_zone(wall, offsets))
        return column._replace(spelling=spelling, offsets=self._writer.put([offsets]))

    def _put(
        self, cells: Cells, batches: Iterable[tuple[CellArray, Floats]], fault: Callable[[str], str]
    ) -> slice:
        return self._writer.put(without_invalid_cells(cells, batches, fault, self._options, self._report))
