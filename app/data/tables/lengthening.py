"""Writes delimited text again with more columns. Each line is copied as it stands, and lengthened."""

import codecs
from collections.abc import Iterator
from itertools import chain, islice, pairwise, repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np

from app.data.csv_cells import CELLS_AT_ONCE, CsvStyle, Written
from app.data.dataset import Rows
from app.data.spelling import quoted
from app.data.tables.base import Added, FileKind, Placement
from app.data.tables.delimited import Delimited
from app.data.tables.notation import NO_SEPARATOR, SPACES
from app.data.tables.text import text_batches


class _Records(NamedTuple):
    """Holds some rows: the line on which each starts, its number of cells, and its text in UTF-8."""

    lines: Rows
    widths: Rows
    texts: list[bytes]


class Lengthener:
    def __init__(self, source: Delimited, added: Added, placement: Placement) -> None:
        self._source, self._added, self._placement = source, added, placement
        separator = "," if source.separator == NO_SEPARATOR else source.separator
        self._style, self._width = CsvStyle(separator, placement.decimal), 0

    def write(self, out: Path) -> FileKind:
        # Short rows are filled up to the longest, which is nearly always among the first.
        if not self._write_unless_wider(out):
            self._width = max(int(records.widths.max()) for records in self._records())
            self._write_unless_wider(out)
        is_tabbed = self._style.separator == "\t"
        return (".tsv", "text/tab-separated-values") if is_tabbed else (".csv", "text/csv")

    def _write_unless_wider(self, out: Path) -> bool:
        """Writes the file, and returns whether all rows had room in the width that was taken."""
        encoding = self._encoding()
        encode = codecs.getincrementalencoder(encoding)().encode
        with out.open("wb") as file:
            file.write(encode(""))  # That is the byte order mark, if it has one.
            for records in self._records():
                self._width = self._width or int(records.widths.max())
                if records.widths.max() > self._width:
                    return False
                for text in self._lengthened(records):
                    file.write(text if encoding in ("utf-8", "utf-8-sig") else encode(text.decode()))
            file.write(encode("", True))
        return True

    def _records(self) -> Iterator[_Records]:
        pieces = text_batches(self._source, self._source.encoding)
        texts = chain.from_iterable(piece.encode().splitlines(keepends=True) for piece in pieces)
        blocks = (block for block in self._source.blocks() if block.rows)
        for block, following in pairwise(chain(blocks, [None])):
            assert block is not None
            lines = np.asarray(block.lines)
            own = list(islice(texts, following and following.lines[0] - block.lines[0]))
            if len(own) > len(lines):
                edges = [*(lines - lines[0]).tolist(), len(own)]
                own = [b"".join(own[start:stop]) for start, stop in pairwise(edges)]
            widths = np.full(len(lines), len(block.columns)) if block.columns else list(map(len, block.rows))
            yield _Records(lines, np.asarray(widths), own)

    def _lengthened(self, records: _Records) -> Iterator[bytes]:
        """Yields the rows' text, a few at a time, since thousands of columns may be added."""
        header, wanted = self._placement.header_line, self._placement.lines
        step = max(1, CELLS_AT_ONCE // len(self._added))
        for start in range(0, len(records.lines), step):
            some = slice(start, start + step)
            lines, widths, texts = records.lines[some], records.widths[some], records.texts[some]
            first, stop = wanted.searchsorted([lines[0], lines[-1] + 1]).tolist()
            places = np.searchsorted(lines, wanted[first:stop])
            cells = [self._style.cells(values[first:stop]) for values in self._added.values()]
            if len(places) == len(lines):
                yield b"".join(chain.from_iterable(self._with_cells(texts, widths, cells)))
                continue
            longer = self._with_cells([texts[place] for place in places], widths[places], cells)
            changed = dict(zip(places.tolist(), longer, strict=True))
            for place in np.flatnonzero(lines == header).tolist():
                titles = [[title] for title in self._style.cells(list(self._added))]
                width = widths[[place]] + self._source.has_row_names
                (changed[place],) = self._with_cells([texts[place]], width, titles)
            yield b"".join(chain.from_iterable(changed.get(at, [text]) for at, text in enumerate(texts)))

    def _with_cells(
        self, texts: list[bytes], widths: Rows, cells: list[Written]
    ) -> Iterator[tuple[bytes, bytes]]:
        """Yields each row with its added cells, and its line end."""
        own = list(map(bytes.rstrip, texts, repeat(b"\r\n")))
        ends, separator = map(bytes.removeprefix, texts, own), self._style.separator.encode()
        if self._source.separator == NO_SEPARATOR:
            own = [quoted(x.decode()).encode() if b"," in x and not x.startswith(b'"') else x for x in own]
        if self._source.separator != SPACES and (widths < self._width).any():
            own = [
                x + separator * count for x, count in zip(own, (self._width - widths).tolist(), strict=True)
            ]
        return zip(map(separator.join, zip(own, *cells, strict=True)), ends, strict=True)

    def _encoding(self) -> str:
        """Returns the file's own encoding, or UTF-8 if that lacks a letter which is added."""
        cells = (values for values in self._added.values() if values.dtype == object)
        try:
            for text in (value for value in set(chain(self._added, *cells)) if isinstance(value, str)):
                text.encode(self._source.encoding)
        except UnicodeError:
            return "utf-8-sig"
        with self._source.path.open("rb") as file:
            return "utf-8-sig" if file.read(3) == codecs.BOM_UTF8 else self._source.encoding
