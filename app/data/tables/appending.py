"""Giving a table back with more columns."""

import math
import tempfile
from array import array
from collections.abc import Sequence
from pathlib import Path

from app.data.tables.formats import open_source
from app.data.tables.header import numbered_apart
from app.data.tables.options import TableOptions
from app.data.tables.reading import preview_table
from app.data.tables.source import Account, Added, FileKind, Placement
from app.data.tables.table import Table
from app.data.uploads import Upload


def append_columns(
    upload: Upload, options: TableOptions, added: Added, out: Path, kept: Sequence[int] | None = None
) -> FileKind:
    """Writes the file to `out` in its format. `added` has a value for each row, or for each `kept` line."""
    table, lines = _table_and_lines(upload, options)
    if kept is not None and len(kept) < len(lines):
        by_line = {name: dict(zip(kept, values, strict=True)) for name, values in added.items()}
        added = {name: list(map(values.get, lines)) for name, values in by_line.items()}
    if not added or any(len(values) != len(lines) for values in added.values()):
        raise ValueError(f"Each added column needs {len(lines):,} values, one for each row.")
    names = numbered_apart([*table.names, *added])[len(table.names) :]
    columns = {name: list(map(_plain, values)) for name, values in zip(names, added.values(), strict=True)}
    decimal = _decimal_mark(upload, options, out.parent) if table.source.separator else "."
    return table.source.append(columns, Placement(table.header.line, lines, decimal), out)


def append_gaps(upload: Upload, options: TableOptions, names: Sequence[str], out: Path) -> None:
    """Writes the file to `out` in its format, with empty columns of these names."""
    table, lines = _table_and_lines(upload, options)
    table.source.append(
        dict.fromkeys(names, [None] * len(lines)), Placement(table.header.line, lines, "."), out
    )


def _table_and_lines(upload: Upload, options: TableOptions) -> tuple[Table, Sequence[int]]:
    table = Table(open_source(upload, options, Account()))
    lines = array("q")
    for piece in table.examples():
        lines.extend(piece.lines)
    return table, lines


def _plain(value: str | float | None) -> str | float | None:
    """Python's own types in place of NumPy's, and a gap for what is not finite."""
    if value is None or type(value) is int:
        return value
    if isinstance(value, str):
        return str(value)
    return float(value) if math.isfinite(value) else None


def _decimal_mark(upload: Upload, options: TableOptions, folder: Path) -> str:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        reading = preview_table(upload, options, Path(scratch))["reading"]
    return options.decimal or reading["decimal"] or ("," if reading["separator"] == ";" else ".")
