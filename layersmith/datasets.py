"""Imports data as a dataset."""

from pathlib import Path
from typing import Any

from layersmith.connection import Connection, Json
from layersmith.errors import LayersmithError, warn
from layersmith.progress import View, showing
from layersmith.resources import Resource
from layersmith.uploads import upload_of
from layersmith.values import is_frame, taken

IMPORT_OPTIONS = (
    *("encoding", "separator", "quoting", "sheet", "header_row", "skip_lines", "unnamed_column", "prose"),
    *("decimal", "date_order", "types", "gaps", "column_gaps", "classes", "keep_labels"),
    *("bad_rows", "bad_cells", "skip_broken", "masks", "boxes", "box_frame"),
)

_INTERRUPTED = "The server stopped before"
_MAX_ATTEMPTS = 3


class Dataset(Resource):
    _ROUTE = _PAGE_ROUTE = "/datasets"
    _SHOWN = ("name", "rows")

    name: str
    status: str
    rows: int
    splits: dict[str, int]
    columns: list[Json]
    warnings: list[str]


def import_options(arguments: Json, data: Any) -> Json:
    """Takes out of a call's arguments those that say how to import its data."""
    options = taken(arguments, IMPORT_OPTIONS)
    if options and isinstance(data, Dataset | int):
        raise ValueError(
            f"`{next(iter(options))}` says how to import data, but this dataset is stored already. "
            "Give it to `upload`."
        )
    return options


def upload(connection: Connection, data: Any, options: Json, *, tells: bool = True) -> Dataset:
    """Returns the dataset once it is ready. One that could not be imported is not kept."""
    with showing(connection) as view:
        view.update("Uploading the data")
        with upload_of(data) as (files, types):
            fields = {"wait": 1, **options, "types": types | (options.get("types") or {}) or None}
            dataset = _imported(connection, files, fields, view)
        if tells:
            view.tell(*dataset.warnings)
    if is_frame(data):
        from layersmith.frames import notes_on_paths

        warn(notes_on_paths(data))
    return dataset


def _imported(connection: Connection, files: list[Path], fields: Json, view: View) -> Dataset:
    """Sends the files again if a restart ended their import, which the server does not take up itself."""
    for _attempt in range(_MAX_ATTEMPTS):
        dataset = Dataset(connection, connection.request("POST", "/datasets", fields, files=files))
        for _ in dataset._while("importing"):
            view.update(f"Importing {dataset.name}", dataset.json["progress"])
        if dataset.status == "ready":
            return dataset
        dataset.delete()
        if not dataset.json["error"].startswith(_INTERRUPTED):
            break
    raise LayersmithError(dataset.json["error"])


def stored_dataset(connection: Connection, data: Any) -> Dataset | None:
    """Returns the dataset that `data` is, or is the id of."""
    if isinstance(data, int):
        return Dataset(connection, connection.get(f"/datasets/{data}"))
    return data if isinstance(data, Dataset) else None
