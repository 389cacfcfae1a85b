"""Finds the header among a file's first rows, and names the columns."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise, zip_longest
from typing import NamedTuple

from app.data.dates import is_date
from app.data.spelling import clean, is_missing, is_number, is_sentence, split_unit
from app.data.tables.base import Line, Remedy, TableFile, capitalised
from app.data.tables.notation import NO_SEPARATOR, SPACES
from app.errors import Refusal, listing

_MAX_PREAMBLE_ROWS = 30
_JUDGED_COLUMNS = 100
_RULE = re.compile(r"[:+]?[-–—][-–—:+]*")
_ID_NAME = re.compile(r"(.*[ _.])?(id|index|key|name|no|nr)", re.IGNORECASE)
_WHOLE = re.compile(r"[-+]?[$€£]?[0-9]+")
YEAR = re.compile(r"(19|20)[0-9]{2}")

Row = Sequence[str]


class Header(NamedTuple):
    line: int
    """The line is 0 if there is no header."""
    cells: list[str]
    first_row: int
    """Rows are examples from this line on."""


def find_header(source: TableFile, head: list[Line]) -> Header:
    """Returns the header among `head`, which is the first rows that hold anything, trimmed."""
    if not head:
        raise Refusal(f"`{source.name}` is empty.")
    start, named = _locate(source, head)
    line, cells = head[start]
    below = [row for _, row in head[start + 1 :]]
    if start:
        title = (" ".join(row).strip()[:60] for _, row in head[:start])
        source.report.warn(
            f"The table starts at {source.place(line)}. Above it, {listing(title, 3)} was left out."
        )
    if not named:
        return Header(0, [""] * _usual_width([cells, *below]), line)
    return Header(line, _aligned(source, line, list(cells), below), line + 1)


def column_names(source: TableFile, header: Header, known: Iterable[str]) -> list[str]:
    """Returns a unique name for each column. One that is `known` in another case is spelt that way."""
    written = [
        clean(cell.encode(errors="backslashreplace").decode().replace("\0", "")) for cell in header.cells
    ]
    names = [" ".join(name.split()) or f"column {index}" for index, name in enumerate(written, 1)]
    present = set(names)
    spelling = {name.casefold(): name for name in known if name not in present}
    distinct = unique_names(
        [spelling.get(name.casefold(), name) if name not in known else name for name in names]
    )
    for name, renamed in zip(names, distinct, strict=True):
        if name.casefold() != renamed.casefold():
            source.report.warn(f"`{source.name}` has `{name}` twice, so one is called `{renamed}`.")
    return distinct


def unique_names(names: Sequence[str]) -> list[str]:
    taken, distinct = set(names), []
    copies: Counter[str] = Counter()
    for name in names:
        copies[name] += 1
        while copies[name] > 1 and f"{name} {copies[name]}" in taken:
            copies[name] += 1
        distinct.append(name if copies[name] == 1 else f"{name} {copies[name]}")
    return distinct


def shown_cells(row: Row) -> str:
    return listing((cell[:30] for cell in row if cell), 4)


def is_rule(row: Row) -> bool:
    """Returns whether a row is dashes that underline the header, or say that there are no units."""
    return bool(_RULE.fullmatch("".join(row)))


def is_units_row(row: Row, below: list[Row]) -> bool:
    """Returns whether a row has only words, even over columns of numbers, and none that comes again."""
    pairs = [(cell, column) for cell, column in _by_column(row, below) if not is_missing(cell)]
    return (
        len(below) > 2
        and not any(cell_kind(cell) or cell in column for cell, column in pairs)
        and not any(cell.startswith("#") or "inf" in cell.lower() for cell, _ in pairs)
        and any(column_kind(column) for _, column in pairs)
    )


def _locate(source: TableFile, head: list[Line]) -> tuple[int, bool]:
    """Returns where the table starts, and whether that row names the columns."""
    wanted, rows = source.options.header_row, [row for _, row in head]
    if wanted:
        lines = [line for line, _ in head]
        if wanted not in lines:
            raise Refusal(
                f"`header_row` is {wanted}, but no row with names starts at {source.place(wanted)}."
            )
        return lines.index(wanted), True
    start = _below_title(rows, source.separator)
    if wanted == 0:
        return start, False
    if (typed := _row_that_names(source.options.types or (), rows)) is not None:
        return typed, True
    named = _is_header(source, head[start], [row for row in rows[start + 1 :] if not is_rule(row)])
    if not named:
        source.report.warn(
            f"`{source.name}` has no header, as {source.unit} {head[start][0]} holds values "
            f"({listing((cell[:30] for cell in rows[start]), 4)}). Its columns are called `column 1` and so "
            "on. If those are names, set `header_row`."
        )
    return start, named


def _row_that_names(columns: Collection[str], rows: list[Row]) -> int | None:
    wanted = {name.casefold() for name in columns}
    names = ({clean(cell).casefold() for cell in row} for row in rows[:_MAX_PREAMBLE_ROWS] if wanted)
    width = _usual_width(rows)
    return next((index for index, row in enumerate(names) if wanted <= row and 2 * len(row) > width), None)


def _usual_width(rows: list[Row]) -> int:
    """Returns the rows' commonest width. In a tie the later one wins, since titles come first."""
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]


