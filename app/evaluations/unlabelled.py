"""Predicts the test rows that have no target, such as a contest's, in a scoring process."""

import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from app.data.csv_cells import CSV_STYLE, Written, column_cells, csv_header, csv_lines
from app.data.dataset import SCALAR_TYPES, Dataset, Rows
from app.data.words import name_words
from app.errors import Refusal
from app.inference.files import CSV, ZIP, PredictionFile, write_masks
from app.inference.held_out import open_dataset
from app.inference.predicting import Model, Predicted
from app.learning.preprocessing import Preprocessing
from app.learning.runtime import warnings_for
from app.learning.samples import Samples
from app.learning.tasks.base import OutputColumns

_ROWS_AT_ONCE = 1024


def unlabelled_rows(dataset: Dataset, preprocessing: Preprocessing) -> Rows:
    """Returns the rows of the test split, if none of them has a value for what is predicted."""
    targets = [name for target in preprocessing.targets.values() for name in target.columns]
    rows = dataset.rows("test") if "test" in dataset.splits and targets else np.empty(0, np.int64)
    return rows[:0] if any(dataset[name].present(rows).any() for name in targets) else rows


def write_predictions(model: Model, folder: Path, threshold: float | None, scratch: Path) -> PredictionFile:
    """Writes the rows with their predictions, or else a zip of masks."""
    stored, path = Dataset.load(folder), scratch / "predictions"
    preprocessing, dataset = model.preprocessing(threshold), open_dataset(model.recipe, folder)
    if not len(rows := unlabelled_rows(stored, preprocessing)):
        raise Refusal("This checkpoint's dataset has no test split that lacks the target.")
    samples = preprocessing.to_predict(dataset) if preprocessing.timeline else Samples(dataset, rows)
    predicted = model.run_in_blocks(preprocessing, samples)
    warnings = warnings_for(preprocessing, samples)
    masked = [each.masked_column for each in preprocessing.targets.values() if each.masked_column is not None]
    if len(masked) == len(preprocessing.targets):
        names = stored[masked[0]].sources[rows[0] :] or [f"row {n + 1}" for n in range(len(rows))]
        # The test split is the last, and its names need only differ among themselves.
        with zipfile.ZipFile(path, "w") as archive:
            write_masks(list(names), preprocessing, predicted, archive, rows[0])
        return PredictionFile(path, *ZIP, warnings)
    if preprocessing.timeline:
        blocks = _forecasts(preprocessing, predicted, rows)
    else:
        blocks = ((some.rows, preprocessing.tabulate(found, some)) for some, found in predicted)
    _write_csv(stored, rows, blocks, path)
    return PredictionFile(path, *CSV, warnings)


def _forecasts(
    preprocessing: Preprocessing, predicted: Iterator[Predicted], rows: Rows
) -> Iterator[tuple[Rows, OutputColumns]]:
    """Yields the forecast for each row. One beyond the horizon has none."""
    columns: dict[str, dict[int, Any]] = {}
    for some, found in predicted:
        for title, row, value in preprocessing.asked_cells(found, some):
            columns.setdefault(title, {})[row] = value
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        block = rows[start : start + _ROWS_AT_ONCE]
        yield block, {title: list(map(values.get, block.tolist())) for title, values in columns.items()}


def _write_csv(
    dataset: Dataset, rows: Rows, blocks: Iterator[tuple[Rows, OutputColumns]], path: Path
) -> None:
    names = [
        each.name
        for each in dataset.columns
        if (each.type in SCALAR_TYPES or each.sources) and each.present(rows).any()
    ]
    is_numbered = not any(_is_id(dataset, name, rows) for name in names)
    with path.open("wb") as file:
        for index, (block, added) in enumerate(blocks):
            numbers = [("row", CSV_STYLE.cells(block - rows[0] + 1))] if is_numbered else []
            own = (pair for name in names for pair in _own_cells(dataset, name, block))
            answers = ((title, CSV_STYLE.cells(values)) for title, values in added.items())
            titles, columns = zip(*numbers, *own, *answers, strict=True)
            file.writelines([b"" if index else csv_header(titles), csv_lines(columns)])


def _is_id(dataset: Dataset, name: str, rows: Rows) -> bool:
    column = dataset[name]
    if column.sources or "id" in name_words(name):
        return True
    return name == dataset.names[0] and len(set(column.texts(rows))) == len(rows)


def _own_cells(dataset: Dataset, name: str, rows: Rows) -> Iterator[tuple[str, Written]]:
    """Yields a column's cells. An image is named as its table names it, or by its stem and its path."""
    column = dataset[name]
    if column.ids:
        yield name, CSV_STYLE.cells([column.ids[row] for row in rows])
    elif column.sources:
        yield "id", CSV_STYLE.cells([PurePosixPath(column.sources[row]).stem for row in rows])
        yield "file", CSV_STYLE.cells([column.sources[row] for row in rows])
    else:
        yield name, column_cells(column, rows)
