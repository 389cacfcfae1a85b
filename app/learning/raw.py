"""Reads raw input as a model's columns, whether it is JSON rows, a file's cells or a stored dataset."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from app.data.dataset import MISSING, SCALAR_TYPES, Column, Dataset, DateOrder, MissingRules, Spelling
from app.data.spelling import POINT_CURRENCY, ClassIndex, DecimalMark, clean, is_missing, unit_fault
from app.errors import Refusal, listing
from app.learning.cells import MIN_DECIMAL_MARK_EVIDENCE, CellReader, RawColumn
from app.learning.features.base import CellSpec
from app.learning.nested import CheckImage, nested_column
from app.learning.preprocessing import Preprocessing

_ROWS_AT_ONCE = 1 << 16
_FOR_A_FILE = " Correct the cell, or set `bad_cells` to `gap` to read such cells as missing."


@dataclass(frozen=True)
class InputReader:
    """Reads input as training's data was read. What it has to say is in each dataset's `warnings`."""

    preprocessing: Preprocessing
    rules: MissingRules = field(default_factory=MissingRules)
    spellings: Mapping[str, Spelling] = field(default_factory=dict)
    # What a request says of its own file.
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    separator: str | None = None

    def rows(
        self,
        rows: Sequence[Mapping[str, Any]],
        check_image: CheckImage | None = None,
        place: Callable[[int], str] = "rows[{}]".format,
    ) -> Dataset:
        """Reads JSON rows, which refusals name by `place`. Other keys, such as the target, are not read."""
        needed, keys = self.preprocessing.cells(), dict[tuple[str, ...], dict[str, str]]()
        values: dict[str, list[Any]] = {cell.column: [] for cell in needed}
        for index, row in enumerate(rows):
            if (names := tuple(row)) not in keys:
                keys[names] = found = find_columns(values, names)
                if missing := [name for name in values if name not in found]:
                    raise Refusal(
                        f"`{place(index)}` has no {listing(missing)}. Send null for a missing value."
                    )
            for name, key in keys[names].items():
                values[name].append(row[key])

        def cells_of(name: str) -> RawColumn:
            return RawColumn(lambda: [values[name]], lambda row: f"`{name}` in `{place(row)}`")

        scalars = {cell: cells_of(cell.column) for cell in needed if _is_scalar(cell)}
        columns, warnings = self._read(scalars)
        for cell in (cell for cell in needed if cell not in scalars):
            cell_place = cells_of(cell.column).place
            placed = [(value, cell_place(row)) for row, value in enumerate(values[cell.column])]
            columns[cell.column] = nested_column(cell, placed, check_image)
        return Dataset([columns[cell.column] for cell in needed], warnings=warnings)

    def file(self, raw: Dataset, place: Callable[[int], str]) -> Dataset:
        """Reads what was found in files: a table's cells as text, and images and arrays as they are."""
        needed = self.preprocessing.cells()
        found = _required(needed, raw, "the file")
        written = {
            cell: _cells_of(found[cell.column], place)._replace(advice=_FOR_A_FILE)
            for cell in needed
            if _is_scalar(cell) and found[cell.column].type in SCALAR_TYPES
        }
        columns, warnings = self._read(written)
        return Dataset([(found | columns)[cell.column] for cell in needed], warnings=warnings)

    def stored(self, dataset: Dataset) -> Dataset:
        """Returns a dataset to score, with the model's columns under their names and read as in training."""
        targets = list(_target_cells(self.preprocessing, dataset))
        needed = list({cell.column: cell for cell in (*self.preprocessing.cells(), *targets)}.values())
        found = _required(needed, dataset, "the dataset")
        written = {
            cell: _cells_of(found[cell.column], dataset.place_of)
            for cell in needed
            if self._differs(cell, found[cell.column], dataset.gap_rules)
        }
        columns, warnings = self._read(written)
        columns = found | columns
        for cell in (cell for cell in targets if cell.classes):
            columns[cell.column] = _without_missing_marks(columns[cell.column], cell.classes or ())
        renamed = {own: name for name, own in find_columns(columns, dataset.names).items()}
        kept = [columns[renamed[each.name]] if each.name in renamed else each for each in dataset.columns]
        return replace(dataset, columns=kept, warnings=warnings)

    def mark_to_import_with(self, dataset: Dataset) -> DecimalMark | None:
        """Returns training's decimal mark if an import assumed the other one, as for `4.050` alone."""
        for name, own in find_columns(self.spellings, dataset.names).items():
            ours, theirs = self.spellings[name].decimal, dataset[own].spelling
            if theirs.is_decimal_assumed and ours not in (None, theirs.decimal):
                return ours
        return None

    def _differs(self, cell: CellSpec, column: Column, rules: MissingRules) -> bool:
        """Returns whether an import made other values of the cells than training's would have."""
        if not _is_scalar(cell) or column.type not in SCALAR_TYPES:
            return False
        ours, theirs = self.spellings.get(cell.column, Spelling()), column.spelling
        if column.type == "number" and cell.type == "number":
            _check_unit(cell.column, ours.unit, theirs.unit)
        has_other_marks = not {*self.rules.gaps, *ours.gaps} <= {*rules.gaps, *theirs.gaps}
        has_other_names = bool(ours.renames) and not theirs.renames
        has_other_clocks = ours.zone not in (None, theirs.zone) and column.offsets is not None
        has_other_type = cell.type in ("number", "date") and column.type != cell.type
        return has_other_marks or has_other_names or has_other_clocks or has_other_type

    def _read(self, written: Mapping[CellSpec, RawColumn]) -> tuple[dict[str, Column], list[str]]:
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