def _below_title(rows: list[Row], separator: str | None) -> int:
    """Returns the first row that is more than a title: it fills over half of the table's columns."""
    usual = _usual_width(rows)
    # One overlong row must not make the header look like a title.
    width = min(sum(map(any, zip_longest(*rows))), usual)
    for index, row in enumerate(rows):
        if separator == SPACES:
            fits = len(row) - (row[0] == "#") == usual or _lacks_row_names(row, rows[index + 1 :])
        else:
            fits = sum(map(bool, row)) > width // 2 or _is_index_header(row, width)
        if fits and not _is_remark(row, rows[index + 1 :], usual):
            return index
    return 0


def _is_index_header(row: Row, width: int) -> bool:
    """Returns whether a row is the header that pandas writes for one column beside row numbers."""
    return width == len(row) == 2 and not row[0]


def _is_remark(row: Row, below: list[Row], usual: int) -> bool:
    """Returns whether a row is a comment or like `Exported:,today`, with a likely header below it."""
    if row[0].startswith("#") and below and below[0][0].startswith("#"):
        return not below[-1][0].startswith("#")  # If it goes on to the end, it is part of the values.
    names = (
        len(later) == usual and all(later) and not any(map(cell_kind, later))
        for later in below[:_MAX_PREAMBLE_ROWS]
    )
    if not any(names):
        return False
    if row[0].startswith("#") and len(row) != usual:
        return True
    dated = not cell_kind(row[0]) and cell_kind(row[-1]) == "date"
    short = len(row) < usual and any(map(cell_kind, below[-1]))
    return sum(map(bool, row)) <= 2 and (row[0].endswith(":") or dated or short)


def _lacks_row_names(header: Row, below: list[Row]) -> bool:
    """Returns whether the header has no name over a column of row names, as R writes it."""
    return (
        len(below) > 1
        and all(len(row) == len(header) + 1 and row[-1] for row in below)
        and len({row[0] for row in below}) == len(below)
        and (
            below[0][0] == "1" or (len(header) > 2 and not cell_kind(below[0][0]) and is_number(below[0][-1]))
        )
    )


def _aligned(source: TableFile, line: int, cells: list[str], below: list[Row]) -> list[str]:
    """Returns the header with a blank for the column that it leaves out, if it is short on every row."""
    if source.separator == SPACES and cells[0] == "#" and below and len(cells) > _usual_width(below):
        return cells[1:]
    if (
        below
        and not cells[-1]
        and all(len(row) == len(cells) + 1 and row[-2] and not row[-1] for row in below)
    ):
        # Every line ends in a separator.
        trimmed = _aligned(source, line, cells[:-1], [row[:-1] for row in below])
        return [*trimmed, ""]
    longer = [row for row in below if len(row) == len(cells) + 1 and row[-1]]
    if len(longer) <= len(below) / 2 or any(len(row) == len(cells) for row in below):
        return cells
    side = source.options.unnamed_column
    if side is None and (doubt := _doubt_of_row_names(source, cells, longer)):
        if source.options.bad_rows == "keep":
            return cells
        source.report.refuse(
            f"The header on {source.place(line)} has {len(cells)} cells, but every row has "
            f"{len(cells) + 1}, and {doubt}. If a column has no name, set `unnamed_column` to `first` or "
            "`last`. If a cell holds the separator, save the file again with quotes.",
            Remedy("The first column has no name", {"unnamed_column": "first"}),
            Remedy("The last column has no name", {"unnamed_column": "last"}),
        )
    source.has_row_names = side != "last"
    return ["", *cells] if source.has_row_names else [*cells, ""]


def _doubt_of_row_names(source: TableFile, header: Row, rows: list[Row]) -> str | None:
    """Returns what speaks against a first column that names the rows, as R and pandas write one."""
    first, *others = columns = list(zip(*rows, strict=True))
    if len(rows) < 2 or len(set(first)) < len(first) or not all(first) or any(map(is_sentence, first)):
        return "the first column does not look like names of rows"
    is_numbered = first[0] == "1"
    if is_numbered and source.separator in (SPACES, "\t"):
        return None
    if _ID_NAME.fullmatch(header[0]) and (len(set(others[0])) < len(first) or "." in others[0][0]):
        return f"`{header[0]}` suits the first column"
    if is_numbered or source.separator != ",":
        return None
    if not any(map(column_kind, others)):
        return "the comma could be part of a text"
    whole = [index for index, column in enumerate(columns) if all(map(_WHOLE.fullmatch, column))]
    for left, right in pairwise(whole):
        is_cut = any(re.match("0.", cell) for cell in columns[right]) or re.search("[$€£]", columns[left][0])
        if right == left + 1 and (is_cut or len(whole) == 2):
            return f"`{columns[left][0]},{columns[right][0]}` could be one number"
    return None


