"""Tells a second table, below the first, from more rows of the first."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from app.data.spelling import is_missing, is_sentence
from app.data.tables.base import Line, Remedy, TableFile, capitalised
from app.data.tables.header import YEAR, Row, cell_kind, column_kind, shown_cells

LOOK_AHEAD = 25

_MAX_TITLES = 3
_MAX_DISTANCE = 100
_JUDGED_ROWS, _JUDGED_COLUMNS = 40, 100
_MIN_TABLE_CELLS = 30
_NO_NAME = re.compile(r"#[A-Z/01]+[!?]|[-+]?inf(inity)?", re.IGNORECASE)


class SecondTable(NamedTuple):
    start: int
    """The table's title or header is on this line."""
    header: Line
    is_sure: bool
    """Is false if the header could be an example with faulty cells."""

    def leave_out(self, source: TableFile, *, is_longer: bool) -> None:
        """Warns that the second table is left out, or refuses the file if it may be the one meant."""
        line, names = self.header
        if self.is_sure and not is_longer:
            source.report.warn(
                f"A second table ({shown_cells(names)}) starts at {source.place(line)}, and was left out. To "
                f"read that one, set `header_row` to {line}."
            )
            return
        skipped = ",".join(filter(None, [source.options.skip_lines, f"{self.start}-"]))
        what = "a second table, longer than the first" if self.is_sure else "what may be a second table"
        otherwise = "" if self.is_sure else " If it is all one table, set `bad_rows` to `keep`."
        source.report.refuse(
            f"{capitalised(source.place(line))} starts {what} ({shown_cells(names)}). Set `skip_lines` to "
            f"`{skipped}` to read the first, or `header_row` to {line} to read the second.{otherwise}",
            Remedy("Read the first table", {"skip_lines": skipped}),
            Remedy("Read the second table", {"header_row": line}),
            *([] if self.is_sure else [Remedy("It is all one table", {"bad_rows": "keep"})]),
        )


