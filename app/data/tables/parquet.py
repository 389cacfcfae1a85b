"""Reads Parquet through a DuckDB that can reach nothing but the files that it is given."""

import base64
import binascii
import glob
import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from app.data.cell_arrays import CellArray
from app.data.dataset import ValueType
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

_FILE = "read_parquet($file, hive_partitioning = false)"
_PLACE = re.compile(rb"[A-Z][A-Za-z]+(?:/[A-Z][A-Za-z_-]+)+")
# A type stands last, or before a bracket or comma. A field's name has its type after it.
_BYTES = re.compile(r"(?<![^ (])BLOB(?![^\[),])")
# The Python client lists a DataFrame's names under this key. Its types are then taken as they are.
_NAMES_KEY = "layersmith:columns"
_INTEGER = re.compile(r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)")
_MAX_EXACT_INTEGER = 2**53
_MAX_PLAIN_INTEGER = 10**15 - 1  # Longer ones are codes, in a table of any format.
_NUMBERS = ("integer", "float")
_BLOCK_BYTES = 8 << 20
_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "memory_limit": "512MB",
    "temp_directory": "",
    "threads": 1,
}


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
            cells = ", ".join(
                f"{numbers.get(name) or self._as_text(name, kind)} AS c{place}"
                for place, (name, kind) in enumerate(self._types.items())
            )
            # A column of the file's own may hide the row number, which is the quicker way to a block.
            has_row_number = "file_row_number" not in map(str.lower, self._types)
            start, size = 0, rows_per_block(len(self.names))
            while start < self._count:
                stop = min(start + size, self._count)
                rows = f"LIMIT {stop - start} OFFSET {start}"
                if has_row_number:
                    rows = f"WHERE file_row_number >= {start} AND file_row_number < {stop}"
                fetched = database.execute(f"SELECT {cells} FROM {_FILE} {rows}", self._file).fetchnumpy()
                columns = list(map(self._cells, self.names, fetched.values()))
                self.share_read = stop / self._count
                yield Block(range(start + 1, stop + 1), (), columns)
                if not self.report.previewing:  # The first rows show how many fit in a block.
                    size = min(size * 16, _BLOCK_BYTES * size // sum(map(_bytes_of, columns)) + 1)
                start = stop

    def _number_columns(self, database: "DuckDBPyConnection") -> dict[str, str]:
        """Returns the SQL for each column that floats hold exactly, and that so need not become text."""
        exact = {name: kind for name, kind in self._types.items() if _value_type(kind) in _NUMBERS}
        if long := [name for name, kind in exact.items() if kind.endswith(("BIGINT", "HUGEINT"))]:
            limit = _MAX_EXACT_INTEGER if self.value_types else _MAX_PLAIN_INTEGER
            ends = ", ".join(f"[min({name}), max({name})]" for name in map(quoted, long))
            (ranges,) = database.execute(f"SELECT {ends} FROM {_FILE}", self._file).fetchall()
            for name, own in zip(long, ranges, strict=True):
                if any(abs(end or 0) > limit for end in own):
                    del exact[name]
        # A FLOAT goes by its shortest digits, so that 0.1 stays 0.1.
        casts = {name: "::VARCHAR::DOUBLE" if kind == "FLOAT" else "::DOUBLE" for name, kind in exact.items()}
        return {name: quoted(name) + cast for name, cast in casts.items()}

    def _cells(self, name: str, values: NDArray[Any]) -> CellArray:
        if values.dtype.kind == "f":
            return np.ma.filled(values, np.nan)
        return self.trimmed(np.ma.filled(values, "").tolist(), [name])[0]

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
        # DuckDB reads the arrays in place. They go by number, as it would take `a` and `A` for one name.
        arrays, columns = {}, []
        for index, (name, values) in enumerate(added.items()):
            is_text = values.dtype == object and str in map(type, values)
            arrays[f"c{index}"] = np.full(self._count, None if is_text else np.nan)
            arrays[f"c{index}"][placement.lines - 1] = values
            columns.append(f"added.c{index}::{'VARCHAR' if is_text else 'DOUBLE'} AS {quoted(name)}")
        names = json.dumps([*self._declared, *added]).replace("'", "''")
        notes = f", KV_METADATA {{'{_NAMES_KEY}': '{names}'}}" if self._declared else ""
        with tempfile.TemporaryDirectory(dir=out.parent) as name:
            folder = Path(name).resolve()
            with self._database(folder) as database:
                database.register("added", arrays)
                database.execute(
                    f"COPY (SELECT own.*, {', '.join(columns)} FROM {_FILE} own POSITIONAL JOIN added) "
                    f"TO $out (FORMAT parquet{notes})",
                    self._file | {"out": str(folder / "out")},
                )
            (folder / "out").replace(out)
        return ".parquet", "application/vnd.apache.parquet"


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


def _bytes_of(cells: CellArray) -> int:
    return cells.nbytes + (sum(map(len, cells.tolist())) if cells.dtype == object else 0)


def _unquoted(kind: str) -> str:
    return re.sub('"[^"]*"', "name", kind)
