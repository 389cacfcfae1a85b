"""Collects the columns that a download gains, a few rows at a time. Many numbers wait on the disk."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from app.common.disk import mapped_array
from app.data.dataset import Rows
from app.data.tables.base import Added, as_added
from app.errors import Refusal, listing
from app.learning.tasks.base import OutputColumns
from app.limits import DOWNLOAD_CELLS

MAX_ACTIVATION_COLUMNS = 10_000  # With the table's own, they still fit a spreadsheet.

_MAX_NUMBERS_IN_MEMORY = 1 << 18


class AddedColumns:
    def __init__(self, rows: int, activations: Mapping[str, int], scratch: Path) -> None:
        """Takes in `activations` the number of values that each layer gives for a row."""
        if (count := sum(activations.values())) > MAX_ACTIVATION_COLUMNS:
            raise Refusal(
                f"A download takes up to {MAX_ACTIVATION_COLUMNS:,} activations a row, one in each column, "
                f"but {listing(activations)} would have {count:,}. "
                "Choose smaller layers, or leave `download` out."
            )
        self._rows, self._scratch, self._activation_count = rows, scratch, count
        self._check_cells(0)
        self._activations = {path: self._missing(size, np.float32) for path, size in activations.items()}
        self._predictions: dict[str, NDArray[Any]] = {}

    def put_activations(self, rows: Rows, activations: Mapping[str, NDArray[Any]]) -> None:
        for path, values in activations.items():
            if values.dtype.kind != "f" and self._activations[path].dtype != object:
                self._activations[path] = self._activations[path].astype(object)  # Tokens stay whole numbers.
            self._activations[path][rows] = values.reshape(len(rows), -1)

    def put(self, rows: Sequence[int] | Rows, cells: OutputColumns) -> None:
        if new := [title for title in cells if title not in self._predictions]:
            self._check_cells(len(self._predictions) + len(new))
            table = self._missing(len(new), np.float64).reshape(len(new), self._rows)
            self._predictions |= dict(zip(new, table, strict=True))
        for title, values in cells.items():
            cells_now, column = as_added(values), self._predictions[title]
            if cells_now.dtype == object and column.dtype != object:
                self._predictions[title] = np.full(len(column), None)
                np.copyto(self._predictions[title], column, where=~np.isnan(column))
            self._predictions[title][rows] = cells_now

    def columns(self) -> Added:
        activations = {
            f"{path} {place}": column
            for path, table in self._activations.items()
            for place, column in enumerate(table.T)
        }
        return self._predictions | activations

    def _check_cells(self, predicted: int) -> None:
        if (count := predicted + self._activation_count) * self._rows > DOWNLOAD_CELLS.maximum:
            subject = f"Adding {count:,} columns to {self._rows:,} rows is"
            raise Refusal(DOWNLOAD_CELLS.passed(subject, "Send the file in parts."))

    def _missing(self, width: int, dtype: DTypeLike) -> NDArray[Any]:
        shape, is_small = (self._rows, width), self._rows * width <= _MAX_NUMBERS_IN_MEMORY
        table = np.empty(shape, dtype) if is_small else np.asarray(mapped_array(shape, dtype, self._scratch))
        table.fill(np.nan)
        return table
