"""Turns what a program asks a checkpoint about into requests: rows as JSON, and the rest as files."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from layersmith.connection import Connection, Json
from layersmith.errors import LayersmithError
from layersmith.uploads import are_paths, are_rows, upload_of
from layersmith.values import as_pandas, is_a, is_frame, is_on_disk, is_path, plain

# These are under the server's limits for one request.
_ROWS_AT_ONCE, _JSON_BYTES_AT_ONCE, _FILES_AT_ONCE = 20_000, 1 << 22, 500

Request = tuple[list[Path], Json]


def as_input(data: Any, signature: Json) -> Any:
    """Returns a table or a forecast's Series as a DataFrame, a row as a dict, and a generator as a list."""
    data = list(data) if isinstance(data, Iterator) else as_pandas(data)
    cells = signature["inputs"] or []
    if is_a(data, "pandas", "Series") and any(cell["column"] in data.index for cell in cells):
        return data.to_dict()
    if is_a(data, "pandas", "Series") and signature["window"] is not None:
        return data.to_frame(signature["targets"][0]["columns"][0])
    if isinstance(data, str) and [cell["type"] for cell in cells] == ["text"] and not is_on_disk(data):
        raise FileNotFoundError(f"There is no file `{data[:80]}`. A text to predict goes in a list.")
    return data


def media_columns(signature: Json) -> list[str]:
    return [cell["column"] for cell in signature["inputs"] or () if cell["type"] in ("image", "audio")]


def is_one_row(data: Any) -> bool:
    """Returns whether this is an image, or a dict of cells and not one of whole columns."""
    if isinstance(data, Mapping):
        return not any(isinstance(each, list | tuple) or getattr(each, "ndim", 0) for each in data.values())
    return is_a(data, "PIL.Image", "Image")


def requests_for(data: Any, signature: Json, connection: Connection) -> Iterator[Request]:
    """Yields the files and the fields of each request. Files last until the next is asked for."""
    cells = signature["inputs"] or []
    lone = cells[0] if len(cells) == 1 else {}
    data = data.tolist() if is_a(data, "pandas", "Series") else data
    if lone.get("type") == "image":
        from layersmith.arrays import as_images

        data = as_images(data)
    is_list = isinstance(data, list | tuple)
    if is_list and lone and not are_rows(data) and _are_cells(data, lone["type"]):
        data = [{lone["column"]: each} for each in data]
    is_forecast = signature["window"] is not None  # Its rows belong together.
    if are_rows(data):
        for part in [data] if is_forecast else _batches(data):
            yield [], {"rows": part}
        return
    sources: Any = [data]
    if is_list and are_paths(data) and lone.get("type") in ("image", "audio"):
        sources = (data[at : at + _FILES_AT_ONCE] for at in range(0, len(data), _FILES_AT_ONCE))
    elif not (is_frame(data) or are_paths(data) or is_forecast):
        columns = _array_columns(data, signature, connection)
        starts = range(0, max(map(len, columns.values())), _ROWS_AT_ONCE)
        sources = ({name: each[at : at + _ROWS_AT_ONCE] for name, each in columns.items()} for at in starts)
    for source in sources:
        with upload_of(source) as (files, _):
            yield files, {}


def _are_cells(values: Any, kind: str) -> bool:
    """Returns whether a list holds the values of a model's only column, and not paths or an array's rows."""
    if kind in ("image", "audio"):
        return all(isinstance(each, bytes) or is_a(each, "PIL.Image", "Image") for each in values)
    return not any(
        isinstance(each, list | tuple) or (is_path(each) and not isinstance(each, str)) for each in values
    )


def _batches(rows: Iterable[Mapping[str, Any]]) -> Iterator[list[Json]]:
    batch, size = list[Json](), 0
    for row in map(plain, rows):
        batch.append(row)
        size += len(repr(row))
        if size > _JSON_BYTES_AT_ONCE or len(batch) == _ROWS_AT_ONCE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _array_columns(data: Any, signature: Json, connection: Connection) -> Mapping[str, Any]:
    from layersmith.arrays import as_array, columns_of

    if isinstance(data, Mapping):
        return {name: as_array(values) for name, values in data.items()}
    array, cells = as_array(data), signature["inputs"] or []
    if len(cells) == 1 and (array.ndim != 2 or cells[0]["shape"]):
        return {cells[0]["column"]: array}
    # A DataFrame that was made of a matrix has the columns 0, 1 and so on.
    stem = "" if all(cell["column"].isdigit() for cell in cells) else "x"
    columns = columns_of(array, stem)
    are_numbered = all(cell["column"].removeprefix(stem).isdigit() for cell in cells)
    width = _training_width(signature, stem, connection) if are_numbered else None
    if not are_numbered or (not stem and width is None):
        raise ValueError(
            "This model reads columns by name, which an array lacks. Give a DataFrame or a list of rows, "
            f"with {', '.join(cell['column'] for cell in cells[:10])}{' and more' if cells[10:] else ''}."
        )
    if array.ndim != 2:
        raise ValueError(
            f"This model takes a matrix with a row for each sample, but the shape is {array.shape}."
        )
    if width not in (None, len(columns)):
        raise ValueError(f"This model was trained on {width} columns, but the array has {len(columns)}.")
    return columns


def _training_width(signature: Json, stem: str, connection: Connection) -> int | None:
    """Returns the width of the training matrix, of which the model may read only a part."""
    try:
        columns = connection.get(f"/datasets/{signature['dataset_id'] or 0}")["columns"]
    except LayersmithError as refusal:
        if refusal.status != 404:
            raise
        return None
    names = {each["name"] for each in columns if each["name"].removeprefix(stem).isdigit()}
    names -= {name for target in signature["targets"] for name in target["columns"]}
    return len(names) if f"{stem}0" in names else None
