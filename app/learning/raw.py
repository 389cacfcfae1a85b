"""Reads raw input as a model's columns, whether it is JSON rows, a file's cells or a stored dataset."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from app.data.dataset import MISSING, SCALAR_TYPES, Column, Dataset, MissingRules, Spelling
from app.data.spelling import ClassIndex, DecimalMark, is_missing, unit_fault
from app.errors import Refusal, listing
from app.learning.column_reader import FOR_A_FILE, ColumnReader, find_columns
from app.learning.features.base import CellSpec
from app.learning.nested import CheckImage, nested_column
from app.learning.preprocessing import Preprocessing
from app.learning.raw_columns import Arrays, RawColumn, arrays_of, cells_of


@dataclass(frozen=True)
class InputReader(ColumnReader):
    """Reads input as training's data was read. What it has to say is in each dataset's `warnings`."""

    preprocessing: Preprocessing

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
                keys[names] = find_columns(values, names)
            if len(found := keys[names]) < len(values) and (missing := self._lacking(row, found, values)):
                raise Refusal(f"`{place(index)}` has no {listing(missing)}. Send null for a missing value.")
            for name, own in values.items():
                own.append(row[found[name]] if name in found else None)

        def raw_column(name: str) -> RawColumn:
            return RawColumn(lambda: [values[name]], lambda row: f"`{name}` in `{place(row)}`")

        scalars = {cell: raw_column(cell.column) for cell in needed if _is_scalar(cell)}
        columns, warnings = self.read(scalars)
        for cell in (cell for cell in needed if cell not in scalars):
            cell_place = raw_column(cell.column).place
            placed = [(value, cell_place(row)) for row, value in enumerate(values[cell.column])]
            columns[cell.column] = nested_column(cell, placed, check_image)
        return Dataset([columns[cell.column] for cell in needed], warnings=warnings)

    def _lacking(self, row: Mapping[str, Any], found: Mapping[str, str], needed: Iterable[str]) -> list[str]:
        """Returns the columns that a row must have and does not. One to forecast needs only its time."""
        timeline = self.preprocessing.timeline
        if (
            timeline
            and timeline.is_padded
            and all(row.get(found.get(name, "")) in (None, "") for name in timeline.targets)
        ):
            needed = (cell.column for cell in timeline.cells)
        return [name for name in needed if name not in found]

    @property
    def takes_single_values(self) -> bool:
        return all(map(_is_scalar, self.preprocessing.cells()))

    def table(self, found: Mapping[str, Arrays], place: Callable[[int], str]) -> Dataset:
        """Reads a table's cells by their columns' names, for a model that `takes_single_values`."""
        needed = self.preprocessing.cells()
        names = _required_names(needed, list(found), "the file")
        columns, warnings = self.read(
            {
                cell: arrays_of(cell.column, found[names[cell.column]], place)._replace(advice=FOR_A_FILE)
                for cell in needed
            }
        )
        return Dataset(list(columns.values()), warnings=warnings)

    def file(self, raw: Dataset, place: Callable[[int], str]) -> Dataset:
        """Reads what was found in files: a table's cells as text, and images and arrays as they are."""
        needed = self.preprocessing.cells()
        found = _required(needed, raw, "the file")
        written = {
            cell: cells_of(found[cell.column], place)._replace(advice=FOR_A_FILE)
            for cell in needed
            if _is_scalar(cell) and found[cell.column].type in SCALAR_TYPES
        }
        columns, warnings = self.read(written)
        return Dataset([(found | columns)[cell.column] for cell in needed], warnings=warnings)

    def stored(self, dataset: Dataset) -> Dataset:
        """Returns a dataset to score, with the model's columns under their names and read as in training."""
        targets = list(_target_cells(self.preprocessing, dataset))
        needed = list({cell.column: cell for cell in (*self.preprocessing.cells(), *targets)}.values())
        found = _required(needed, dataset, "the dataset")
        written = {
            cell: cells_of(found[cell.column], dataset.place_of)
            for cell in needed
            if self._differs(cell, found[cell.column], dataset.gap_rules)
        }
        columns, warnings = self.read(written)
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


def _required_names(needed: Sequence[CellSpec], given: Sequence[str], source: str) -> dict[str, str]:
    names = find_columns((cell.column for cell in needed), given)
    if missing := [cell.column for cell in needed if cell.column not in names]:
        raise Refusal(f"The model needs {listing(missing)}, but {source} has only {listing(given)}.")
    return names


def _required(needed: Sequence[CellSpec], dataset: Dataset, source: str) -> dict[str, Column]:
    names = _required_names(needed, dataset.names, source)
    return {
        name: dataset[own] if own == name else replace(dataset[own], name=name) for name, own in names.items()
    }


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