def known_words(preprocessing: Preprocessing) -> list[str]:
    """Returns the names of a model's columns and of their classes."""
    return [word for cell in preprocessing.cells() for word in (cell.column, *(cell.classes or ()))]


def lone_text(preprocessing: Preprocessing) -> str | None:
    """Returns the column of a model that takes one text and nothing else."""
    cell, *others = preprocessing.cells()
    return cell.column if cell.type == "text" and not others else None


def header_of(line: str, column: str) -> list[str]:
    """Returns the names in the first line of a text file, or none if it is a text and not a header."""
    names = [name.strip(' "') for name in re.split(r"[,;\t]", line.strip())]
    return names if find_columns([column], names) else []


def _is_scalar(cell: CellSpec) -> bool:
    return cell.type in SCALAR_TYPES and cell.shape is None


def _required(needed: Sequence[CellSpec], dataset: Dataset, source: str) -> dict[str, Column]:
    names = find_columns((cell.column for cell in needed), dataset.names)
    if missing := [cell.column for cell in needed if cell.column not in names]:
        raise Refusal(f"The model needs {listing(missing)}, but {source} has only {listing(dataset.names)}.")
    return {
        name: dataset[own] if own == name else replace(dataset[own], name=name) for name, own in names.items()
    }


def _cells_of(column: Column, place: Callable[[int], str]) -> RawColumn:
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


def _target_cells(preprocessing: Preprocessing, dataset: Dataset) -> Iterator[CellSpec]:
    names = find_columns(preprocessing.columns(), dataset.names)
    for target in preprocessing.targets.values():
        for name in target.columns:
            is_words = name in names and dataset[names[name]].type in ("category", "text")
            yield target.cell(name, holds_words=is_words)


def _check_unit(name: str, trained: str | None, unit: str | None) -> None:
    if trained is not None and unit and (fault := unit_fault(unit, trained)):
        raise Refusal(f"`{name}` is in `{unit}`, but {fault}")


def _without_missing_marks(column: Column, classes: Sequence[str]) -> Column:
    """Returns the column with marks such as `NA` missing, unless the model has them as classes."""
    if column.type not in ("category", "text"):
        return column
    words, index = column.categorical(), ClassIndex(classes)
    marks = [
        n
        for n, label in enumerate(words.labels)
        if is_missing(label) and index.position(label) == len(classes)
    ]
    return (
        replace(words, values=np.where(np.isin(words.values, marks), MISSING, words.values))
        if marks
        else column
    )
