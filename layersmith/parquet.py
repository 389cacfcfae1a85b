"""Writes and reads columns as Parquet through DuckDB, so that neither pyarrow nor pandas is needed."""

import glob
import json
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

# With the names under this key, the server takes each column's type from the file and guesses nothing.
_NAMES_KEY = "layersmith:columns"
_CELLS_PER_ROW_GROUP = 16_000_000  # Each thread holds one in memory.


def write_columns(columns: Mapping[str, Any], path: Path) -> None:
    """Writes NumPy arrays of numbers, or pandas arrays that `storable` made."""
    # The columns go by number, as DuckDB would take `a` and `A` for one name.
    table: Any = {f"c{place}": values for place, values in enumerate(columns.values())}
    if not all(isinstance(values, np.ndarray) for values in columns.values()):
        import pandas as pd

        table = pd.DataFrame(table, copy=False)
    titles = (f"c{place} AS {_quoted(name or ' ')}" for place, name in enumerate(columns))
    names = json.dumps(list(columns)).replace("'", "''")
    rows = max(1, _CELLS_PER_ROW_GROUP // max(len(columns), 128))
    with _cursor() as database:
        database.register("columns", table)
        database.execute(
            f"COPY (SELECT {', '.join(titles)} FROM columns) TO ? "
            f"(FORMAT parquet, ROW_GROUP_SIZE {rows}, KV_METADATA {{'{_NAMES_KEY}': '{names}'}})",
            [str(path)],
        )


def read_columns(path: Path) -> dict[str, NDArray[Any]]:
    """Returns the columns of a file of predictions. NaN and None are missing."""
    pattern = [glob.escape(str(path))]
    with _cursor() as database:
        query = f"SELECT value FROM parquet_kv_metadata(?) WHERE key = '{_NAMES_KEY}'"
        ((names,),) = database.execute(query, pattern).fetchall()
        columns = database.execute("FROM read_parquet(?, hive_partitioning = false)", pattern).fetchnumpy()
    return dict(zip(json.loads(names), map(_unmasked, columns.values()), strict=True))


def _unmasked(values: Any) -> NDArray[Any]:
    if not np.ma.is_masked(values):
        return np.asarray(values)
    missing: Any = np.nan if values.dtype.kind == "f" else None
    return np.asarray(np.where(values.mask, missing, values.data))


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _cursor() -> duckdb.DuckDBPyConnection:
    return _database(os.getpid()).cursor().execute("SET enable_progress_bar = false")


@cache
def _database(process: int) -> duckdb.DuckDBPyConnection:
    """Returns one database for each process, since opening it takes longer than writing a small table."""
    return duckdb.connect(config={"autoinstall_known_extensions": False})
