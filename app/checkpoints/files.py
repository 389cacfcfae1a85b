"""Predicting whole files, and giving them back with the predictions added."""

import base64
import csv
import io
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np

from app.checkpoints.predicting import Model
from app.checkpoints.scoring import Key, loaded
from app.checkpoints.uploads import Read, read_uploads
from app.data.dataset import Dataset
from app.data.readers.options import ImportOptions
from app.data.spelling import inert
from app.data.tables import append_columns
from app.data.uploads import Upload
from app.errors import Refusal, listing
from app.learning.preprocessing import Preprocessing
from app.learning.runtime import warnings_for
from app.learning.samples import Samples
from app.learning.tasks import Segmentation
from app.learning.tasks.base import Cells

MOST_ROWS_AS_JSON = 100_000
MAX_ACTIVATION_COLUMNS = 10_000  # With the table's own, they still fit a spreadsheet.

_TABULATED_AT_ONCE = 8192


@dataclass(frozen=True)
class Files:
    uploads: Sequence[Upload]
    options: ImportOptions
    scratch: Path
    threshold: float | None

    def read(self, model: Model) -> Read:
        return read_uploads(self.uploads, self.options, self.scratch, model.reader)


def predict_files(key: Key, files: Files, layers: Sequence[str]) -> dict[str, Any]:
    preprocessing, read = loaded(key).preprocessing(files.threshold), files.read(loaded(key))
    if len(samples := preprocessing.to_predict(read.dataset)) > MOST_ROWS_AS_JSON:
        raise Refusal(
            f"A reply holds at most {MOST_ROWS_AS_JSON:,} predictions, and this has {len(samples):,} rows. "
            "Set `download` to get the file back with the predictions added."
        )
    result = loaded(key).predict(preprocessing, samples, layers)
    warnings = warnings_for(preprocessing, samples) + read.warnings
    return result | {"warnings": warnings, "files": _file_names(read.dataset)}


def add_predictions(key: Key, files: Files, layers: Sequence[str]) -> dict[str, Any]:
    """Gives the `path` of the new file, its `suffix`, its `media_type`, and `warnings`."""
    preprocessing, read = loaded(key).preprocessing(files.threshold), files.read(loaded(key))
    samples, path = preprocessing.to_predict(read.dataset, every_window=True), files.scratch / "predictions"
    added, activations = _tabulated(loaded(key), preprocessing, samples, layers)
    names = _file_names(read.dataset) or [f"row {row}" for row in range(len(read.dataset))]
    if all(isinstance(target, Segmentation) for target in preprocessing.targets.values()):
        _write_masks(names, added, activations, path)
        suffix, media_type = ".zip", "application/zip"
    elif read.table is not None:
        lines = None if read.lines is None else read.lines.tolist()
        suffix, media_type = append_columns(read.table, read.options, added | activations, path, lines)
    else:
        with path.open("wb") as file:
            _write_csv({"file": names, **added, **activations}, file)
        suffix, media_type = ".csv", "text/csv; charset=utf-8"
    warnings = warnings_for(preprocessing, samples) + read.warnings
    return {"path": path, "suffix": suffix, "media_type": media_type, "warnings": warnings}


def _file_names(dataset: Dataset) -> list[str] | None:
    return next((list(column.sources) for column in dataset.columns if column.sources), None)


def _tabulated(
    model: Model, preprocessing: Preprocessing, samples: Samples, layers: Sequence[str]
) -> tuple[Cells, Cells]:
    """Returns the predictions and the activations, by column. A row with too little history has none."""
    tables: tuple[Cells, Cells] = ({}, {})
    if layers:  # Too many are refused before the work is done.
        _activation_cells(model.predict(preprocessing, samples[:1], layers)["activations"])
    for start in range(0, len(samples), _TABULATED_AT_ONCE):
        part = samples[start : start + _TABULATED_AT_ONCE]
        result = model.predict(preprocessing, part, layers)
        found = preprocessing.tabulate(result["predictions"]), _activation_cells(result["activations"] or {})
        for table, cells in zip(tables, found, strict=True):
            for name, values in cells.items():
                column = table.get(name) or table.setdefault(name, [None] * len(samples.dataset))
                for row, value in zip(part.rows.tolist(), values, strict=True):
                    column[row] = value
        for name, row, value in preprocessing.asked_cells(result["predictions"], part):
            (tables[0].get(name) or tables[0].setdefault(name, [None] * len(samples.dataset)))[row] = value
    return tables


def _activation_cells(activations: Mapping[str, list[Any]]) -> Cells:
    flat = {path: np.reshape(values, (len(values), -1)) for path, values in activations.items()}
    if (count := sum(values.shape[1] for values in flat.values())) > MAX_ACTIVATION_COLUMNS:
        raise Refusal(
            f"A download takes up to {MAX_ACTIVATION_COLUMNS:,} activations a row, one in each column, but "
            f"{listing(flat)} would have {count:,}. Choose smaller layers, or leave `download` out."
        )
    return {
        f"{path} {n}": column for path, values in flat.items() for n, column in enumerate(values.T.tolist())
    }


def _write_masks(names: list[str], added: Cells, activations: Cells, path: Path) -> None:
    stems = [PurePosixPath(name).stem for name in names]
    if len(set(stems)) < len(stems):
        stems = [f"{row}-{stem}" for row, stem in enumerate(stems, 1)]
    with zipfile.ZipFile(path, "w") as archive:
        for head, masks in enumerate(added.values(), 1):
            folder = f"masks-{head}" if len(added) > 1 else "masks"
            for stem, mask in zip(stems, masks, strict=True):
                archive.writestr(f"{folder}/{stem}.png", base64.b64decode(mask))
        if activations:
            _write_csv({"file": names, **activations}, archive.open("activations.csv", "w", force_zip64=True))


def _write_csv(columns: Cells, file: IO[bytes]) -> None:
    with io.TextIOWrapper(file, "utf-8-sig", newline="") as text:
        rows = [columns, *zip(*columns.values(), strict=True)]
        csv.writer(text).writerows(
            [inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
        )
