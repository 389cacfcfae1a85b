"""Reads Parquet through a DuckDB that can reach nothing but the files that it is given."""

import base64
import binascii
import glob
import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from app.data.cell_arrays import CellArray, distinct, gather, starts_of
from app.data.dataset import Rows, ValueType
from app.data.spelling import EXACT, quoted
from app.data.tables.base import (
    Added,
    Block,
    FileKind,
    Placement,
    ReadReport,
    TableFile,
    rows_per_block,
)
from app.data.tables.options import TableOptions
from app.data.uploads import Upload
from app.errors import Refusal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

T = TypeVar("T")

_FILE = "read_parquet($file, hive_partitioning = false)"
_PLACE = re.compile(rb"[A-Z][A-Za-z]+(?:/[A-Z][A-Za-z_-]+)+")
# A type stands last, or before a bracket or comma. A field's name has its type after it.
_BYTES = re.compile(r"(?<![^ (])BLOB(?![^\[),])")
# The Python client lists a DataFrame's names under this key. Its types are then taken as they are.
_NAMES_KEY = "layersmith:columns"
_INTEGER = re.compile(r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)")
_MAX_EXACT_INTEGER = 2**53
_MAX_PLAIN_INTEGER = 10**15 - 1  # Longer ones are codes, in a table of any format.
_KIND = (".parquet", "application/vnd.apache.parquet")
_CELLS_PER_ROW_GROUP = 4_000_000
_NUMBERS = ("integer", "float")
_COLUMNS_AT_ONCE = 500  # DuckDB takes about 100 kB for each column of a query.
# Planning a query takes time for each column, so a wide table gets larger blocks.
_BYTES_PER_COLUMN, _MIN_BLOCK_BYTES, _MAX_BLOCK_BYTES = 16 << 10, 8 << 20, 64 << 20
_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "memory_limit": "512MB",
    "temp_directory": "",
    "threads": 1,
}


class _Read(NamedTuple):
    name: str
    sql: str
    is_number: bool


