"""Reads dates from strings, to seconds from 1970 by training's clocks. Any other string fails the run."""

import numpy as np

from app.data.dataset import SECONDS_PER_DAY, DateOrder
from app.data.spelling import MISSING_MARKS
from app.exporting.raw.graph import STRING, RawGraph, integer, literal, strings
from app.exporting.raw.zones import ZONE, by_clocks_of

_SEPARATORS = "-/."
_YEAR = r"[1-9]\d{3}"
_YEAR_FIRST = "|".join([*(rf"{_YEAR}[{x}]\d\d?[{x}]\d\d?" for x in _SEPARATORS), rf"{_YEAR}[-/]\d\d"])
_YEAR_LAST = "|".join(rf"\d\d?[{x}]\d\d?[{x}](?:{_YEAR}|\d\d)" for x in _SEPARATORS)
_CLOCK = rf"(?:T| +)(?:[01]?\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d+)?)?(?:{ZONE})?"
_STAND_IN = "1970-01-01"
_DAYS_BEFORE_1970 = 719_468  # from March of the year 0


def date_seconds(g: RawGraph, column: str, order: DateOrder | None) -> tuple[str, str]:
    """Declares a date's input, and returns each row's seconds and whether it is missing."""
    order = None if order == "ymd" else order
    cells = g.input(column, STRING, kind="date", date_order=order)
    marks = "|".join(map(literal, sorted({*MISSING_MARKS, *g.missing_marks(column)})))
    missing = g.op("RegexFullMatch", cells, pattern=rf"(?i)\s*(?:{marks})\s*")
    # One more row gives the pieces their width even where there are no rows.
    cells = g.op("Concat", g.op("Where", missing, strings(_STAND_IN), cells), strings([_STAND_IN]), axis=0)
    days = f"{_YEAR_FIRST}|{_YEAR_LAST}" if order else _YEAR_FIRST
    is_known = g.op("RegexFullMatch", cells, pattern=f" *(?:{days})(?:{_CLOCK})? *")
    message = f"`{column}` must be a date such as 2024-01-31 or 2024-01-31T14:30:00, or empty if missing."
    cells = g.failing_if(g.op("Not", is_known), message, cells)

    first, after_space = _cut(g, cells, " ")
    day, after_t = _cut(g, first, "T")
    clock, east = _cut(g, g.op("StringConcat", after_t, after_space), "+")
    clock, west = _cut(g, clock, "-")
    clock, _ = _cut(g, clock, "Z")
    midnight = g.op("Mul", g.cast(_days(g, column, day, order), np.float64), SECONDS_PER_DAY)
    seconds = g.op("Add", midnight, _since_midnight(g, clock))
    if g.spelling(column).zone:
        is_utc = g.op("RegexFullMatch", cells, pattern=".*Z *")
        seconds = by_clocks_of(g, column, seconds, is_utc, east, west)
    return g.op("Slice", seconds, [0], [-1]), missing


def _cut(g: RawGraph, texts: str, mark: str) -> tuple[str, str]:
    """Returns what comes before a mark that occurs at most once, and what comes after it."""
    # With no delimiter, padding is dropped and runs of spaces count as one.
    pieces, _ = g.ops("StringSplit", 2, texts, delimiter=None if mark == " " else mark)
    empty = g.op("Expand", strings(""), g.op("Concat", g.op("Shape", texts), [2], axis=0))
    before, after = _columns(g, g.op("Concat", pieces, empty, axis=1), 2)
    return before, after


def _columns(g: RawGraph, matrix: str, count: int) -> list[str]:
    return [g.op("Gather", matrix, integer(place), axis=1) for place in range(count)]


def _first_three(g: RawGraph, texts: str, mark: str, default: str) -> tuple[str, str]:
    """Returns three pieces of each text, with the default for those it lacks, and whether it had the mark."""
    filled = g.op("StringConcat", texts, strings(2 * (mark + default)))
    pieces, counts = g.ops("StringSplit", 2, filled, delimiter=mark, maxsplit=3)
    return g.op("Slice", pieces, [0], [3], [1]), g.op("Greater", counts, integer(3))


def _since_midnight(g: RawGraph, clock: str) -> str:
    pieces, _ = _first_three(g, g.op("StringConcat", strings("0"), clock), ":", "0")
    seconds = g.op("Mul", g.cast(pieces, np.float64), np.array([3600, 60, 1], np.float64))
    return g.op("ReduceSum", seconds, [1], keepdims=0)


def _days(g: RawGraph, column: str, texts: str, order: DateOrder | None) -> str:
    """Returns the days since 1970. A day that no calendar has fails the run."""
    (pieces, _), *others = (_first_three(g, texts, mark, "1") for mark in _SEPARATORS)
    for own, has_mark in others:
        pieces = g.op("Where", g.as_column(has_mark), own, pieces)
    numbers = g.cast(g.cast(pieces, np.float64), np.int64)  # Some parsers of integers take 08 for octal.
    if order:
        is_year_last = g.op("Less", g.op("Slice", numbers, [0], [1], [1]), [100])
        reordered = g.op("Gather", numbers, [*map(order.index, "ymd")], axis=1)
        numbers = g.op("Where", is_year_last, reordered, numbers)
    year, month, day = _columns(g, numbers, 3)
    if order:
        first = integer(g.spelling(column).first_short_year)
        in_full = g.op("Add", first, g.op("Mod", g.op("Sub", year, first), integer(100)))
        year = g.op("Where", g.op("Less", year, integer(100)), in_full, year)
    start, next_start = _columns(g, _month_starts(g, year, g.op("Add", g.as_column(month), [0, 1])), 2)
    days = g.op("Add", start, g.op("Sub", day, integer(1)))
    is_past_end = g.op("Or", g.op("Greater", month, integer(12)), g.op("GreaterOrEqual", days, next_start))
    is_invalid = g.op("Or", is_past_end, g.op("Equal", g.op("Mul", month, day), integer(0)))
    message = f"`{column}` has a day that is in no calendar. Write it as year-month-day, like 2024-01-31."
    return g.failing_if(is_invalid, message, days)


def _month_starts(g: RawGraph, year: str, months: str) -> str:
    """Returns the first day of some months of each year. Years count from March, so leap days come last."""
    count = g.op("Add", g.op("Mul", g.as_column(year), [12]), g.op("Sub", months, [3]))
    years, month = g.op("Div", count, [12]), g.op("Mod", count, [12])
    days = g.op("Gather", [(153 * each + 2) // 5 - _DAYS_BEFORE_1970 for each in range(12)], month)
    for period, extra in ((1, 365), (4, 1), (100, -1), (400, 1)):
        days = g.op("Add", days, g.op("Mul", g.op("Div", years, [period]), [extra]))
    return days
