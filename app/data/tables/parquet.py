"""Reads Parquet through a DuckDB that can reach nothing but the files that it is given."""

import base64
import binascii
import glob
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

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
            self._zone = self._stored_zone(database)
            described = database.execute(f"DESCRIBE SELECT * FROM {_FILE}", self._file).fetchall()
            self._count = database.execute(f"SELECT count(*) FROM {_FILE}", self._file).fetchall()[0][0]
        self._types = {name: kind for name, kind, *_ in described if not _BYTES.search(_unquoted(kind))}
        self.names = list(self._types)
        for name in (name for name, *_ in described if name not in self._types):
            report.warn(f"`{name}` of `{self.name}` holds bytes, not numbers or text, and was left out.")

    def _stored_zone(self, database: "DuckDBPyConnection") -> str:
        """Returns the time zone that pandas and Polars note in an Arrow schema, or else Parquet's UTC."""
        query = "SELECT value FROM parquet_kv_metadata($file) WHERE key = 'ARROW:schema'"
        names = set()
        for (schema,) in database.execute(query, self._file).fetchall():
            with suppress(binascii.Error):
                names |= {name.decode() for name in _PLACE.findall(base64.b64decode(schema))}
        query = "SELECT name FROM pg_timezone_names() WHERE list_contains(?, name)"
        known = database.execute(query, [sorted(names)]).fetchall() if names else []
        return str(known[0][0]) if len(known) == 1 else "UTC"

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
        cells = ", ".join(f"coalesce({self._as_text(*column)}, '')" for column in self._types.items())
        with self._database() as database:
            database.execute(f"SELECT {cells} FROM {_FILE}", self._file)
            done = 0
            while rows := database.fetchmany(rows_per_block(len(self.names))):
                lines = range(done + 1, (done := done + len(rows)) + 1)
                self.share_read = done / self._count
                yield Block(lines, rows)

    def _as_text(self, name: str, kind: str) -> str:
        column = quoted(name)
        if kind.endswith("]") or kind.startswith(("STRUCT", "MAP")):
            return f"to_json({column})::VARCHAR"
        if kind.startswith(("DOUBLE", "FLOAT", "DECIMAL")):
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
        with tempfile.TemporaryDirectory(dir=out.parent) as name:
            folder = Path(name).resolve()
            with self._database(folder) as database:
                database.register("added", arrays)
                database.execute(
                    f"COPY (SELECT own.*, {', '.join(columns)} FROM {_FILE} own POSITIONAL JOIN added) "
                    "TO $out (FORMAT parquet)",
                    self._file | {"out": str(folder / "out")},
                )
            (folder / "out").replace(out)
        return ".parquet", "application/vnd.apache.parquet"


def _unquoted(kind: str) -> str:
    return re.sub('"[^"]*"', "name", kind)