def cell_kind(cell: str) -> str | None:
    return "date" if is_date(cell) else "number" if split_unit(cell) else None


def column_kind(cells: Row) -> str | None:
    kinds = Counter(cell_kind(cell) for cell in [cell for cell in cells if not is_missing(cell)][:20])
    return next((kind for kind, count in kinds.items() if count >= 0.8 * kinds.total()), None)


def _by_column(row: Row, below: list[Row]) -> list[tuple[str, Row]]:
    half = _JUDGED_COLUMNS // 2
    judged = [index for index in range(len(row)) if index < half or index >= len(row) - half]
    return [(row[index], [other[index] for other in below if index < len(other)]) for index in judged]


def _is_header(source: TableFile, first: Line, below: list[Row]) -> bool:
    line, row = first
    if source.separator == SPACES and row[0] == "#":
        return True
    if not below:
        return not any(map(is_number, row))
    pairs = _by_column(row, below)
    over_values = [
        (cell, kind, column)
        for cell, column in pairs
        if (kind := column_kind(column)) and not is_missing(cell)
    ]
    # Whether the row has one of the classes, for each column that has few.
    among_classes = [
        cell in column
        for cell, column in pairs
        if len(set(column)) <= len(column) / 2 and not column_kind(column)
    ]
    if not over_values:
        return _names_words(source, first, below, pairs, among_classes)
    if any(cell_kind(cell) != kind for cell, kind, _ in over_values):
        return True
    numbers = [cell for cell, _, _ in over_values]
    if _are_labels(numbers, [column for _, _, column in over_values]):
        source.report.warn(
            f"{capitalised(source.place(line))} was taken as the header, though it holds "
            f"{listing(numbers, 3)}. If those are values, set `header_row` to 0."
        )
        return True
    if len(below) >= 20 and among_classes and not any(among_classes) and _rise(numbers):
        source.report.refuse(
            f"{capitalised(source.place(line))} could be the header or an example ({listing(row, 4)}). "
            f"Set `header_row` to {line} if it is the header, or to 0.",
            Remedy("It is the header", {"header_row": line}),
            Remedy("It is an example", {"header_row": 0}),
        )
    return False


def _names_words(
    source: TableFile, first: Line, below: list[Row], pairs: list[tuple[str, Row]], among_classes: list[bool]
) -> bool:
    """Returns whether the first row is the header of a table that has only words."""
    line, row = first
    if source.separator == NO_SEPARATOR and not source.options.separator and len(row[0].split()) > 2:
        source.report.refuse(
            f"`{source.name}` has only one column, and no name over it. Set `separator` to what lies between "
            "its cells, `header_row` to 0 if each line is one example, or `prose` to true for running text.",
            Remedy("Each line is one example", {"header_row": 0}),
            Remedy("The first line is the column's name", {"header_row": line}),
        )
    if row in below:
        # A header that is repeated on every page is still rarer than its columns' classes.
        return all(column.count(cell) == below.count(row) < len(below) / 10 + 1 for cell, column in pairs)
    if (among_classes and all(among_classes)) or all(cell in column for cell, column in pairs):
        return False
    long_cells = [cell for cell, column in pairs if sum(map(is_sentence, column)) > len(column) / 2]
    over_a_number = any(any(map(is_number, column)) for cell, column in pairs if not is_number(cell))
    if len(below) > 1 and not (long_cells or among_classes or over_a_number):
        source.report.warn(
            f"{capitalised(source.place(line))} was taken as the header, though nothing sets it apart "
            f"({listing(row, 3)}). If it is an example, set `header_row` to 0."
        )
    return not long_cells or not all(map(is_sentence, long_cells))


def _are_labels(numbers: list[str], columns: list[Row]) -> bool:
    """Returns whether numbers name the columns, as 0, 1, 2 or years may."""
    if all(map(YEAR.fullmatch, numbers)):
        return len(numbers) > 1 and not any(YEAR.fullmatch(column[0]) for column in columns)
    steps = [b.isdecimal() and a.isdecimal() and int(b) == int(a) + 1 for a, b in pairwise(numbers)]
    # Of a wide table only the two ends are judged, and the step between them is longer.
    return len(numbers) > 2 and steps.count(False) <= (len(numbers) > _JUDGED_COLUMNS // 2)


def _rise(numbers: list[str]) -> bool:
    """Returns whether numbers rise, as wavelengths or depths do when they name columns."""
    return len(numbers) > 2 and all((len(a), a) < (len(b), b) or a < b for a, b in pairwise(numbers))