class FirstTable:
    """Records what the first rows show of a table's columns."""

    def __init__(self, header: Row, rows: Sequence[Row]) -> None:
        self._header, rows = list(header), rows[:_JUDGED_ROWS]
        columns = [[row[index] for row in rows if index < len(row)] for index in range(len(header))]
        self._used = {index for index, column in enumerate(columns) if header[index] or any(column)}
        self._width = max(self._used, default=0) + 1
        """The width reaches to the last column that has a name or a value."""
        judged = sorted(self._used)[:_JUDGED_COLUMNS]
        self.kinds = {index: kind for index in judged if (kind := column_kind(columns[index]))}
        """Maps each column of numbers or dates to `number` or `date`."""
        words = {index: columns[index] for index in judged if index not in self.kinds}
        self.names_rows = {
            index for index, column in words.items() if len(set(column)) >= max(0.8 * len(column), 5)
        }
        """Holds the columns whose words seldom come twice, and so are no classes."""
        self._classes = {
            index: {cell for cell in column if cell and column.count(cell) > 1}
            for index, column in words.items()
            if any(column) and len(set(column)) <= len(column) / 2
        }

    @property
    def is_headed(self) -> bool:
        """Returns whether the table has columns of numbers or dates, with words over them."""
        return bool(self.kinds) and self._words_over_values(self._header) >= max(len(self.kinds) - 1, 1)

    def is_note(self, row: Row, distance: int) -> bool:
        """Returns whether a row, this many lines below the last, stands beside the table or far from it."""
        is_far = distance > _MAX_DISTANCE and len(self._used) > 1 and sum(map(bool, row)) == 1
        return is_far or not any(row[: self._width])

    def may_start_another(self, row: Row) -> bool:
        """Returns whether a row could be a title or a header, by a quick test."""
        return len(self._used) > 1 and (sum(map(bool, row)) == 1 or self._is_other_header(row))

    def second_table(self, following: Sequence[Line], *, is_parted: bool) -> SecondTable | None:
        """Returns the table that starts these rows, if one does. `is_parted` is for a blank row before."""
        filled = [(line, row) for line, row in following if any(row)]
        titles = next(
            (index for index, (_, row) in enumerate(filled) if sum(map(bool, row)) > 1), len(filled)
        )
        if titles > _MAX_TITLES or len(filled) < titles + 2 or not self._is_other_header(filled[titles][1]):
            return None
        header, below = filled[titles][1], [row for _, row in filled[titles + 1 :]]
        if any(name and name == cell for row in below for name, cell in zip(header, row, strict=False)):
            return None
        over_values, heads_values = self._words_over_values(header), _heads_values(header, below)
        if any(map(self._is_example, below[:5])):
            is_likely = over_values > (0 if is_parted else 1)
            is_sure = heads_values and (over_values > 1 or titles > 0)
        else:
            has_own_shape = not self._fits(header) and all(len(row) == len(header) for row in below[:2])
            is_sure = heads_values or (has_own_shape and len(below) > 1)
            is_likely = heads_values or (is_parted and (is_sure or over_values > 0 or not self.kinds))
        return SecondTable(filled[0][0], filled[titles], is_sure and is_parted) if is_likely else None

    def _words_over_values(self, row: Row) -> int:
        return sum(at < len(row) and not is_missing(row[at]) and not cell_kind(row[at]) for at in self.kinds)

    def _is_other_header(self, row: Row) -> bool:
        names = [cell for cell in row if cell]
        return (
            not any(cell_kind(name) and not YEAR.fullmatch(name) for name in names)
            and not all(map(cell_kind, names))
            and len(set(names)) == len(names)
            and names != [name for name in self._header if name]
            and not any(is_missing(name) or is_sentence(name) or _NO_NAME.fullmatch(name) for name in names)
            and not any(cell in self._classes.get(index, ()) for index, cell in enumerate(row))
            and not self._is_example(row)
        )

    def _fits(self, row: Row) -> bool:
        return len(row) >= self._width and all(index in self._used for index, cell in enumerate(row) if cell)

    def _is_example(self, row: Row) -> bool:
        """Returns whether a row could be one of this table's. With words alone, that takes a known class."""
        if not self._fits(row):
            return False
        if agreed := [
            cell_kind(row[at]) == kind for at, kind in self.kinds.items() if not is_missing(row[at])
        ]:
            return sum(agreed) > len(agreed) / 2
        if self.kinds and any(map(cell_kind, row)):
            return False
        if any(row[index] in classes for index, classes in self._classes.items()):
            return True
        return not self.kinds and not self._classes


def up_to_a_break(rows: Sequence[Line]) -> list[Row]:
    """Returns the rows above the first blank line, or all if it comes at once."""
    ends = (end for end in range(1, len(rows)) if rows[end][0] > rows[end - 1][0] + 1)
    end = next(ends, len(rows))
    return [row for _, row in rows[: end if end > 1 else None]]


def first_section(head: list[Line], header_row: int) -> list[Line]:
    """Returns the first rows less those of a second table, which would mislead the search for the header."""
    start = next((index for index, (line, _) in enumerate(head) if line >= header_row), 0)
    for end in (end for end in range(start + 1, len(head)) if head[end][0] > head[end - 1][0] + 1):
        header, *rows = (row for _, row in head[start:end])
        while rows and sum(map(bool, header)) < 2:
            header, *rows = rows
        if len(rows) < 2:
            start = end  # It is a title.
            continue
        first = FirstTable(header, rows)
        if second := first.second_table(head[end : end + LOOK_AHEAD], is_parted=True):
            # A few settings above a longer table are its title.
            below = sum(line > second.header[0] for line, _ in head)
            is_large = len(rows) * sum(map(bool, header)) >= _MIN_TABLE_CELLS
            is_table = len(rows) >= below or (first.is_headed and is_large)
            return head[:end] if header_row or (is_table and not any(map(cell_kind, header[1:2]))) else head
        break
    return head


def _heads_values(header: Row, below: Sequence[Row]) -> bool:
    """Returns whether a header names a column of numbers or dates, and the rows below are as wide."""
    rows = [row for row in below if len(row) == len(header)]
    return len(rows) > len(below) / 2 and any(
        name and (YEAR.fullmatch(name) or not cell_kind(name)) and column_kind(column)
        for name, column in zip(header, zip(*rows, strict=True), strict=True)
    )
