"""Cuts a text file's lines into cells, and finds out how from the first of them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, dropwhile, islice
from typing import Any, NamedTuple

from app.data.spelling import NUMBER, is_number
from app.data.tables.notation import NO_SEPARATOR, SPACES
from app.data.tables.text import MAX_LINE_LENGTH

# In a tie the first wins: a comma is the likeliest to be part of a cell.
_SEPARATORS = "\t;|,"
_SAMPLE_ROWS = 200
_DECLARATION = re.compile(r'"?sep=([^"\r\n])"?\s*', re.IGNORECASE)
_TABBED_QUOTE = re.compile(r'[\t\r\n] *+"((?:[^"\t\r\n]|"")*+" *+(?![^\t\r\n]))?')
_QUOTINGS: dict[str, dict[str, Any]] = {
    "double": {},
    "single": {"quotechar": "'"},
    "backslash": {"escapechar": "\\"},
    "none": {"quoting": csv.QUOTE_NONE},
}

Rows = list[list[str]]


class Dialect(NamedTuple):
    separator: str
    quoting: str

    @property
    def _delimiter(self) -> str:
        return "\uffff" if self.separator == NO_SEPARATOR else self.separator

    @property
    def quote(self) -> str:
        return {"single": "'", "none": ""}.get(self.quoting, '"')

    def reader(self, batches: Iterable[list[str]]) -> Any:
        csv.field_size_limit(MAX_LINE_LENGTH)
        lines = chain.from_iterable(map(self._unpadded, batches))
        quoting = _QUOTINGS[self.quoting]
        return csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=True, **quoting)

    def _unpadded(self, lines: list[str]) -> list[str]:
        if self.separator == SPACES:
            return [line.replace("\t", " ").strip(" \r\n") + "\n" for line in lines]
        if self.quoting != "double" or '" ' not in "".join(lines):
            return lines
        # The reader allows spaces before an opening quote, but not after a closing one.
        edge = re.escape(self._delimiter)
        padded = re.compile(rf'((?:^|{edge}) *+"(?:[^"]|"")*+") +(?={edge}|\r|$)')
        return [padded.sub(r"\1", line) if '" ' in line else line for line in lines]


def find_separator(lines: list[str], quoting: str) -> str:
    if lines and (declared := _DECLARATION.fullmatch(lines[0])):
        return declared[1]
    if len(marks := set("".join(lines[:_SAMPLE_ROWS])) - set("\r\n")) == 1 and marks <= set(_SEPARATORS):
        return marks.pop()  # An emptied sheet.
    cut = {each: _sample(lines, Dialect(each, quoting)) for each in _SEPARATORS + SPACES}
    best = max(
        _SEPARATORS, key=lambda each: (_fit(cut[each]), len(cut[each]), each == "," * (not _fit(cut[each])))
    )
    if _spaces_fit_better(cut[SPACES], cut[best], best):
        return SPACES
    return NO_SEPARATOR if _is_one_column(cut[best], best) else best


def cuts_evenly(lines: list[str], dialect: Dialect) -> bool:
    """Returns whether all the lines are sound rows of one width, and more than one cell and one row."""
    try:
        widths = [len(row) for row in dialect.reader([lines]) if any(row)]
    except csv.Error:
        return False
    return len(widths) > 1 and min(widths) == max(widths) > 1


def has_open_quote(lines: list[str]) -> bool:
    """Returns whether a cell between tabs starts with a quote, and is not one quoted whole."""
    text = "".join(lines)
    return '"' in text and any(not whole for whole in _TABBED_QUOTE.findall("\n" + text))


def is_unquoted(lines: Iterable[str]) -> bool:
    """Returns whether all lines below a title have equally many tabs, and few of them a quoted cell."""
    rows = (line for line in dropwhile(lambda line: "\t" not in line, lines) if line.strip())
    first = next(rows, "")
    count, quoted, tabs = 0, 0, first.count("\t")
    for line in chain([first], rows):
        if line.count("\t") != tabs:
            return False
        count += 1
        quoted += '"' in line and any(_TABBED_QUOTE.findall("\n" + line))
    return tabs > 0 and quoted < count / 2 and not any(_TABBED_QUOTE.findall("\n" + first))


def _sample(lines: list[str], dialect: Dialect) -> Rows:
    rows: Rows = []
    # Quotes make no sense with the wrong separator; the right one reports its faults later.
    with suppress(csv.Error):
        rows.extend(islice(filter(any, dialect.reader([lines])), _SAMPLE_ROWS))
    return rows


def _fit(rows: Rows) -> int:
    """Returns how many rows were cut into equally many cells."""
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)


def _numbers(rows: Rows) -> int:
    return sum(is_number(cell.strip()) for row in rows for cell in row)


def _spaces_fit_better(spaced: Rows, rows: Rows, rival: str) -> bool:
    """Returns whether spaces are the separator. Words have them too, so they need more evidence."""
    if _fit(spaced) < max(2, _fit(rows), 0.6 * len(spaced)):
        return False
    if _fit(rows) <= len(rows) / 2:
        return _fit(spaced) == len(spaced) or _numbers(spaced) >= len(spaced) / 2
    spaced, rows = spaced[-10:], rows[-10:]
    if rival == "\t":
        return _numbers(spaced) - _numbers(rows) >= 1.5 * len(rows)
    if any((rival in cell and not is_number(cell)) or cell.endswith(rival) for row in spaced for cell in row):
        return False
    return _numbers(spaced) / sum(map(len, spaced)) > _numbers(rows) / sum(map(len, rows))


def _is_one_column(rows: Rows, separator: str) -> bool:
    """Returns whether a file has one column, in which a comma is part of a sentence or a number."""
    if not rows or len(rows[0]) > 1:
        return False
    if separator == "," and all(NUMBER[","].fullmatch(",".join(row)) for row in rows[1:]):
        return True
    below_title = rows[next((index for index, row in enumerate(rows) if len(row) > 1), len(rows)) :]
    return len(below_title) < 2 or _fit(below_title) <= len(below_title) * 0.6
