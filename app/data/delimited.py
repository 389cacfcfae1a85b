"""Finding the table in a text file: its encoding, separator, header and rows. Cells stay text here."""

import csv
import re
from array import array
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import TextIO

import charset_normalizer

from app.data.spelling import clean, is_gap, is_number
from app.errors import Refusal, listing

# In a tie the first wins: a comma is the likeliest to be part of a cell.
SEPARATORS = "\t;|,"
MOST_COLUMNS = 20_000

_HEAD_ROWS = 200
_CELLS_PER_BLOCK = 200_000
_SUMMARY = re.compile(r"(grand )?(totals?|sum|average|mean):?", re.IGNORECASE)

Line = tuple[int, list[str]]


@dataclass
class TextTable:
    file: str
    separator: str
    names: list[str]
    notes: list[str]
    lines: "array[int]" = field(default_factory=lambda: array("q"))
    """The line on which each row starts."""
    # A column's cells are joined in blocks, as a Python string for each would take ten times the memory.
    _blocks: list[list[str]] = field(default_factory=list)

    def extend(self, rows: list[Line]) -> None:
        self.lines.extend(line for line, _ in rows)
        columns = zip(*(cells for _, cells in rows), strict=True)
        self._blocks.append(["\0".join(column) for column in columns])

    def cells(self, name: str) -> list[str]:
        index = self.names.index(name)
        return [cell for block in self._blocks for cell in block[index].split("\0")]

    def drop(self, name: str) -> None:
        index = self.names.index(name)
        for per_column in (self.names, *self._blocks):
            del per_column[index]


def read_table(file: str, path: Path) -> TextTable:
    csv.field_size_limit(2**24)
    encoding = _encoding(file, path)
    with path.open(encoding=encoding) as text:
        separator = max(SEPARATORS, key=lambda candidate: _fit(file, text, candidate))
        rows = _rows(file, text, separator)
        head = list(islice(rows, _HEAD_ROWS))
        start = _header_index(file, head)
        table = _start_table(file, separator, head, start)
        _fill(table, head[start], chain(head[start + 1 :], rows))
    if encoding == "cp1252":
        table.notes.append(
            f"`{file}` is not UTF-8, so it was read as Windows-1252. If letters look wrong, save it as UTF-8."
        )
    return table


def _encoding(file: str, path: Path) -> str:
    matches = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10)
    possible = {name for match in matches for name in match.could_be_from_charset}
    if "utf_8" in possible:
        return "utf-8-sig"
    if any(match.bom for match in matches):
        return "utf-16"
    if "cp1252" in possible:
        return "cp1252"
    raise Refusal(f"`{file}` is not a CSV, NPZ or IDX file. If it is a table, save it as CSV in UTF-8.")


def _rows(file: str, text: TextIO, separator: str) -> Iterator[Line]:
    """The rows that hold anything, with their cells trimmed."""
    text.seek(0)
    reader = csv.reader(
        _lines(file, text, separator), delimiter=separator, skipinitialspace=True, strict=True
    )
    line = 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise Refusal(
            f"Line {line} of `{file}` has a quoted cell that does not close properly ({error}). "
            'Inside quotes, a quote is written twice: "".'
        ) from error


def _lines(file: str, text: TextIO, separator: str) -> Iterator[str]:
    # The reader allows spaces before an opening quote, but not after a closing one.
    padded_cell = re.compile(rf'((?:^|[{separator}]) *"(?:[^"]|"")*") +(?=[{separator}]|$)')
    for number, line in enumerate(text, 1):
        if "\0" in line:
            raise Refusal(
                f"`{file}` is not a CSV, NPZ or IDX file: line {number} holds a NUL byte. "
                "If it is a table, save it as CSV in UTF-8."
            )
        yield padded_cell.sub(r"\1", line) if '" ' in line else line


def _fit(file: str, text: TextIO, separator: str) -> tuple[int, int]:
    """How many of the first rows a separator cuts into equally many cells, and how many it cuts at all."""
    widths: Counter[int] = Counter()
    with suppress(
        Refusal
    ):  # Quotes make no sense with the wrong separator; the right one reports its faults.
        for _, cells in islice(_rows(file, text, separator), _HEAD_ROWS):
            widths[len(cells)] += len(cells) > 1
    return max(widths.values(), default=0), widths.total() or int(separator == ",")


