"""Reading the raw rows that are sent for prediction, as JSON."""

import base64
import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from app.data.dataset import GAP, LARGEST_NUMBER, Column, Dataset, number_label
from app.data.dates import parse_date
from app.data.spelling import NUMBER, clean, is_gap, to_number
from app.errors import Refusal, listing
from app.learning.features.base import Cell, squeezed
from app.learning.features.images import PartlyFramed, as_png
from engine.errors import show_shape

Placed = list[tuple[Any, str]]
"""A column's values, each with where it stands in the request."""
CheckPicture = Callable[[bytes, str], None]


def rows_from_json(
    rows: Sequence[Mapping[str, Any]], cells: Sequence[Cell], check_picture: CheckPicture | None = None
) -> Dataset:
    """The columns that a model needs. Other keys, the target among them, are not looked at."""
    rows = [{clean(key): value for key, value in row.items()} for row in rows]
    for index, row in enumerate(rows):
        if missing := [cell.column for cell in cells if cell.column not in row]:
            raise Refusal(
                f"`rows[{index}]` has no {listing(missing)}. Send null for a value that is not known."
            )
    return Dataset(
        [
            _column(
                cell,
                [(row[cell.column], f"`{cell.column}` in `rows[{n}]`") for n, row in enumerate(rows)],
                check_picture,
            )
            for cell in cells
        ]
    )


def _column(cell: Cell, placed: Placed, check_picture: CheckPicture | None) -> Column:
    if cell.type == "image" and not all(isinstance(value, list) for value, _ in placed):
        return _pictures(cell, placed, check_picture)
    if cell.shape is not None:
        return Column(cell.column, "array", np.stack([_array(*each, cell.shape) for each in placed]))
    if cell.type == "number":
        return Column(cell.column, "number", np.array([_number(*each) for each in placed]))
    texts = [_text(*each) for each in placed]
    if cell.type == "text":
        return Column.packed(cell.column, "text", map(str.encode, texts))
    if cell.type == "date":
        return Column(cell.column, "date", np.array([_date(*each, cell) for each in placed]))
    index = {text: code for code, text in enumerate(dict.fromkeys(filter(None, texts)))}
    return Column(cell.column, "category", np.array([index.get(text, GAP) for text in texts]), (*index,))


def _pictures(cell: Cell, placed: Placed, check: CheckPicture | None) -> Column:
    assert cell.shape is not None
    framed = {row: _array(*each, cell.shape) for row, each in enumerate(placed) if isinstance(each[0], list)}
    # A mask takes its size from the file.
    blank = base64.b64decode(as_png(Image.new("1", (cell.shape[2], cell.shape[1])))) if framed else b""
    files = [blank if row in framed else _file(*each) for row, each in enumerate(placed)]
    for row, (_, where) in enumerate(placed):
        if check and row not in framed:
            check(files[row], where)
    sources = tuple(where.replace("`", "") for _, where in placed)
    return PartlyFramed.packed(cell.column, "image", files, sources=sources, framed=framed)


def _number(value: Any, where: str) -> float:
    if value is None or (isinstance(value, str) and is_gap(value.strip())):
        return math.nan
    if isinstance(value, str) and "," not in value and NUMBER["."].fullmatch(value.strip()):
        value = to_number(value.strip(), ".")
    if not isinstance(value, int | float) or abs(value) > LARGEST_NUMBER:
        raise Refusal(f"{where} must be a number such as 12.5, or null, but it is {_shown(value)}.")
    return float(value)


def _text(value: Any, where: str) -> str:
    if isinstance(value, list | dict):
        raise Refusal(f"{where} must be a string or null, but it is {_shown(value)}.")
    return "" if value is None else number_label(value) if isinstance(value, float) else clean(str(value))


def _date(value: Any, where: str, cell: Cell) -> float:
    if is_gap(text := _text(value, where)):
        return math.nan
    try:
        return parse_date(text, cell.date_order)
    except Refusal as refusal:
        raise Refusal(f"{where} must be a date such as 2024-01-31. {refusal}") from refusal


def _file(value: Any, where: str) -> bytes:
    try:
        return base64.b64decode(value["base64"].rpartition(",")[2])  # A data URL will do too.
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise Refusal(f'{where} must be {{"base64": a picture file}}.') from error


def _array(value: Any, where: str, shape: tuple[int, ...]) -> NDArray[Any]:
    values = to_array(value, where)
    if squeezed(values.shape) != squeezed(shape):
        raise Refusal(f"{where} must be {show_shape(shape)}, but it is {show_shape(values.shape)}.")
    return values.reshape(shape)


def to_array(nested: Any, where: str) -> NDArray[np.float64]:
    """Nested lists of numbers as an array."""
    try:
        values = np.array(nested)
    except ValueError as error:
        raise Refusal(f"{where} has lists of different lengths.") from error
    if values.dtype.kind not in "biuf" or (np.abs(values) > LARGEST_NUMBER).any():
        raise Refusal(f"{where} must be lists of numbers that fit float32, but it is {_shown(nested)}.")
    return values.astype(np.float64)


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 60 else f"{text[:60]}…"
