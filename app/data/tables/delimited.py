"""Reads CSV, TSV and other delimited text."""

import csv
from array import array
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from app.common.threads import map_ahead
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
from app.data.tables.cutting import Grid, cut
from app.data.tables.dialect import Dialect, cuts_evenly, find_separator, has_open_quote, is_unquoted
from app.data.tables.text import line_batches, lines_of, resolve_encoding, text_batches
from app.data.uploads import Upload
from app.errors import Refusal
from app.limits import COLUMNS

if TYPE_CHECKING:  # A download has this module, but not pydantic.
    from app.data.tables.options import TableOptions

# Blocks grow, since the header is looked for row by row in the first, and a preview stops early.
_FIRST_CHARACTERS, _PREVIEW_CHARACTERS, _BLOCK_CHARACTERS = 1 << 16, 1 << 18, 1 << 20
_MIN_ROWS, _MIN_PREVIEWED_ROWS = 100, 25
_SAMPLE_BATCHES = 8
_PREVIEWED_BATCHES = 256

_Layout = list[tuple[Sequence[int], int | Sequence[int]]]
"""Each block has the lines on which its rows start, and their widths."""


class _Rows(Sequence[list[str]]):
    """Cuts a text row by row, but only once a row is asked for."""

    def __init__(self, text: str, dialect: Dialect, count: int) -> None:
        self._text, self._dialect, self._count = text, dialect, count

    @cached_property
    def _rows(self) -> list[list[str]]:
        return list(self._dialect.reader([lines_of(self._text)]))

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        return self._rows[index]

    def __iter__(self) -> Iterator[list[str]]:
        return iter(self._rows)


class Delimited(TableFile):
    separator: str
    line_count = 0
    """It is known once the file has been read to its end, as is the layout."""
    _layout: _Layout | None = None

    def __init__(self, upload: Upload, options: "TableOptions", report: ReadReport) -> None:
        super().__init__(upload, options, report)
        self.encoding = resolve_encoding(self)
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
            or cuts_evenly(start, Dialect(self.separator, "double"))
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
        return line_batches(self, self.encoding)

    def lines(self) -> Iterator[str]:
        """Yields the lines as they are written."""
        return chain.from_iterable(self._batches())

    def blocks(self) -> Iterator[Block]:
        layout: _Layout = []
        for block in self._blocks():
            widths = len(block.columns) if block.columns else array("i", map(len, block.rows))
            layout.append((block.lines, widths))
            yield block
        self._layout = layout

    def layout(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Returns the line on which each row starts, and its number of cells. A blank line is a row too."""
        if self._layout is None:
            deque(self.blocks(), 0)
        assert self._layout is not None
        starts = [np.asarray(lines, np.int32) for lines, _ in self._layout]
        widths = [np.full(len(lines), widths, np.int32) for lines, widths in self._layout]
        return np.concatenate(starts), np.concatenate(widths)

    def _blocks(self) -> Iterator[Block]:
        line = 1
        with closing(self._grids()) as pieces:
            for text, grid in pieces:
                if grid:
                    yield self._grid_block(line, text, grid)
                    line += int(grid.heights.sum())
                else:
                    line = yield from self._row_blocks(line, chain([text], (later for later, _ in pieces)))
        self.line_count = line - 1

    def _grids(self) -> Generator[tuple[str, Grid | None], None, None]:
        """Yields each piece with its cells. A preview cuts none ahead, as it needs only the first few."""
        spread = map if self.report.previewing else map_ahead
        yield from spread(lambda text: (text, cut(text, self._dialect)), self._pieces())

    def _pieces(self) -> Iterator[str]:
        """Yields the text in pieces of a block each, which end outside quotes if there are no stray ones."""
        size, quote = _FIRST_CHARACTERS, self._dialect.quote
        minimum = _MIN_PREVIEWED_ROWS if self.report.previewing else _MIN_ROWS
        with closing(text_batches(self, self.encoding)) as batches:
            while True:
                parts, length, lines, quotes = [], 0, 0, 0
                for text in batches:
                    parts.append(text)
                    length += len(text)
                    lines += text.count("\n") or text.count("\r") if lines < minimum else 0
                    quotes += text.count(quote) if quote and quote in text else 0
                    if lines >= minimum and length >= (2 * size if quotes % 2 else size):
                        break
                if not parts:
                    return
                yield "".join(parts)
                size = min(2 * size, _PREVIEW_CHARACTERS if self.report.previewing else _BLOCK_CHARACTERS)

    def _grid_block(self, first: int, text: str, grid: Grid) -> Block:
        lines = array("i", (first + grid.heights.cumsum() - grid.heights).astype(np.intc).tobytes())
        for row in np.flatnonzero(grid.held).tolist():
            self._check_tall_row(lines[row], int(grid.heights[row]), int(grid.held[row]), len(grid.columns))
        return Block(lines, _Rows(text, self._dialect, len(lines)), grid.columns)

    def _row_blocks(self, first: int, texts: Iterator[str]) -> Generator[Block, None, int]:
        """Reads row by row, until a row ends where one of the texts does. Returns the line after that."""
        taken = 0

        def batches() -> Iterator[list[str]]:
            nonlocal taken
            for lines in map(lines_of, texts):
                taken += len(lines)
                yield lines

        reader = self._dialect.reader(batches())
        while not taken or reader.line_num < taken:
            start, until = first + reader.line_num, taken
            rows: list[list[str]] = []
            try:
                for row in reader:
                    rows.append(row)
                    if reader.line_num >= (until := until or taken):
                        break
            except csv.Error as error:
                *lines, line = _starts(start, rows)
                yield Block(lines, rows)
                raise self._misquoted(line) from error
            yield Block(self._lines(range(start, first + reader.line_num), rows), rows)
        return first + taken

    def _lines(self, span: range, rows: list[list[str]]) -> Sequence[int]:
        if len(span) == len(rows):
            return span
        lines = _starts(span.start, rows)
        for line, following, row in zip(lines, lines[1:], rows, strict=False):
            if following - line > 1:
                held = sum(cell.count(self.separator) for cell in row if "\n" in cell or "\r" in cell)
                self._check_tall_row(line, following - line, held, len(row))
        return lines[:-1]

    def _check_tall_row(self, line: int, height: int, held: int, width: int) -> None:
        """Warns of cells of several lines that hold as many separators as so many rows would."""
        if (height > 3 or self.separator == "\t") and held == (height - 1) * (width - 1) > 0:
            self.report.warn(
                f"A quoted cell on {self.place(line)} runs on to line {line + height - 1}, over what look "
                "like rows. If its quotes are just text, set `quoting` to `none`."
            )

    def _misquoted(self, line: int) -> Refusal:
        return TableRefusal(
            f"{capitalised(self.place(line))} has a quoted cell that does not close properly. Set "
            '`quoting` to `none` if quotes are just text, or to `backslash` if they are written \\".',
            Remedy("Quotes are just text", {"quoting": "none"}),
            Remedy("Quotes are escaped with backslashes", {"quoting": "backslash"}),
        )

    def append(self, added: Added, placement: Placement, out: Path) -> FileKind:
        from app.data.tables.lengthening import Lengthener  # A download has this module, but not pydantic.

        return Lengthener(self, added, placement).write(out)


def _starts(first: int, rows: list[list[str]]) -> list[int]:
    """Returns the line on which each row starts, and the one after the last."""
    texts = map(" ".join, rows)
    heights = (1 + text.count("\n") + text.count("\r") - text.count("\r\n") for text in texts)
    return list(accumulate(heights, initial=first))
