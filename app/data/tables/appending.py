"""Gives a table back with more columns."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.data.column_pages import ColumnPage
from app.data.dataset import Rows
from app.data.tables.base import FileKind, Placement, ReadReport, TableFile, as_added
from app.data.tables.formats import open_table_file
from app.data.tables.header import unique_names
from app.data.tables.options import TableOptions
from app.data.tables.reading import preview_table
from app.data.tables.table import Table
from app.data.uploads import Upload


def append_columns(
    upload: Upload,
    options: TableOptions,
    added: Mapping[str, Sequence[Any] | NDArray[Any]],
    out: Path,
    kept: Rows | None = None,
    table: Table | None = None,
) -> FileKind:
    """Writes the file to `out` in its format. `added` has a value for each row, or for each `kept` line.

    Other rows get empty cells. With the `table` as it has been read, `kept` has all of its rows.
    """
    if table is None or kept is None:
        lines = _lines(table := Table(open_table_file(upload, options, ReadReport())))
    else:
        lines = kept
    placed = lines if kept is None or len(kept) >= len(lines) else kept
    if not added or any(len(values) != len(placed) for values in added.values()):
        raise ValueError(f"Each added column needs {len(placed):,} values, one for each row.")
    names = unique_names([*table.names, *added])[len(table.names) :]
    columns = dict(zip(names, map(as_added, added.values()), strict=True))
    for name, values in columns.items() if placed is not lines else ():
        columns[name] = np.full(len(lines), np.nan, values.dtype)
        columns[name][lines.searchsorted(placed)] = values
    decimal = _decimal_mark(table.source, out.parent) if table.source.separator else "."
    return table.source.append(columns, Placement(table.header.line, lines, decimal), out)


def append_empty_columns(upload: Upload, options: TableOptions, names: Sequence[str], out: Path) -> None:
    """Writes the file to `out` in its format, with empty columns of these names."""
    lines = _lines(table := Table(open_table_file(upload, options, ReadReport())))
    empty = np.broadcast_to(np.nan, len(lines))
    table.source.append(dict.fromkeys(names, empty), Placement(table.header.line, lines, "."), out)


def _lines(table: Table) -> Rows:
    return np.concatenate([batch.lines for batch in table.examples()], dtype=np.int64)


def _decimal_mark(source: TableFile, folder: Path) -> str:
    known = {key: source.report.reading[key] for key in ("encoding", "separator")}
    upload, options = Upload(source.name, source.path), source.options.model_copy(update=known)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        reading = preview_table(upload, options, Path(scratch), ColumnPage(limit=0))["reading"]
    return options.decimal or reading["decimal"] or ("," if reading["separator"] == ";" else ".")
