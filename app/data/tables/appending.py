"""Gives a table back with more columns."""

import math
import tempfile
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from app.data.tables.base import Added, FileKind, Placement, ReadReport
from app.data.tables.formats import open_table_file
from app.data.tables.header import unique_names
from app.data.tables.options import TableOptions
from app.data.tables.reading import preview_table
from app.data.tables.table import Table
from app.data.uploads import Upload


def append_columns(
    upload: Upload, options: TableOptions, added: Added, out: Path, kept: Sequence[int] | None = None
) -> FileKind:
    """Writes the file to `out` in its format. `added` has a value for each row, or for each `kept` line."""
    table, lines = _table_and_lines(upload, options)
    placed = lines if kept is None or len(kept) >= len(lines) else kept
    if not added or any(len(values) != len(placed) for values in added.values()):
        raise ValueError(f"Each added column needs {len(placed):,} values, one for each row.")
    names = unique_names([*table.names, *added])[len(table.names) :]
    places = None if placed is lines else list(map({line: n for n, line in enumerate(placed)}.get, lines))
    columns = {name: _Plain(values, places) for name, values in zip(names, added.values(), strict=True)}
    decimal = _decimal_mark(upload, options, out.parent) if table.source.separator else "."
    return table.source.append(columns, Placement(table.header.line, lines, decimal), out)


def append_empty_columns(upload: Upload, options: TableOptions, names: Sequence[str], out: Path) -> None:
    """Writes the file to `out` in its format, with empty columns of these names."""
    table, lines = _table_and_lines(upload, options)
    table.source.append(
        dict.fromkeys(names, [None] * len(lines)), Placement(table.header.line, lines, "."), out
    )


def _table_and_lines(upload: Upload, options: TableOptions) -> tuple[Table, Sequence[int]]:
    table = Table(open_table_file(upload, options, ReadReport()))
    lines = array("q")
    for batch in table.examples():
        lines.extend(batch.lines)
    return table, lines


class _Plain(Sequence[Any]):
    """Makes a column's values plain as they are read, so that it is never copied."""

    def __init__(self, values: Sequence[Any], places: Sequence[int | None] | None) -> None:
        """Takes in `places` each row's place among the values, or None for a row without one."""
        self._values, self._places = values, places

    def __len__(self) -> int:
        return len(self._values if self._places is None else self._places)

    def __getitem__(self, row: Any) -> Any:
        place = row if self._places is None else self._places[row]
        return None if place is None else _plain(self._values[place])

    def __iter__(self) -> Iterator[Any]:
        return map(_plain, self._values) if self._places is None else super().__iter__()


def _plain(value: str | float | None) -> str | float | None:
    """Returns a value in Python's own type in place of NumPy's, or None if it is not finite."""
    if value is None or type(value) is int:
        return value
    if isinstance(value, str):
        return str(value)
    return float(value) if math.isfinite(value) else None


def _decimal_mark(upload: Upload, options: TableOptions, folder: Path) -> str:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        reading = preview_table(upload, options, Path(scratch))["reading"]
    return options.decimal or reading["decimal"] or ("," if reading["separator"] == ";" else ".")
