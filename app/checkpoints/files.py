"""Predicting whole files, and giving them back with the predictions added."""

import base64
import csv
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any, get_args

from app.checkpoints.scoring import Key, loaded
from app.data.dataset import Dataset, GapRules
from app.data.readers import read_contents
from app.data.readers.contents import survey
from app.data.readers.entries import Unpacker
from app.data.readers.options import ImportOptions
from app.data.spelling import inert
from app.data.tables import TableOptions, append_columns, preview_table
from app.data.tables.options import CellType
from app.data.uploads import Upload, no_progress
from app.errors import Refusal, listing
from app.learning.features.base import Cell
from app.learning.preprocessing import Preprocessing
from app.learning.samples import Samples
from app.learning.tasks import Segmentation
from app.learning.tasks.base import Cells

MOST_ROWS_AS_JSON = 100_000

_TABULATED_AT_ONCE = 8192
# The model decides the types here, so another type is no way out.
_STRAY_ADVICE = "Correct the cell or empty it, or set `bad_cells` to `gap` to read such cells as gaps."


@dataclass(frozen=True)
class Files:
    uploads: Sequence[Upload]
    options: TableOptions
    scratch: Path
    threshold: float | None


@dataclass(frozen=True)
class _Read:
    dataset: Dataset
    table: Upload | None
    options: TableOptions


def predict_files(key: Key, files: Files, layers: Sequence[str]) -> dict[str, Any]:
    preprocessing = loaded(key).preprocessing(files.threshold)
    dataset = _read(files, preprocessing.cells(), loaded(key).recipe.gap_rules).dataset
    if len(samples := preprocessing.to_predict(dataset)) > MOST_ROWS_AS_JSON:
        raise Refusal(
            f"A reply holds at most {MOST_ROWS_AS_JSON:,} predictions, and this has {len(samples):,} rows. "
            "Set `download` to get the file back with the predictions added."
        )
    result = loaded(key).predict(preprocessing, samples, layers)
    return result | {"warnings": _warnings(dataset, preprocessing), "files": _file_names(dataset)}


def add_predictions(key: Key, files: Files) -> dict[str, Any]:
    """Gives the `path` of the new file, its `suffix`, its `media_type`, and `warnings`."""
    preprocessing, path = loaded(key).preprocessing(files.threshold), files.scratch / "predictions"
    read = _read(files, preprocessing.cells(), loaded(key).recipe.gap_rules)
    added = _tabulated(key, preprocessing, preprocessing.to_predict(read.dataset, every_window=True))
    names = _file_names(read.dataset) or [f"row {row}" for row in range(len(read.dataset))]
    if all(isinstance(target, Segmentation) for target in preprocessing.targets.values()):
        _write_masks(names, added, path)
        suffix, media_type = ".zip", "application/zip"
    elif read.table is not None:
        suffix, media_type = append_columns(read.table, read.options, added, path)
    else:
        _write_csv({"file": names, **added}, path)
        suffix, media_type = ".csv", "text/csv; charset=utf-8"
    warnings = _warnings(read.dataset, preprocessing)
    return {"path": path, "suffix": suffix, "media_type": media_type, "warnings": warnings}


def _warnings(dataset: Dataset, preprocessing: Preprocessing) -> list[str]:
    return preprocessing.warnings(preprocessing.to_predict(dataset)) + dataset.warnings


def _read(files: Files, cells: Sequence[Cell], rules: GapRules) -> _Read:
    with Unpacker(files.scratch) as unpacker:
        contents = survey(files.uploads, unpacker)
        if len(contents.tables) > 1:
            raise Refusal("Predict one table at a time.")
        table = next(iter(contents.tables.values()), None)
        options = _as_in_training(table, _with_gaps(files, rules), cells) if table else files.options
        dataset = read_contents(
            contents,
            ImportOptions.of(options),
            unpacker,
            no_progress,
            keep_order=True,
            stray_advice=_STRAY_ADVICE,
        )
    return _Read(_renamed(dataset, cells), table if dataset.reading else None, options)


def _with_gaps(files: Files, rules: GapRules) -> Files:
    """What the training import took for a gap is one again."""
    given = files.options
    changes = {
        "gaps": [*rules.gaps, *(given.gaps or ())] or None,
        "bad_cells": given.bad_cells or rules.bad_cells,
    }
    return replace(files, options=given.model_copy(update=changes))


def _as_in_training(table: Upload, files: Files, cells: Sequence[Cell]) -> TableOptions:
    """A few rows may not show a column's type, or a date's order. What the model does not need is text."""
    preview = preview_table(table, files.options, files.scratch)
    needed = {cell.column.casefold(): cell.type for cell in cells}
    kinds = {column["name"]: needed.get(column["name"].casefold(), "text") for column in preview["columns"]}
    types = {name: kind for name, kind in kinds.items() if kind in get_args(CellType)}
    order = next((cell.date_order for cell in cells if cell.date_order), None) if preview["error"] else None
    changes = {
        "types": types | (files.options.types or {}),
        "date_order": files.options.date_order or order,
        "keep_labels": True,
    }
    return files.options.model_copy(update=changes)


def _renamed(dataset: Dataset, cells: Sequence[Cell]) -> Dataset:
    """A column is found in any letter case. Loose pictures or arrays are those of the model's one column."""
    by_name = {each.name.casefold(): each for each in dataset.columns} | {
        each.name: each for each in dataset.columns
    }
    found = {cell.column: by_name.get(cell.column) or by_name.get(cell.column.casefold()) for cell in cells}
    alike = [column for column in dataset.columns if column.type == cells[0].type]
    if len(cells) == len(alike) == 1 and dataset.reading is None:
        found[cells[0].column] = alike[0]
    if missing := [name for name, column in found.items() if column is None]:
        raise Refusal(f"The model needs {listing(missing)}, but the file has only {listing(dataset.names)}.")
    return replace(dataset, columns=[replace(column, name=name) for name, column in found.items() if column])


def _file_names(dataset: Dataset) -> list[str] | None:
    return next((list(column.sources) for column in dataset.columns if column.sources), None)


def _tabulated(key: Key, preprocessing: Preprocessing, samples: Samples) -> Cells:
    """A value for each row. A row with too little history before it has no forecast."""
    added: Cells = {}
    for start in range(0, len(samples), _TABULATED_AT_ONCE):
        part = samples[start : start + _TABULATED_AT_ONCE]
        for name, values in preprocessing.tabulate(
            loaded(key).predict(preprocessing, part)["predictions"]
        ).items():
            column = added.get(name) or added.setdefault(name, [None] * len(samples.dataset))
            for row, value in zip(part.rows.tolist(), values, strict=True):
                column[row] = value
    return added


def _write_masks(names: list[str], added: Cells, path: Path) -> None:
    stems = [PurePosixPath(name).stem for name in names]
    if len(set(stems)) < len(stems):
        stems = [f"{row}-{stem}" for row, stem in enumerate(stems, 1)]
    with zipfile.ZipFile(path, "w") as archive:
        for head, masks in enumerate(added.values(), 1):
            folder = f"masks-{head}" if len(added) > 1 else "masks"
            for stem, mask in zip(stems, masks, strict=True):
                archive.writestr(f"{folder}/{stem}.png", base64.b64decode(mask))


def _write_csv(columns: Cells, path: Path) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        rows = [columns, *zip(*columns.values(), strict=True)]
        csv.writer(file).writerows(
            [inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
        )
