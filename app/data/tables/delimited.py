"""Reads CSV, TSV and other delimited text."""

import codecs
import csv
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from app.data.spelling import escape_formulas, quoted
from app.data.tables.base import (
    Added,
    Block,
    FileKind,
    Placement,
    ReadReport,
    Remedy,
    TableFile,
    TableRefusal,
    capitalised,
)
from app.data.tables.dialect import Dialect, find_separator, has_open_quote, is_unquoted
from app.data.tables.notation import NO_SEPARATOR, SPACES
from app.data.tables.text import line_batches, resolve_encoding
from app.data.uploads import Upload
from app.errors import Refusal
from app.limits import COLUMNS

if TYPE_CHECKING:  # A download has this module, but not pydantic.
    from app.data.tables.options import TableOptions

_BLOCK_BYTES = 1 << 18
_MIN_ROWS, _MIN_PREVIEWED_ROWS = 100, 25
_SAMPLE_BATCHES = 8
_PREVIEWED_BATCHES = 256


class Delimited(TableFile):
    separator: str

    def __init__(self, upload: Upload, options: "TableOptions", report: ReadReport) -> None:
        super().__init__(upload, options, report)
        self._encoding = resolve_encoding(self)
        quoting = options.quoting or "double"
        with closing(self._batches()) as batches:
            start = list(chain.from_iterable(islice(batches, _SAMPLE_BATCHES)))
        self.separator = options.separator or find_separator(start, quoting)
        if options.quoting is None and self._has_stray_quotes(start):
            self.separator, quoting = "\t", "none"
            report.warn(f"In `{self.name}`, some quotes never close, so all were read as text.")
        self._dialect = Dialect(self.separator, quoting)
        report.record(separator=self.separator)
        self._check_width(start)

    def _has_stray_quotes(self, start: list[str]) -> bool:
        """Returns whether the file is tab-separated with no quoting, so that each line is a whole row."""
        if self.separator != "\t" and (
            self.options.separator
            or not {"\t", '"'} <= set("".join(start))
            or find_separator(start, "none") != "\t"
        ):
            return False
        maximum = _PREVIEWED_BATCHES if self.report.previewing else None
        with closing(self._batches()) as batches:
            if not any(map(has_open_quote, islice(batches, maximum))):
                return False
        with closing(self._batches()) as batches:
            return is_unquoted(chain.from_iterable(islice(batches, maximum)))

    def _check_width(self, start: list[str]) -> None:
        """Refuses rows that are too wide before a block of them is read. A title may pass a low limit."""
        widest = max(COLUMNS.maximum, COLUMNS.default)
        with suppress(csv.Error):  # Reading the blocks reports it, with its line.
            if any(len(row) > widest for row in self._dialect.reader([start])):
                raise self.too_wide()

    def _batches(self) -> Generator[list[str], None, None]:
        return line_batches(self, self._encoding)

    def lines(self) -> Iterator[str]:
        """Yields the lines as they are written."""
        return chain.from_iterable(self._batches())

    def blocks(self) -> Iterator[Block]:
        minimum = _MIN_PREVIEWED_ROWS if self.report.previewing else _MIN_ROWS
        step = _BLOCK_BYTES / max(self.path.stat().st_size, 1)
        with closing(self._batches()) as batches:
            reader = self._dialect.reader(batches)
            while True:
                first, until = reader.line_num + 1, self.share_read + step
                rows: list[list[str]] = []
                try:
                    while (count := len(rows)) == 0 or self.share_read < until:
                        rows.extend(islice(reader, minimum))
                        if len(rows) == count:
                            break
                except csv.Error as error:
                    *lines, line = _starts(first, rows)
                    yield Block(lines, rows)
                    raise self._misquoted(line) from error
                if not rows:
                    return
                yield Block(self._lines(range(first, reader.line_num + 1), rows), rows)

    def _lines(self, span: range, rows: list[list[str]]) -> Sequence[int]:
        if len(span) == len(rows):
            return span
        lines = _starts(span.start, rows)
        for line, following, row in zip(lines, lines[1:], rows, strict=False):
            if following - line > 1 and self._swallows_rows(row, following - line - 1):
                self.report.warn(
                    f"A quoted cell on {self.place(line)} runs on to line {following - 1}, over what look "
                    "like rows. If its quotes are just text, set `quoting` to `none`."
                )
        return lines[:-1]

    def _swallows_rows(self, row: list[str], breaks: int) -> bool:
        held = sum(cell.count(self.separator) for cell in row if "\n" in cell)
        return (breaks > 2 or self.separator == "\t") and held == breaks * (len(row) - 1) > 0

    def _misquoted(self, line: int) -> Refusal:
        return TableRefusal(
            f"{capitalised(self.place(line))} has a quoted cell that does not close properly. Set "
            '`quoting` to `none` if quotes are just text, or to `backslash` if they are written \\".',
            Remedy("Quotes are just text", {"quoting": "none"}),
            Remedy("Quotes are escaped with backslashes", {"quoting": "backslash"}),
        )

    def append(self, added: Added, placement: Placement, out: Path) -> FileKind:
        """Writes the file again with more columns. Each line is copied as it stands, and lengthened."""
        separator = "," if self.separator == NO_SEPARATOR else self.separator
        width = max(len(row) for block in self.blocks() for row in block.rows)
        rows = chain([tuple(added)] if placement.header_line else [], zip(*added.values(), strict=True))
        lines = chain(filter(None, [placement.header_line]), placement.lines)
        wanted = next(lines, None)
        with out.open("w", encoding=self._encoding_for(added), newline="") as file:
            for line, row, text in self._records():
                if line != wanted:
                    file.write(text)
                    continue
                own = text.rstrip("\r\n")
                end = text[len(own) :]
                if self.separator == NO_SEPARATOR and "," in own and not own.startswith('"'):
                    own = quoted(own)
                unnamed = 1 if self.has_row_names and line == placement.header_line else 0
                padding = [] if separator == SPACES else [""] * (width - len(row) - unnamed)
                cells = [_written(value, separator, placement.decimal) for value in next(rows)]
                file.write(separator.join([own, *padding, *cells]) + end)
                wanted = next(lines, None)
        return (".tsv", "text/tab-separated-values") if separator == "\t" else (".csv", "text/csv")

    def _records(self) -> Iterator[tuple[int, Sequence[str], str]]:
        """Yields each row's line, its cells, and its text in the file."""
        with closing(self._batches()) as batches, closing(self._batches()) as copies:
            reader, texts, line = self._dialect.reader(batches), chain.from_iterable(copies), 1
            for row in reader:
                yield line, row, "".join(islice(texts, reader.line_num + 1 - line))
                line = reader.line_num + 1

    def _encoding_for(self, added: Added) -> str:
        """Returns the file's own encoding, or UTF-8 if that lacks a letter which is added."""
        try:
            for text in {value for value in chain(added, *added.values()) if isinstance(value, str)}:
                text.encode(self._encoding)
        except UnicodeError:
            return "utf-8-sig"
        with self.path.open("rb") as file:
            return "utf-8-sig" if file.read(3) == codecs.BOM_UTF8 else self._encoding


def _starts(first: int, rows: list[list[str]]) -> list[int]:
    """Returns the line on which each row starts, and the one after the last."""
    texts = map(" ".join, rows)
    heights = (1 + text.count("\n") + text.count("\r") - text.count("\r\n") for text in texts)
    return list(accumulate(heights, initial=first))


def _written(value: str | float | None, separator: str, decimal: str) -> str:
    if value is None:
        text = ""
    elif not isinstance(value, str):
        text = str(value).replace(".", decimal)
    else:
        text = escape_formulas(value)
    # Any separator is quoted, since a spreadsheet may cut at another one than the file's.
    risky = f'{separator}"\r\n\t;' + ("," if isinstance(value, str) else "")
    return quoted(text) if any(mark in text for mark in risky) or (separator == SPACES and not text) else text
