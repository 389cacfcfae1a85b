"""Tells the sheet with the data from the notes before it."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from app.data.dates import is_date
from app.data.spelling import is_number

MAX_NOTE_ROWS = 200

_MAX_DETAILS = 6
_NOTES_NAME = re.compile(
    r"read[ _-]?me|lies[ _-]?mich|lisez|l[ée]e?me|(?<![a-z])(notes?|about|info(rmation)?|intro(duction)?"
    r"|cover|contents|instructions|meta[ _-]?data|dictionary|code[ _-]?book|legend|descriptions?|hinweise)"
    r"(?![a-z])",
    re.IGNORECASE,
)


class SheetSummary(NamedTuple):
    name: str
    height: int
    width: int
    rows: list[list[Any]]
    """The rows are left out if there are too many for notes."""


def data_sheet(sheets: Iterable[SheetSummary]) -> str | None:
    """Returns the first sheet that holds more than notes. It takes no more sheets than it needs."""
    chosen = None
    for sheet in sheets:
        if chosen is None or _is_better(sheet, chosen):
            chosen = sheet
        if _is_table(chosen) and not (_is_named_as_notes(chosen) or _is_prose(chosen)):
            break
    return chosen.name if chosen else None


def _is_better(later: SheetSummary, notes: SheetSummary) -> bool:
    if not _is_table(notes):
        return _is_table(later) or later.height > notes.height
    if not _is_table(later):
        return False
    if _is_named_as_notes(notes) and not _is_named_as_notes(later):
        return later.height > notes.height or not _has_values(notes)
    return later.height >= 3 * notes.height


def _is_table(sheet: SheetSummary) -> bool:
    return sheet.width > 1 and sheet.height > 1


def _is_named_as_notes(sheet: SheetSummary) -> bool:
    return bool(sheet.rows and _NOTES_NAME.search(sheet.name))


def _is_prose(sheet: SheetSummary) -> bool:
    """Returns whether a sheet is short, with no column of numbers or dates, nor of classes at an end."""
    columns = _columns(sheet)
    # Details, such as a title and a year, may be numbers.
    are_details = sheet.width == 2 and sheet.height <= _MAX_DETAILS and not any(map(_is_value, columns[0]))
    if not columns or (_has_values(sheet) and not are_details):
        return False
    return all(len(set(column)) >= 0.8 * len(column) for column in (columns[0], columns[-1]))


def _has_values(sheet: SheetSummary) -> bool:
    return any(sum(map(_is_value, column)) > len(column) / 2 for column in _columns(sheet))


def _columns(sheet: SheetSummary) -> list[list[Any]]:
    return [[cell for cell in column if cell != ""] for column in zip(*sheet.rows, strict=True)]


def _is_value(cell: Any) -> bool:
    return not isinstance(cell, str) or is_number(cell) or is_date(cell)
