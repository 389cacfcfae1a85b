"""Deciding what each column of a text table means. Whatever is not obvious is reported or refused."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from app.data.dataset import GAP, LARGEST_NUMBER, MOST_CLASSES, Column
from app.data.delimited import TextTable
from app.data.spelling import CODE, NUMBER, clean, is_gap, is_number, plain_decimals, sorted_labels, to_number
from app.errors import Refusal, listing

# With no more distinct values than this, a column can be a set of classes whatever they look like.
_FEW = 10
_QUANTITY = re.compile(r"[-+(]?[$€£¥]?\s?([-+−0-9.,]+?)(\s?[%$€£)-]|\s?°[CF]?|\s[^\d\s]{1,4}|[kcm]?[gml])?")
_DATE = re.compile(r"\d{1,4}[-/. ](\d{1,2}|[A-Za-z]{3,9})[-/. ]\d{2,4}")


def type_columns(tables: Sequence[TextTable]) -> tuple[list[Column], list[str]]:
    """The columns of one or more tables, stacked, and the warnings about them."""
    first = tables[0]
    for table in tables[1:]:
        if differing := sorted(set(table.names) ^ set(first.names)):
            raise Refusal(f"Only one of `{first.file}` and `{table.file}` has {listing(differing)}.")
    reader = _Reader(tables)
    # Unmistakable numbers go first: they show which decimal mark and which gap marks the file uses.
    plain = {name: reader.plain_numbers(_Cells(name, tables)) for name in first.names}
    columns = [column or reader.other(_Cells(name, tables)) for name, column in plain.items()]
    return columns, [*(note for table in tables for note in table.notes), *reader.warnings]


def _is_quantity(text: str) -> bool:
    """A number, perhaps with a currency, a unit or an accountant's minus."""
    match = _QUANTITY.fullmatch(text)
    return is_number(text) or bool(match and is_number(match[1]))


class _Cells:
    """One column's cells, across all the tables."""

    def __init__(self, name: str, tables: Sequence[TextTable]) -> None:
        self.name = name
        self._tables = tables
        self.texts = [cell for table in tables for cell in table.cells(name)]

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(self.texts)

    @cached_property
    def filled(self) -> list[str]:
        """The distinct cells that are not gaps."""
        return [text for text in self.counts if not is_gap(text)]

    @cached_property
    def code(self) -> str | None:
        """In a column of digits, a cell such as 007 that shows them to be identifiers."""
        if not all(map(str.isdecimal, self.filled)):
            return None
        return next(filter(CODE.fullmatch, self.filled), None)

    @cached_property
    def marks(self) -> list[str]:
        """The decimal marks under which every filled cell is a number."""
        if self.code:
            return []
        return [mark for mark, pattern in NUMBER.items() if all(map(pattern.fullmatch, self.filled))]

    @cached_property
    def ambiguous(self) -> str | None:
        """A cell such as 1,234 that the two decimal marks read differently."""
        if len(self.marks) < 2:
            return None
        return next((text for text in self.filled if "." in text or "," in text), None)

    def share(self, texts: Iterable[str]) -> float:
        return sum(self.counts[text] for text in texts) / max(
            1, sum(self.counts[text] for text in self.filled)
        )

    def where(self, text: str) -> str:
        places = ((table, line) for table in self._tables for line in table.lines)
        table, line = next(place for place, cell in zip(places, self.texts, strict=True) if cell == text)
        return f"line {line} of `{table.file}` has `{text[:60]}`"


