"""Predicts whole files, and gives them back with the predictions added."""

import base64
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from app.common.memory import return_freed_memory
from app.data.csv_cells import CSV_STYLE, cells_at_once, csv_header, csv_lines
from app.data.dataset import Dataset
from app.data.tables import append_columns
from app.data.tables.base import Added, as_added
from app.data.tables.parquet import write_parquet
from app.errors import Refusal
from app.inference.added_columns import AddedColumns
from app.inference.predicting import Model, Predicted
from app.inference.uploads import Files, ParsedUploads, read_uploads
from app.learning.preprocessing import Preprocessing
from app.learning.runtime import warnings_for
from app.learning.scaling import blocks

MAX_ROWS_AS_JSON = 100_000
_LARGE_BYTES = 1 << 22
CSV, ZIP = (".csv", "text/csv; charset=utf-8"), (".zip", "application/zip")


class PredictionFile(NamedTuple):
    path: Path
    suffix: str
    media_type: str
    warnings: list[str]


def predict_files(model: Model, files: Files, layers: Sequence[str]) -> dict[str, Any]:
    preprocessing, read = model.preprocessing(files.threshold), read_uploads(files, model.reader)
    if len(samples := preprocessing.to_predict(read.dataset)) > MAX_ROWS_AS_JSON:
        raise Refusal(
            f"A reply holds at most {MAX_ROWS_AS_JSON:,} predictions, and this has {len(samples):,} rows. "
            "Set `download` to get the file back with the predictions added."
        )
    result, names = model.reply(preprocessing, samples, layers), file_names(read.dataset)
    warnings = warnings_for(preprocessing, samples) + read.warnings
    return result | ({"files": names} if names else {}) | {"warnings": warnings}


def add_predictions(model: Model, files: Files, layers: Sequence[str], alone: bool = False) -> PredictionFile:
    """Writes the file again with its predictions, or those `alone` as Parquet."""
    made = _predicted_file(model, files, layers, alone)
    if made.path.stat().st_size > _LARGE_BYTES:
        return_freed_memory()
    return made


def _predicted_file(model: Model, files: Files, layers: Sequence[str], alone: bool) -> PredictionFile:
    path = files.scratch / "predictions"
    preprocessing, read = model.preprocessing(files.threshold), read_uploads(files, model.reader)
    samples = preprocessing.to_predict(read.dataset, every_window=True)
    sizes = {layer: model.activation_count([layer]) for layer in layers}
    added = AddedColumns(len(read.dataset), sizes, files.scratch)

    def predicted() -> Iterator[Predicted]:
        for some, results in model.run_in_blocks(preprocessing, samples, layers):
            added.put_activations(some.rows, {layer: results[layer] for layer in layers})
            yield some, results

    if all(target.masked_column is not None for target in preprocessing.targets.values()):
        with zipfile.ZipFile(path, "w") as archive:
            write_masks(names := _row_names(read.dataset), preprocessing, predicted(), archive)
            if layers:
                _write_csv(names, added.columns(), archive.open("activations.csv", "w", force_zip64=True))
        suffix, media_type = ZIP
    else:
        _tabulate(preprocessing, predicted(), added)
        suffix, media_type = (_write_alone if alone else _write_table)(read, added.columns(), path)
    warnings = warnings_for(preprocessing, samples) + read.warnings
    return PredictionFile(path, suffix, media_type, warnings)


def file_names(dataset: Dataset) -> list[str] | None:
    return next((list(column.sources) for column in dataset.columns if column.sources), None)


def _row_names(dataset: Dataset) -> list[str]:
    return file_names(dataset) or [f"row {row}" for row in range(len(dataset))]


def _tabulate(preprocessing: Preprocessing, predicted: Iterator[Predicted], added: AddedColumns) -> None:
    """Puts predictions into the added columns. A row with too little history gets no cells."""
    for some, outputs in predicted:
        added.put(some.rows, preprocessing.tabulate(outputs, some))
        for title, row, value in preprocessing.asked_cells(outputs, some):
            added.put([row], {title: [value]})


def _write_table(read: ParsedUploads, columns: Added, path: Path) -> tuple[str, str]:
    if read.table is not None:
        return append_columns(read.table, read.options, columns, path, read.lines, read.scanned)
    _write_csv(_row_names(read.dataset), columns, path.open("wb"))
    return CSV


def _write_alone(read: ParsedUploads, columns: Added, path: Path) -> tuple[str, str]:
    """Writes the predictions after a column that says whose they are."""
    if read.lines is None:
        return write_parquet({"file": as_added(_row_names(read.dataset)), **columns}, path)
    return write_parquet({"line": read.lines, **columns}, path)


def write_masks(
    names: list[str],
    preprocessing: Preprocessing,
    predicted: Iterator[Predicted],
    archive: zipfile.ZipFile,
    first: int = 0,
) -> None:
    """Writes the masks of the rows from `first` on, which have these names."""
    stems = [PurePosixPath(name).stem for name in names]
    if len(set(stems)) < len(stems):
        stems = [f"{row}-{stem}" for row, stem in enumerate(stems, 1)]
    for some, outputs in predicted:
        heads = preprocessing.tabulate(outputs, some)
        for head, masks in enumerate(heads.values(), 1):
            folder = f"masks-{head}" if len(heads) > 1 else "masks"
            for row, mask in zip(some.rows - first, masks, strict=True):
                archive.writestr(f"{folder}/{stems[row]}.png", base64.b64decode(mask))


def _write_csv(names: list[str], columns: Added, file: IO[bytes]) -> None:
    """Writes the rows' names and the columns as CSV, and closes the file."""
    with file:
        file.write(csv_header(["file", *columns]))
        width = 1 + len(columns)
        for block in blocks(len(names), width, cells_at_once(width)):
            added = (CSV_STYLE.cells(values[block]) for values in columns.values())
            file.write(csv_lines([CSV_STYLE.cells(names[block]), *added]))
