"""Imports data as a dataset."""

from typing import Any

from layersmith.connection import Connection, Json
from layersmith.errors import LayersmithError
from layersmith.progress import showing
from layersmith.resources import Resource
from layersmith.uploads import upload_of


class Dataset(Resource):
    _ROUTE = _PAGE_ROUTE = "/datasets"
    _SHOWN = ("name", "rows")

    name: str
    status: str
    rows: int
    splits: dict[str, int]
    columns: list[Json]
    warnings: list[str]


def upload(connection: Connection, data: Any, options: Json) -> Dataset:
    """Returns the dataset once it is ready. One that could not be imported is not kept."""
    with showing(connection) as view:
        view.update("Uploading the data")
        with upload_of(data) as (files, types):
            fields = {"wait": 1, **options, "types": types | (options.get("types") or {}) or None}
            dataset = Dataset(connection, connection.request("POST", "/datasets", fields, files=files))
        for _ in dataset._while("importing"):
            view.update(f"Importing {dataset.name}", dataset.json["progress"])
        if dataset.status != "ready":
            dataset.delete()
            raise LayersmithError(dataset.json["error"])
        view.tell(*dataset.warnings)
    return dataset


def stored_dataset(connection: Connection, data: Any) -> Dataset | None:
    """Returns the dataset that `data` is, or is the id of."""
    if isinstance(data, int):
        return Dataset(connection, connection.get(f"/datasets/{data}"))
    return data if isinstance(data, Dataset) else None
