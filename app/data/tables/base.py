"""Defines what every table format gives, and what is reported about reading it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.data.cell_arrays import CellArray, split_cells
from app.data.dataset import Rows, ValueType, number_label
from app.data.spelling import EXACT
from app.data.uploads import Upload
from app.errors import Refusal
from app.limits import COLUMNS

if TYPE_CHECKING:  # A download has this module, but not pydantic.
    from app.data.tables.options import TableOptions

Line = tuple[int, Sequence[str]]
Added = Mapping[str, NDArray[Any]]
"""An added column is of floats, or of objects such as texts. NaN and None are missing."""
FileKind = tuple[str, str]
"""A file's kind is its suffix and its media type."""

_READING = ("format", "encoding", "separator", "header_row", "decimal", "date_order", "sheet", "sheets")


class Block(NamedTuple):
    """Holds some rows, and the line on which each starts."""

    lines: Sequence[int]
    rows: Sequence[Sequence[str]]
    columns: list[CellArray] | None = None
    """Has the same cells, trimmed, if the format could cut them all at once. `rows` is then the slow way.

    A format that stores columns gives no `rows`, and its numbers as floats.
    """

    def numbered(self) -> Iterator[Line]:
        return zip(self.lines, self.rows, strict=True)


class Remedy(NamedTuple):
    """Holds options that settle a refusal, and what to call that choice."""

    label: str
    options: dict[str, Any]


class TableRefusal(Refusal):
    def __init__(self, detail: str, *remedies: Remedy) -> None:
        super().__init__(detail)
        self.remedies = remedies


@dataclass
class ReadReport:
    """Records what was decided. A preview notes its first fault and goes on, to show all that it can."""

    previewing: bool = False
    raw: bool = False
    """Is true if cells stay text, for a model to read as its training did."""
    partial: bool = False
    """Is true if only the first rows were read."""
    reading: dict[str, Any] = field(default_factory=lambda: dict.fromkeys(_READING))
    names: list[str] = field(default_factory=list)
    """Lists all the columns, of which a preview may read only a page."""
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    remedies: Sequence[Remedy] = ()
    """These would settle the `error`."""

    def record(self, **decisions: Any) -> None:
        """Records decisions that are not made yet, so the first file and column speak for the rest."""
        self.reading |= {key: value for key, value in decisions.items() if self.reading[key] is None}

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def refuse(self, message: str, *remedies: Remedy) -> None:
        if not self.previewing:
            raise TableRefusal(message, *remedies)
        if self.error is None:
            self.error, self.remedies = message, remedies

    def doubt(self, message: str, *remedies: Remedy) -> None:
        """Refuses what is ambiguous, unless rows that are still unread may settle it."""
        if self.partial:
            self.warn(f"Unless later rows settle it: {message}")
        else:
            self.refuse(message, *remedies)


class Placement(NamedTuple):
    """Says where a table is in its file."""

    header_line: int
    """The line is 0 if there is no header."""
    lines: Rows
    decimal: str


class TextFile:
    """Holds a file that is being read, with its options and the report on it."""

    share_read = 0.0

    def __init__(self, upload: Upload, options: "TableOptions", report: ReadReport) -> None:
        self.name, self.path = upload
        self.options = options
        self.report = report


class TableFile(TextFile, ABC):
    """Gives one file's rows, with every cell as text."""

    unit = "line"
    """Messages call the file's rows by this word."""
    separator: str | None = None
    names: list[str] | None = None
    """A format that names its columns itself sets these, and so has no header to find."""
    has_row_names = False
    """Is true if the header leaves out the first column."""
    value_types: Sequence[ValueType] = ()
    """Has each column's type, if the file says that none is to be guessed."""

    @abstractmethod
    def blocks(self) -> Iterator[Block]: ...

    @abstractmethod
    def append(self, added: Added, placement: Placement, out: Path) -> FileKind:
        """Writes the file again with more columns."""

    def place(self, line: int) -> str:
        return f"{self.unit} {line} of `{self.name}`"

    def trimmed(self, texts: Iterable[str], names: Sequence[str]) -> list[CellArray]:
        """Returns the columns of these names, from their cells row by row."""
        width, cells = len(names), list(map(str.strip, texts))
        text = "\0".join(cells) + "\0"
        if text.count("\0") > len(cells):
            for index in sorted({place % width for place, cell in enumerate(cells) if "\0" in cell}):
                self.report.warn(f"NUL characters were removed from `{names[index]}`.")
            text = "".join(cell.replace("\0", "").strip() + "\0" for cell in cells)
        return split_cells(text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text, width)

    def too_wide(self) -> Refusal:
        return Refusal(COLUMNS.passed(f"`{self.name}` is", "Wider data can be one array in an NPZ file."))

    def spell(self, number: float) -> str:
        """Returns a number that the format keeps as one, as it would be typed."""
        text = number_label(number) if abs(number) < 1e15 else repr(number)
        if self.report.raw:
            return text + EXACT if "." in text and "e" not in text else text
        return text.replace(".", self.options.decimal or ".")


def as_added(values: Sequence[Any] | NDArray[Any]) -> NDArray[Any]:
    """Returns cells as an added column. Whole numbers stay objects, so that JSON has them without a point."""
    if isinstance(values, np.ndarray):
        return values if values.dtype.kind == "f" else values.astype(object, copy=False)
    return np.array(values, np.float64 if all(isinstance(x, float | np.floating) for x in values) else object)


def added_rows(added: Added, lines: Rows) -> Iterator[tuple[int, tuple[str | float | None, ...]]]:
    """Yields each line with its added cells in Python's own types, and None for what is not finite."""
    for start in range(0, len(lines), step := rows_per_block(len(added))):
        columns = (map(_plain, values[start : start + step].tolist()) for values in added.values())
        yield from zip(lines[start : start + step].tolist(), zip(*columns, strict=True), strict=True)


def _plain(value: str | float | None) -> str | float | None:
    if value is None or isinstance(value, int | str):
        return value
    return float(value) if math.isfinite(value) else None


def in_blocks(rows: Iterable[Line], width: int) -> Iterator[Block]:
    rows = iter(rows)
    while some := list(islice(rows, rows_per_block(width))):
        lines, cells = zip(*some, strict=True)
        yield Block(lines, cells)


def rows_per_block(width: int) -> int:
    return min(max(50_000 // max(width, 1), 100), 2000)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
