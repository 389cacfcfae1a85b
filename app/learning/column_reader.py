"""Reads columns of single values as those of an earlier dataset were read."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.common.disk import mapped_array
from app.data.dataset import Column, DateOrder, MissingRules, Spelling
from app.data.spelling import POINT_CURRENCY, DecimalMark, clean
from app.learning.cells import CellReader
from app.learning.features.base import CellSpec
from app.learning.raw_columns import MIN_DECIMAL_MARK_EVIDENCE, RawColumn

_MAX_CELLS_IN_MEMORY = 1 << 20
FOR_A_FILE = " Correct the cell, or set `bad_cells` to `gap` to read such cells as missing."


@dataclass(frozen=True, kw_only=True)
class ColumnReader:
    rules: MissingRules = field(default_factory=MissingRules)
    spellings: Mapping[str, Spelling] = field(default_factory=dict)
    # What a request says of its own file.
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    separator: str | None = None
    scratch: Path | None = None
    """With this folder, the columns of a large table are mapped from a file there."""

    def read(self, written: Mapping[CellSpec, RawColumn]) -> tuple[dict[str, Column], list[str]]:
        """Returns the columns by name, and warnings."""
        columns, warnings = {}, list[str]()
        marks = self._marks({cell.column: cells for cell, cells in written.items() if cell.type == "number"})
        stored: NDArray[Any] | None = None
        for index, (cell, cells) in enumerate(written.items()):
            spelling = self.spellings.get(cell.column)
            listed = [*self.rules.gaps, *(spelling.gaps if spelling else ())]
            reader = CellReader(cell, cells, spelling, listed, self.rules.bad_cells == "gap", warnings)
            if cell.type == "number":
                mark, may_assume_point = marks[cell.column]
                column = reader.numbers(mark, may_assume_point=may_assume_point)
            elif cell.type == "date":
                column = reader.dates(self.date_order or cell.date_order)
            else:
                column = reader.text() if cell.type == "text" else reader.classes()
            if self.scratch and len(column.values) * len(written) > _MAX_CELLS_IN_MEMORY:
                if stored is None:  # One file serves all, since each mapping holds a file open.
                    stored = mapped_array((len(written), len(column.values)), np.float64, self.scratch)
                column = _on_disk(column, stored[index], self.scratch)
            columns[cell.column] = column
        return columns, warnings

    def _marks(self, columns: Mapping[str, RawColumn]) -> dict[str, tuple[DecimalMark | None, bool]]:
        """Returns each column's decimal mark or, with none, whether a point may be taken for it.

        Training's marks hold, unless the cells show that this input was written the other way.
        """
        if self.decimal:
            return dict.fromkeys(columns, (self.decimal, False))
        trained = {name: self.spellings.get(name, Spelling()).decimal for name in columns}
        proofs = {name: cells.proofs() for name, cells in columns.items()}
        total = sum(proofs.values(), Counter[DecimalMark]())
        is_other = any(own and trained[name] not in (None, *own) for name, own in proofs.items())

        def mark_of(name: str) -> tuple[DecimalMark | None, bool]:
            usual, own = trained[name], proofs[name]
            shown = own or (total if len(total) == 1 and (is_other or usual is None) else None)
            if not shown:
                # Semicolons come with decimal commas, so there 1,234 may well be one.
                is_money = POINT_CURRENCY.match(self.spellings.get(name, Spelling()).unit or "")
                is_open = self.separator == ";" and not total and usual != "," and not (usual and is_money)
                return (None, False) if is_open else (usual, True)
            if usual in shown:
                return usual, False
            mark = max(shown, key=shown.__getitem__)
            return mark if usual is None or total[mark] >= MIN_DECIMAL_MARK_EVIDENCE else None, False

        return {name: mark_of(name) for name in columns}


def find_columns(needed: Iterable[str], names: Iterable[str]) -> dict[str, str]:
    """Returns the name that stands for each needed column: its own, or else one in another letter case."""
    names = list(names)
    exact = {clean(name): name for name in names}
    folded = {clean(name).casefold(): name for name in reversed(names)}
    found = {name: exact.get(name, folded.get(name.casefold())) for name in needed}
    return {name: own for name, own in found.items() if own is not None}


def _on_disk(column: Column, room: NDArray[Any], scratch: Path) -> Column:
    """Returns a column with its values in the mapped `room`, or with its texts in a file of their own."""

    def copied(array: NDArray[Any], place: NDArray[Any] | None = None) -> NDArray[Any]:
        place = mapped_array((array.nbytes,), np.uint8, scratch) if place is None else place
        copy: NDArray[Any] = np.ndarray(array.shape, array.dtype, place)
        copy[:] = array
        return copy

    if column.blob is None:
        return replace(column, values=copied(column.values, room))
    if len(column.blob) <= _MAX_CELLS_IN_MEMORY:
        return column
    return replace(column, values=copied(column.values), blob=copied(column.blob))
