"""Writes embeddings as `.npy` or Parquet, a block of rows at a time."""

import glob
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from app.learning.scaling import Floats

Format = Literal["parquet", "npy"]
Keys = dict[str, NDArray[Any]]

_SETTINGS: dict[str, Any] = {
    "enable_external_file_cache": False,
    "autoinstall_known_extensions": False,
    "temp_directory": "",
    "threads": 1,
}
_VALUES_PER_ROW_GROUP = 1 << 22


def write_npy(path: Path, shape: tuple[int, int], blocks: Iterable[Floats], keys: Keys) -> None:
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
        for block in blocks:
            file.write(block.astype("<f4").tobytes())


def write_parquet(path: Path, shape: tuple[int, int], blocks: Iterable[Floats], keys: Keys) -> None:
    """Writes the `keys` and a column `embedding`. DuckDB cannot append, so it joins a file for each block."""
    import duckdb

    keys = {"row": np.arange(shape[0])} | keys
    with TemporaryDirectory(dir=path.parent) as folder, duckdb.connect(config=_SETTINGS) as database:
        parts, start = list[str](), 0
        for block in blocks:
            own = {name: values[start : start + len(block)] for name, values in keys.items()}
            database.register("block", own | {"embedding": np.fromiter(block, object, len(block))})
            parts.append(str(Path(folder, str(start))))
            database.execute("COPY block TO ? (FORMAT parquet, COMPRESSION uncompressed)", parts[-1:])
            start += len(block)
        database.execute(
            "COPY (FROM read_parquet($parts, hive_partitioning = false)) TO $out "
            f"(FORMAT parquet, ROW_GROUP_SIZE {max(1, _VALUES_PER_ROW_GROUP // shape[1])})",
            {"parts": list(map(glob.escape, parts)), "out": str(path)},
        )


WRITERS = {
    "parquet": (write_parquet, "application/vnd.apache.parquet"),
    "npy": (write_npy, "application/octet-stream"),
}
