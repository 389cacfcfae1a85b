"""Handles cells that spoil a column of numbers or dates. While it is read, they are infinite."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from app.data.cell_arrays import CellArray, distinct
from app.data.dataset import Floats
from app.data.tables.base import ReadReport, Remedy
from app.data.tables.cell_buffer import Cells
from app.data.tables.options import TableOptions

INVALID = np.inf
MAX_INVALID_SHARE = 0.1
"""With a larger share of invalid cells, a column is not taken for numbers or dates."""

_ADVICE = (
    "Set `bad_cells` to `gap` to read such cells as missing, or give the column another type in `types`."
)


def read_rest(values: Floats, cells: CellArray, read: Callable[[str], float]) -> Floats:
    """Returns the values, with each NaN replaced by what `read` makes of the single cell."""
    if len(rest := np.flatnonzero(np.isnan(values))):
        values[rest] = distinct(cells[rest]).spread(read, np.float64)
    return values


def without_invalid_cells(
    cells: Cells,
    batches: Iterable[tuple[CellArray, Floats]],
    fault: Callable[[str], str],
    options: TableOptions,
    report: ReadReport,
) -> Iterator[Floats]:
    """Yields the values, and refuses the first invalid cell, or reads them all as missing if so asked."""
    count, first = 0, ""
    for chunk, values in batches:
        if (invalid := np.isinf(values)).any():
            first = first or chunk[invalid.argmax()].decode()
            count += int(invalid.sum())
            values[invalid] = np.nan
            if options.bad_cells is None and report.error is None:
                where = f"In `{cells.name}`, {cells.where(first)}"
                report.refuse(
                    f"{where}, {fault(first)}. {_ADVICE}",
                    Remedy("Read such cells as missing", {"bad_cells": "gap"}),
                    Remedy("Read the column as text", {"types": {cells.name: "text"}}),
                )
        yield values
    if count and options.bad_cells:
        amount = f"{count:,} cells were read as missing" if count > 1 else "a cell was read as missing"
        report.warn(f"In `{cells.name}`, {amount}: {cells.where(first)}, {fault(first)}.")
