"""Reads the cells of JSON rows that hold more than one value: arrays, images and sounds."""

import base64
import io
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from app.data.audio import AudioInfo, Clip
from app.data.dataset import MAX_NUMBER, Column
from app.errors import Refusal
from app.learning.cells import shown
from app.learning.features.base import CellSpec, squeezed
from app.learning.features.images import PartlyResizedColumn, as_png
from engine.errors import show_shape

Placed = list[tuple[Any, str]]
"""Pairs each of a column's values with where it stands in the request."""
CheckImage = Callable[[bytes, str], None]


def nested_column(cell: CellSpec, placed: Placed, check_image: CheckImage | None) -> Column:
    if cell.type == "audio":
        return _sounds(cell, placed)
    if cell.type == "image" and not all(isinstance(value, list) for value, _ in placed):
        return _images(cell, placed, check_image)
    assert cell.shape is not None
    return Column(cell.column, "array", np.stack([_array(*each, cell.shape) for each in placed]))


def _images(cell: CellSpec, placed: Placed, check: CheckImage | None) -> Column:
    assert cell.shape is not None
    framed = {row: _array(*each, cell.shape) for row, each in enumerate(placed) if isinstance(each[0], list)}
    # A mask takes its size from the file.
    blank = base64.b64decode(as_png(Image.new("1", (cell.shape[2], cell.shape[1])))) if framed else b""
    files = [blank if row in framed else _file(*each) for row, each in enumerate(placed)]
    for row, (_, where) in enumerate(placed):
        if check and row not in framed:
            check(files[row], where)
    sources = tuple(where.replace("`", "") for _, where in placed)
    return PartlyResizedColumn.packed(cell.column, "image", files, sources=sources, framed=framed)


def _sounds(cell: CellSpec, placed: Placed) -> Column:
    files = [None if value is None else _file(value, where, "a sound") for value, where in placed]
    info = [
        AudioInfo() if file is None else Clip(io.BytesIO(file), where).checked()[0]
        for file, (_, where) in zip(files, placed, strict=True)
    ]
    sources = tuple(where.replace("`", "") for _, where in placed)
    return Column.packed(
        cell.column,
        "audio",
        (each or b"" for each in files),
        sources=sources,
        audio_info=np.array(info, np.int64),
    )


def _file(value: Any, where: str, kind: str = "an image") -> bytes:
    try:
        return base64.b64decode(value["base64"].rpartition(",")[2])  # A data URL will do too.
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise Refusal(f'{where} must be {{"base64": {kind} file}}.') from error


def _array(value: Any, where: str, shape: tuple[int, ...]) -> NDArray[Any]:
    values = to_array(value, where)
    if squeezed(values.shape) != squeezed(shape):
        raise Refusal(f"{where} must be {show_shape(shape)}, but it is {show_shape(values.shape)}.")
    return values.reshape(shape)


def to_array(nested: Any, where: str) -> NDArray[np.float64]:
    """Returns nested lists of numbers as an array."""
    try:
        values = np.array(nested)
    except ValueError as error:
        raise Refusal(f"{where} has lists of different lengths.") from error
    if values.dtype.kind not in "biuf" or (np.abs(values) > MAX_NUMBER).any():
        raise Refusal(f"{where} must be lists of numbers that fit float32, but it is {shown(nested)}.")
    return values.astype(np.float64)
