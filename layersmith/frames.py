"""Writes DataFrames as Parquet with their types, and reads replies back. It needs no pyarrow."""

import glob
import json
import os
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd

from layersmith.frame_columns import is_zoned, storable

# With the names under this key, the server takes each column's type from the file and guesses nothing.
_NAMES_KEY = "layersmith:columns"


def write_frame(frame: pd.DataFrame, path: Path, columns: Iterable[str] | None = None) -> None:
    """Writes a DataFrame as Parquet, or only the `columns`, which may be in another letter case."""
    chosen = _named_columns(frame, columns)
    if not len(frame):
        raise ValueError("The DataFrame has no rows.")
    # The columns go by number, as DuckDB would take `a` and `A` for one name.
    arrays = {f"c{place}": storable(name, column) for place, (name, column) in enumerate(chosen.items())}
    names = json.dumps(list(chosen)).replace("'", "''")
    titles = (f"c{place} AS {_quoted(name or ' ')}" for place, name in enumerate(chosen))
    with _cursor() as database:
        database.register("frame", pd.DataFrame(arrays, copy=False))
        database.execute(
            f"COPY (SELECT {', '.join(titles)} FROM frame) TO ? "
            f"(FORMAT parquet, KV_METADATA {{'{_NAMES_KEY}': '{names}'}})",
            [str(path)],
        )


def column_types(frame: pd.DataFrame) -> dict[str, str]:
    """Returns the import option `types`, for the columns whose type Parquet cannot hold."""
    return {
        name: "category" if isinstance(column.dtype, pd.CategoricalDtype) else "date"
        for name, column in _named_columns(frame).items()
        if isinstance(column.dtype, pd.CategoricalDtype) or is_zoned(column)
    }


def read_frame(path: Path, added_to: Path | None = None) -> pd.DataFrame:
    """Reads a Parquet file, or only the columns that it has more than the file that they were `added_to`."""
    with _cursor() as database:
        table = database.read_parquet(glob.escape(str(path)), hive_partitioning=False)
        names = _stored_names(database, path) or table.columns
        first = len(_stored_names(database, added_to)) if added_to else 0
        frame = table.project(", ".join(f"#{place + 1}" for place in range(first, len(names)))).df()
    return frame.set_axis(names[first:], axis=1)


def column_name(label: Any) -> str:
    """Returns the name under which a column arrives. The levels of a label are joined by spaces."""
    text = " ".join(map(str, label)) if isinstance(label, tuple) else str(label)
    return " ".join(unicodedata.normalize("NFC", text).split())


def _stored_names(database: duckdb.DuckDBPyConnection, path: Path) -> list[str]:
    query = f"SELECT value FROM parquet_kv_metadata(?) WHERE key = '{_NAMES_KEY}'"
    found = database.execute(query, [glob.escape(str(path))]).fetchone()
    return json.loads(found[0]) if found else []


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _cursor() -> duckdb.DuckDBPyConnection:
    return _database(os.getpid()).cursor().execute("SET enable_progress_bar = false")


@cache
def _database(process: int) -> duckdb.DuckDBPyConnection:
    """Returns one database for each process, since opening it takes longer than writing a small frame."""
    return duckdb.connect(config={"autoinstall_known_extensions": False})


def _named_columns(frame: pd.DataFrame, wanted: Iterable[str] | None = None) -> dict[str, pd.Series]:
    """Returns the columns by name, after the levels of the index that have a name or hold times."""
    own = [(column_name(label), column) for label, column in frame.items()]
    taken = {name for name, _ in own}
    found = [(name, level) for name, level in _index_levels(frame.index) if name not in taken] + own
    if wanted is not None:
        wanted, names = list(wanted), {name for name, _ in found}
        folded = {name.casefold(): name for name, _ in reversed(found)}
        kept = {name if name in names else folded.get(name.casefold()) for name in wanted}
        if kept <= {None}:
            raise ValueError(f"The DataFrame has none of the model's columns, such as `{wanted[0]}`.")
        found = [(name, column) for name, column in found if name in kept]
    if not found:
        raise ValueError("The DataFrame has no columns.")
    name, count = Counter(name for name, _ in found).most_common(1)[0]
    if count > 1:
        raise ValueError(f"The DataFrame has {count} columns named `{name}`. Give each a name of its own.")
    return dict(found)


def _index_levels(index: pd.Index) -> Iterable[tuple[str, pd.Series]]:
    for place, label in enumerate(index.names):
        level = index.get_level_values(place)
        if label is not None or isinstance(level, pd.DatetimeIndex | pd.PeriodIndex):
            yield "time" if label is None else column_name(label), pd.Series(level)
