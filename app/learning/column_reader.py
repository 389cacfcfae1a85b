"""Reads columns of single values as those of an earlier dataset were read."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from app.data.dataset import Column, DateOrder, MissingRules, Spelling
from app.data.spelling import POINT_CURRENCY, DecimalMark, clean
from app.learning.cells import MIN_DECIMAL_MARK_EVIDENCE, CellReader, RawColumn
from app.learning.features.base import CellSpec

_ROWS_AT_ONCE = 1 << 16
FOR_A_FILE = " Correct the cell, or set `bad_cells` to `gap` to read such cells as missing."


@dataclass(frozen=True, kw_only=True)
class ColumnReader:
    rules: MissingRules = field(default_factory=MissingRules)
    spellings: Mapping[str, Spelling] = field(default_factory=dict)
    # What a request says of its own file.
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    separator: str | None = None

    def read(self, written: Mapping[CellSpec, RawColumn]) -> tuple[dict[str, Column], list[str]]:
        """Returns the columns by name, and warnings."""
        columns, warnings = {}, list[str]()
        marks = self._marks({cell.column: cells for cell, cells in written.items() if cell.type == "number"})
        for cell, cells in written.items():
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


def cells_of(column: Column, place: Callable[[int], str]) -> RawColumn:
    def blocks() -> Iterator[Sequence[Any]]:
        for start in range(0, len(column.values), _ROWS_AT_ONCE):
            values = column.values[start : start + _ROWS_AT_ONCE]
            if column.type == "number":
                yield values.tolist()
            elif column.blob is None:
                yield column.texts(range(start, start + len(values)))
            else:
                first, data = values.min(), column.blob[values.min() : values.max()].tobytes()
                spans = zip(*(values - first).T.tolist(), strict=True)
                yield [data[begin:end].decode() for begin, end in spans]

    return RawColumn(blocks, lambda row: f"`{column.name}` in {place(row)}")