class Parquet(TableFile):
    unit = "row"
    names: list[str]

    def __init__(self, upload: Upload, options: TableOptions, report: ReadReport) -> None:
        super().__init__(upload, options, report)
        # DuckDB takes a path for a pattern.
        self._file = {"file": glob.escape(str(self.path.resolve()))}
        self._zone = "UTC"
        with self._database() as database:
            query = "SELECT key, value FROM parquet_kv_metadata($file)"
            notes = dict(database.execute(query, self._file).fetchall())
            self._zone = _stored_zone(database, notes.get(b"ARROW:schema", b""))
            declared = _declared_names(notes.get(_NAMES_KEY.encode(), b""))
            described = database.execute(f"DESCRIBE SELECT * FROM {_FILE}", self._file).fetchall()
            self._count = database.execute(f"SELECT count(*) FROM {_FILE}", self._file).fetchall()[0][0]
        self._types = {name: kind for name, kind, *_ in described if not _BYTES.search(_unquoted(kind))}
        self.names = list(self._types)
        if len(declared) == len(described):
            kept = zip(declared, described, strict=True)
            self.names = [own for own, (name, *_) in kept if name in self._types]
            self.value_types = list(map(_value_type, self._types.values()))
        self._declared = declared if self.value_types else []
        for name in (name for name, *_ in described if name not in self._types):
            report.warn(f"`{name}` of `{self.name}` holds bytes, not numbers or text, and was left out.")

    @contextmanager
    def _database(self, *folders: Path) -> Iterator["DuckDBPyConnection"]:
        import duckdb

        try:
            with duckdb.connect(config=_SETTINGS) as database:
                database.execute("SET TimeZone = ?", [self._zone])
                database.execute("SET allowed_paths = ?", [[str(self.path.resolve()), self._file["file"]]])
                database.execute("SET allowed_directories = ?", [list(map(str, folders))])
                database.execute("SET enable_external_access = false; SET lock_configuration = true")
                yield database
        except (duckdb.Error, UnicodeError) as error:
            cause = str(error).partition("\n")[0].replace(str(self.path.resolve()), self.name)
            raise Refusal(f"`{self.name}` cannot be read as Parquet ({cause}). Save it again.") from error

    def blocks(self) -> Iterator[Block]:
        with self._database() as database:
            numbers = self._number_columns(database)
            columns = [
                _Read(own, f"coalesce({numbers[name]}, 'NaN')", is_number=True)
                if name in numbers
                else _Read(own, f"coalesce({self._as_text(name, kind)}, '')", is_number=False)
                for own, (name, kind) in zip(self.names, self._types.items(), strict=True)
            ]
            room = min(max(_BYTES_PER_COLUMN * len(columns), _MIN_BLOCK_BYTES), _MAX_BLOCK_BYTES)
            start, size = 0, rows_per_block(len(columns))
            while rows := range(start, min(start + size, self._count)):
                cells = [each for group in _grouped(columns) for each in self._cells(database, group, rows)]
                start, self.share_read = rows.stop, rows.stop / self._count
                yield Block(range(rows.start + 1, rows.stop + 1), (), cells)
                if not self.report.previewing:  # The first rows show how many fit in a block.
                    size = min(size * 16, room * size // sum(map(_bytes_of, cells)) + 1)

    def _cells(
        self, database: "DuckDBPyConnection", columns: Sequence[_Read], rows: range
    ) -> Iterator[CellArray]:
        """Yields some columns of some rows. Each comes as one value, so that no cell becomes an object."""
        source = f"{_FILE} WHERE file_row_number >= {rows.start} AND file_row_number < {rows.stop}"
        if "file_row_number" in map(str.lower, self._types):  # It hides the quicker way to the rows.
            source = f"{_FILE} LIMIT {len(rows)} OFFSET {rows.start}"
        named = ", ".join(f"{each.sql} AS c{place}" for place, each in enumerate(columns))
        joined = ", ".join(
            f"list(c{place})" if each.is_number else f"encode(string_agg(c{place}, chr(0)))"
            for place, each in enumerate(columns)
        )
        found = database.execute(f"SELECT {joined} FROM (SELECT {named} FROM {source})", self._file)
        for column, (whole,) in zip(columns, found.fetchnumpy().values(), strict=True):
            if (cells := np.asarray(whole) if column.is_number else _cut(whole, len(rows))) is None:
                found = database.execute(f"SELECT {column.sql} AS texts FROM {source}", self._file)
                (cells,) = self.trimmed(found.fetchnumpy()["texts"].tolist(), [column.name])
            yield cells

    def _number_columns(self, database: "DuckDBPyConnection") -> dict[str, str]:
        """Returns the SQL for each column that floats hold exactly, and that so need not become text."""
        exact = {name: kind for name, kind in self._types.items() if _value_type(kind) in _NUMBERS}
        limit = _MAX_EXACT_INTEGER if self.value_types else _MAX_PLAIN_INTEGER
        for long in _grouped([name for name, kind in exact.items() if kind.endswith(("BIGINT", "HUGEINT"))]):
            ends = ", ".join(f"[min({name}), max({name})]" for name in map(quoted, long))
            (ranges,) = database.execute(f"SELECT {ends} FROM {_FILE}", self._file).fetchall()
            for name, own in zip(long, ranges, strict=True):
                if any(abs(end or 0) > limit for end in own):
                    del exact[name]
        # A FLOAT goes by its shortest digits, so that 0.1 stays 0.1.
        casts = {name: "::VARCHAR::DOUBLE" if kind == "FLOAT" else "::DOUBLE" for name, kind in exact.items()}
        return {name: quoted(name) + cast for name, cast in casts.items()}

    def spell(self, number: float) -> str:
        is_whole = number.is_integer() and abs(number) <= _MAX_EXACT_INTEGER
        return str(int(number)) if is_whole else super().spell(number)

    def _as_text(self, name: str, kind: str) -> str:
        column = quoted(name)
        if kind.endswith("]") or kind.startswith(("STRUCT", "MAP")):
            return f"to_json({column})::VARCHAR"
        if kind.startswith("DECIMAL"):
            text = rf"regexp_replace({column}::VARCHAR, '\.0+$', '')"
            if self.report.raw:
                return rf"regexp_replace({text}, '\.[0-9]+$', '\0{EXACT}')"
            return f"replace({text}, '.', ',')" if self.options.decimal == "," else text
        return f"{column}::VARCHAR"

    def append(self, added: Added, placement: Placement, out: Path) -> FileKind:
        arrays, columns = _as_table(added, placement.lines - 1, self._count)
        names = _names_note([*self._declared, *added]) if self._declared else ""
        with tempfile.TemporaryDirectory(dir=out.parent) as name:
            folder = Path(name).resolve()
            with self._database(folder) as database:
                database.register("added", arrays)
                database.execute(
                    f"COPY (SELECT own.*, {columns} FROM {_FILE} own POSITIONAL JOIN added) TO $out "
                    f"({_layout(len(self.names) + len(added))}{names})",
                    self._file | {"out": str(folder / "out")},
                )
            (folder / "out").replace(out)
        return _KIND


def write_parquet(added: Added, out: Path) -> FileKind:
    """Writes added columns as a file of their own."""
    import duckdb

    count = max(map(len, added.values()))
    arrays, columns = _as_table(added, slice(None), count)
    with duckdb.connect(
        config={key: _SETTINGS[key] for key in _SETTINGS if key != "memory_limit"}
    ) as database:
        database.register("added", arrays)
        options = _layout(len(added)) + _names_note(list(added))
        database.execute(f"COPY (SELECT {columns} FROM added) TO ? ({options})", [str(out)])
    return _KIND


def _as_table(added: Added, rows: Rows | slice, count: int) -> tuple[dict[str, NDArray[Any]], str]:
    """Returns arrays that have the values in these rows, and the SQL that selects them from `added`."""
    # DuckDB reads the arrays in place. They go by number, as it would take `a` and `A` for one name.
    arrays, columns = {}, []
    for index, (name, values) in enumerate(added.items()):
        is_text = values.dtype == object and str in map(type, values)
        arrays[f"c{index}"] = np.full(count, None if is_text else np.nan)
        arrays[f"c{index}"][rows] = values
        kind = "VARCHAR" if is_text else "BIGINT" if values.dtype.kind == "i" else "DOUBLE"
        columns.append(f"added.c{index}::{kind} AS {quoted(name)}")
    return arrays, ", ".join(columns)


def _layout(width: int) -> str:
    """Returns the options of a copy. A row group waits in memory until it is full."""
    return f"FORMAT parquet, ROW_GROUP_SIZE {max(1, _CELLS_PER_ROW_GROUP // max(width, 32))}"


def _names_note(names: list[str]) -> str:
    listed = json.dumps(names).replace("'", "''")
    return f", KV_METADATA {{'{_NAMES_KEY}': '{listed}'}}"


def _grouped(columns: list[T]) -> list[list[T]]:
    return [columns[at : at + _COLUMNS_AT_ONCE] for at in range(0, len(columns), _COLUMNS_AT_ONCE)]


def _stored_zone(database: "DuckDBPyConnection", schema: bytes) -> str:
    """Returns the time zone that pandas and Polars note in an Arrow schema, or else Parquet's UTC."""
    names = set()
    with suppress(binascii.Error):
        names = {name.decode() for name in _PLACE.findall(base64.b64decode(schema))}
    query = "SELECT name FROM pg_timezone_names() WHERE list_contains(?, name)"
    known = database.execute(query, [sorted(names)]).fetchall() if names else []
    return str(known[0][0]) if len(known) == 1 else "UTC"


def _declared_names(note: bytes) -> list[str]:
    with suppress(ValueError, RecursionError):
        if isinstance(names := json.loads(note), list) and all(isinstance(name, str) for name in names):
            return names
    return []


def _value_type(kind: str) -> ValueType:
    if _INTEGER.fullmatch(kind):
        return "integer"
    if kind in ("DOUBLE", "FLOAT"):
        return "float"
    if kind == "BOOLEAN":
        return "boolean"
    return "time" if re.fullmatch(r"DATE|TIMESTAMP[A-Z_ ]*", kind) else "string"


def _cut(whole: bytes, count: int) -> CellArray | None:
    """Returns the cells that NULs join, or None if any needs cleaning."""
    data = np.frombuffer(whole + b"\0", np.uint8)
    if len(stops := np.flatnonzero(data == 0)) != count or b"\r" in whole:
        return None
    starts = starts_of(stops)
    edges = np.concatenate([data[starts], data[stops - 1]])
    (cells,) = gather(data, starts[:, np.newaxis], stops[:, np.newaxis])
    is_plain = not ((edges != 0) & ((edges <= ord(" ")) | (edges > ord("~")))).any()
    return cells if is_plain or all(text == text.strip() for text in distinct(cells).texts) else None


def _bytes_of(cells: CellArray) -> int:
    return cells.nbytes + (sum(map(len, cells.tolist())) if cells.dtype == object else 0)


def _unquoted(kind: str) -> str:
    return re.sub('"[^"]*"', "name", kind)
