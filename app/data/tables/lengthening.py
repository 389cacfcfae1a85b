"""Writes delimited text again with more columns. Each line is copied as it stands, and lengthened."""

import codecs
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from app.data.csv_cells import CsvStyle, cells_at_once
from app.data.spelling import quoted
from app.data.tables.base import Added, FileKind, Placement
from app.data.tables.delimited import Delimited
from app.data.tables.notation import NO_SEPARATOR, SPACES
from app.data.tables.text import text_batches

_BATCHES_PER_PIECE = 4


class Lengthener:
    """Makes a template of each piece of the text, with a `%b` for each added cell, and fills that in."""

    def __init__(self, source: Delimited, added: Added, placement: Placement) -> None:
        self._source, self._added = source, added
        self._style = CsvStyle(
            "," if source.separator == NO_SEPARATOR else source.separator, placement.decimal
        )
        self._separator = self._style.separator.encode().replace(b"%", b"%%")
        self._slots = (self._separator + b"%b") * len(added)
        self._headers = 1 if placement.header_line else 0
        starts, widths = source.layout()
        is_wanted = np.zeros(source.line_count + 1, bool)
        is_wanted[placement.header_line] = is_wanted[placement.lines] = True
        rows = is_wanted[starts]
        self._ends = np.append(starts[1:] - 1, np.int32(source.line_count))[rows]
        """Holds the last line of the header, if there is one, and of each row."""
        self._paddings = (widths.max() - widths[rows]) * (source.separator != SPACES)
        """Short rows are filled up to the longest."""
        self._paddings[: self._headers] -= source.has_row_names and source.separator != SPACES
        self._is_tall = self._ends > starts[rows]

    def write(self, out: Path) -> FileKind:
        encoding = self._encoding()
        encode, line = codecs.getincrementalencoder(encoding)().encode, 1
        with out.open("wb") as file:
            file.write(encode(""))  # That is the byte order mark, if it has one.
            for piece, count in self._pieces():
                rows = range(*self._ends.searchsorted(np.array([line, line + count], np.int32)).tolist())
                text = self._template(piece, line, count, rows) % self._cells(rows)
                file.write(text if encoding in ("utf-8", "utf-8-sig") else encode(text.decode()))
                line += count
            file.write(encode("", True))
        return (".tsv", "text/tab-separated-values") if self._separator == b"\t" else (".csv", "text/csv")

    def _pieces(self) -> Iterator[tuple[bytes, int]]:
        """Yields whole lines in UTF-8, and their number. They are few if thousands of columns are added."""
        step = cells_at_once(len(self._added)) // len(self._added)
        batches = map(str.encode, text_batches(self._source, self._source.encoding))
        while text := b"".join(islice(batches, _BATCHES_PER_PIECE)):
            piece = text.replace(b"%", b"%%")
            if _line_end(piece) and (count := piece.count(b"\n")) <= step:
                yield piece, count
                continue
            lines = piece.splitlines(keepends=True)
            for some in (lines[start : start + step] for start in range(0, len(lines), step)):
                yield b"".join(some), len(some)

    def _template(self, piece: bytes, first: int, count: int, rows: range) -> bytes:
        is_lone = self._source.separator == NO_SEPARATOR and b"," in piece
        is_even = len(rows) == count and not is_lone and not self._paddings[rows.start : rows.stop].any()
        if is_even and (end := _line_end(piece)):
            return piece.replace(end[:1], self._slots + end[:1])
        lines = piece.splitlines(keepends=True)
        for row, place in zip(rows, (self._ends[rows.start : rows.stop] - first).tolist(), strict=True):
            own = lines[place].rstrip(b"\r\n")
            end = lines[place].removeprefix(own)
            if is_lone and b"," in own and not own.startswith(b'"') and not self._is_tall[row]:
                own = quoted(own.decode()).encode()
            lines[place] = own + self._separator * int(self._paddings[row]) + self._slots + end
        return b"".join(lines)

    def _cells(self, rows: range) -> tuple[bytes, ...]:
        """Returns the added cells, row after row."""
        titles = self._style.cells(list(self._added)) if 0 in rows[: self._headers] else []
        start, stop = (max(0, row - self._headers) for row in (rows.start, rows.stop))
        cells = [b""] * ((stop - start) * len(self._added))
        for index, values in enumerate(self._added.values()):
            cells[index :: len(self._added)] = self._style.cells(values[start:stop])
        return tuple(titles + cells)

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


def _line_end(piece: bytes) -> bytes | None:
    """Returns the line feed, with or without a carriage return, if every line ends in that way."""
    if not piece.endswith(b"\n"):
        return None
    if b"\r" not in piece:
        return b"\n"
    data = np.frombuffer(piece, np.uint8)
    are_paired = data[0] != ord("\n") and ((data[:-1] == ord("\r")) == (data[1:] == ord("\n"))).all()
    return b"\r\n" if are_paired else None