class _Reader:
    def __init__(self, tables: Sequence[TextTable]) -> None:
        self.warnings: list[str] = []
        self._semicolons = any(table.separator == ";" for table in tables)
        self._decimal_marks: set[str] = set()
        self._gap_marks: set[str] = set()

    def plain_numbers(self, cells: _Cells) -> Column | None:
        if (values := plain_decimals(cells.texts)) is not None:
            self._decimal_marks.add(".")
            return Column(cells.name, "number", values)
        if not cells.marks or cells.ambiguous or (not cells.filled and len(cells.counts) > 1):
            return None
        if len(cells.marks) == 1:
            self._decimal_marks.update(cells.marks)
        if cells.filled:
            self._gap_marks.update(filter(is_gap, cells.counts))
        else:
            self.warnings.append(f"`{cells.name}` has no values.")
        return self._numbers(cells, cells.marks[0])

    def other(self, cells: _Cells) -> Column:
        if cells.ambiguous:
            return self._numbers(cells, self._decimal_mark(cells, cells.ambiguous))
        if cells.code:
            self.warnings.append(f"`{cells.name}` is read as codes, not numbers: {cells.where(cells.code)}.")
            return self._labels(cells, as_text=False)
        return self._labels(cells, as_text=self._check_not_spoilt_numbers(cells))

    def _decimal_mark(self, cells: _Cells, example: str) -> str:
        if len(self._decimal_marks) == 1:
            return next(iter(self._decimal_marks))
        if not self._semicolons and not any("," in text for text in cells.filled):
            return "."
        raise Refusal(
            f"In column `{cells.name}`, {cells.where(example)}, which could be "
            f"{to_number(example, '.'):g} or {to_number(example, ','):g}. Save the file with commas between "
            "cells, a point for decimals and no thousands separators."
        )

    def _numbers(self, cells: _Cells, mark: str) -> Column:
        numbers = dict.fromkeys(cells.counts, np.nan) | {text: to_number(text, mark) for text in cells.filled}
        values = np.fromiter(map(numbers.__getitem__, cells.texts), np.float64, len(cells.texts))
        if (too_large := np.abs(values) > LARGEST_NUMBER).any():
            where = cells.where(cells.texts[too_large.argmax()])
            raise Refusal(f"In column `{cells.name}`, {where}, which is too large to train on.")
        return Column(cells.name, "number", values)

    def _check_not_spoilt_numbers(self, cells: _Cells) -> bool:
        """A stray word or a unit must not quietly turn measurements into classes. True if they are text."""
        if cells.share(filter(_is_quantity, cells.filled)) <= 0.5:
            return False
        usual = max(NUMBER.values(), key=lambda pattern: cells.share(filter(pattern.fullmatch, cells.filled)))
        strays = [text for text in cells.filled if not usual.fullmatch(text)]
        cause = f"Column `{cells.name}` looks like numbers, but {cells.where(strays[0])}"
        advice = "Write plain numbers, all alike and with no units, and leave gaps empty."
        many = len(cells.filled) > _FEW
        if many and (cells.share(strays) <= 0.1 or len(strays) == 1):
            raise Refusal(f"{cause}. {advice}")
        reading = (
            f"it is kept as text, which cannot be learnt from. {advice}" if many else "it holds classes."
        )
        self.warnings.append(f"{cause}, so {reading}")
        return many

    def _labels(self, cells: _Cells, *, as_text: bool) -> Column:
        gaps = {"", *self._gaps_among_labels(cells)}
        labels = sorted_labels({clean(text) for text in cells.counts if text not in gaps})
        index = {label: code for code, label in enumerate(labels)}
        codes = {text: GAP if text in gaps else index[clean(text)] for text in cells.counts}
        values = np.fromiter(map(codes.__getitem__, cells.texts), np.int32, len(cells.texts))
        if as_text or len(labels) > MOST_CLASSES or len(labels) > max(50, len(values) / 2):
            return Column.packed(
                cells.name, "text", (b"" if code == GAP else labels[code].encode() for code in values)
            )
        if len(labels) > _FEW and all(map(_DATE.match, labels)):
            self.warnings.append(
                f"`{cells.name}` holds dates, which are not read as such yet: each is a class."
            )
        self._warn_of_lookalikes(cells.name, labels)
        return Column(cells.name, "category", values, labels)

    def _gaps_among_labels(self, cells: _Cells) -> list[str]:
        """`NA` is a gap where the file's numbers use it so and it is the rarest value; else it is a class."""
        rarest = min((cells.counts[text] for text in cells.filled), default=0)
        gaps = []
        for mark in sorted(self._gap_marks.intersection(cells.counts) - {""}):
            if cells.counts[mark] < rarest:
                gaps.append(mark)
            reading = "a gap, as" if mark in gaps else "a class, though it is a gap"
            self.warnings.append(f"In `{cells.name}`, `{mark}` was read as {reading} in the number columns.")
        return gaps

    def _warn_of_lookalikes(self, name: str, labels: Iterable[str]) -> None:
        seen: dict[str, str] = {}
        for label in labels:
            twin = seen.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
            if twin != label:
                self.warnings.append(
                    f"`{name}` has both `{twin}` and `{label}`, which count as two classes. "
                    "If they are one, spell them alike."
                )
                return