def _header_index(file: str, head: list[Line]) -> int:
    """The first row that is more than a title: it fills over half of the table's columns."""
    if not head:
        raise Refusal(f"`{file}` is empty.")
    filled = [{index for index, cell in enumerate(cells) if cell} for _, cells in head]
    width = len(set().union(*filled))
    if width < 2:
        raise Refusal(
            f"`{file}` has only one column. A table needs at least two, separated by commas, semicolons, "
            "tabs or bars."
        )
    if width > MOST_COLUMNS:
        raise Refusal(f"`{file}` has {width:,} columns; the limit is {MOST_COLUMNS:,}. Save it as NPZ.")
    # One overlong row must not make the header look like a title.
    usual = Counter(len(cells) for _, cells in head).most_common(1)[0][0]
    needed = max(min(width, usual) // 2, 1)
    return next((index for index, cells in enumerate(filled) if len(cells) > needed), 0)


def _start_table(file: str, separator: str, head: list[Line], start: int) -> TextTable:
    line, header = head[start]
    if _is_data(header, [cells for _, cells in head[start + 1 :]]):
        raise Refusal(
            f"`{file}` seems to have no header: line {line} holds values ({listing(header, 4)}), not names. "
            "Add a first row that names every column."
        )
    names = [clean(name) or f"column {index + 1}" for index, name in enumerate(header)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise Refusal(
            f"Line {line} of `{file}` names {listing(repeated)} twice. Give each column its own name."
        )
    notes = []
    if start:
        title = (" ".join(cells).strip()[:60] for _, cells in head[:start])
        notes.append(f"The header of `{file}` is line {line}. Above it, {listing(title, 3)} was left out.")
    if numbered := list(filter(is_number, names)):
        notes.append(
            f"Line {line} of `{file}` was taken as the header, though it holds {listing(numbered, 3)}."
        )
    return TextTable(file, separator, names, notes)


def _is_data(header: list[str], rows: list[list[str]]) -> bool:
    """Whether the supposed header looks like the rows below it."""
    columns = [[row[index] for row in rows if index < len(row)] for index in range(len(header))]
    over_numbers = [
        name
        for name, cells in zip(header, columns, strict=True)
        if any(map(is_number, cells)) and all(is_number(cell) or is_gap(cell) for cell in cells)
    ]
    if not over_numbers:
        return header not in rows and all(name in cells for name, cells in zip(header, columns, strict=True))
    numbers = list(filter(is_number, over_numbers))
    counting = len(numbers) > 2 and all(a.isdecimal() and b == str(int(a) + 1) for a, b in pairwise(numbers))
    # Columns may well be numbered 0, 1, 2, or named after years.
    return bool(numbers) and not counting and all(is_number(name) or is_gap(name) for name in over_numbers)


def _fill(table: TextTable, header: Line, rows: Iterator[Line]) -> None:
    fitted = (_fitted(table.file, header[1], row) for row in rows)
    last = None
    while block := list(islice(fitted, _CELLS_PER_BLOCK // len(table.names))):
        table.extend(block)
        last = block[-1]
    if last is None:
        raise Refusal(f"`{table.file}` has a header but no rows.")
    _refuse_summary_row(table, last)
    _settle_unnamed_columns(table, header[1])


def _fitted(file: str, header: list[str], row: Line) -> Line:
    """The row at the header's width. The two may differ only by separators at the end of the line."""
    line, cells = row
    if len(cells) != len(header):
        if any(cells[len(header) :]) or any(header[len(cells) :]):
            raise Refusal(
                f"Line {line} of `{file}` should have {len(header)} cells like the header, "
                f"but has {len(cells)}: {listing((cell[:30] for cell in cells), 4)}. Mend or remove that "
                "line; a cell that holds the separator needs quotes."
            )
        cells = (cells + [""] * len(header))[: len(header)]
    if cells == header:
        raise Refusal(f"Line {line} of `{file}` repeats the header. Remove that line.")
    return line, cells


def _refuse_summary_row(table: TextTable, last: Line) -> None:
    line, cells = last
    name, word = next((name, cell) for name, cell in zip(table.names, cells, strict=True) if cell)
    if _SUMMARY.fullmatch(word) and table.cells(name).count(word) == 1:
        raise Refusal(f"Line {line} of `{table.file}` is a summary (`{word}`), not an example. Remove it.")


def _settle_unnamed_columns(table: TextTable, header: list[str]) -> None:
    unnamed = [name for name, written in zip(table.names, header, strict=True) if not written]
    for name in unnamed:
        if any(table.cells(name)):
            table.notes.append(
                f"A column of `{table.file}` has no name, so it is called `{name}`. If it only numbers "
                "the rows, exclude it from training."
            )
        else:
            table.drop(name)
