"""Cells as JSON: showing a dataset's rows, and reading the raw rows sent for prediction."""

import base64
import io
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from app.data.dataset import GAP, LARGEST_NUMBER, Column, Dataset, number_label
from app.data.features import ArrayFeature, CategoryFeature, Feature, TokenFeature, squeezed
from app.data.spelling import NUMBER, clean, is_gap, to_number
from app.errors import Refusal, listing
from engine.errors import show_shape

Row = Mapping[str, Any]


def rows_to_json(dataset: Dataset, rows: Iterable[int]) -> list[dict[str, Any]]:
    return [{column.name: _to_json(column, row) for column in dataset.columns} for row in rows]


def _to_json(column: Column, row: int) -> Any:
    value = column.values[row]
    if column.type == "number":
        return None if np.isnan(value) else int(value) if value.is_integer() else float(value)
    if column.type == "image":
        png = io.BytesIO()
        Image.fromarray(value[0]).save(png, "PNG")
        return {"base64": base64.b64encode(png.getvalue()).decode()}
    if column.type == "array":
        return value.tolist()
    return column.texts([row])[0] or None


def rows_from_json(rows: Sequence[Row], features: Iterable[Feature]) -> Dataset:
    """The columns that the features need. Other keys, the target among them, are not looked at."""
    needed = {feature.column: feature for feature in features}
    rows = [{clean(key): cell for key, cell in row.items()} for row in rows]
    for index, row in enumerate(rows):
        if missing := [name for name in needed if name not in row]:
            raise Refusal(
                f"`rows[{index}]` has no {listing(missing)}. Send null for a value that is not known."
            )
    columns = [_column(feature, [row[name] for row in rows]) for name, feature in needed.items()]
    warnings = [
        f"Training never saw {listing(unseen)} in `{column.name}`, so that counts as a gap."
        for column, feature in zip(columns, needed.values(), strict=True)
        if isinstance(feature, CategoryFeature)
        and (
            unseen := [label for label in column.labels if label not in feature.classes and not is_gap(label)]
        )
    ]
    return Dataset(columns, warnings=warnings)


def _column(feature: Feature, cells: list[Any]) -> Column:
    placed = [(cell, f"`{feature.column}` in `rows[{index}]`") for index, cell in enumerate(cells)]
    if isinstance(feature, ArrayFeature | TokenFeature):
        return Column(feature.column, "array", np.stack([_array(*each, feature) for each in placed]))
    if isinstance(feature, CategoryFeature):
        texts = [_label(*each, feature.classes) for each in placed]
        index = {text: code for code, text in enumerate(dict.fromkeys(filter(None, texts)))}
        return Column(
            feature.column, "category", np.array([index.get(text, GAP) for text in texts]), (*index,)
        )
    return Column(feature.column, "number", np.array([_number(*each) for each in placed]))


def _number(cell: Any, where: str) -> float:
    if cell is None or (isinstance(cell, str) and is_gap(cell.strip())):
        return math.nan
    if isinstance(cell, str) and "," not in cell and NUMBER["."].fullmatch(cell.strip()):
        cell = to_number(cell.strip(), ".")
    if not isinstance(cell, int | float) or abs(cell) > LARGEST_NUMBER:
        raise Refusal(f"{where} must be a number such as 12.5, or null, but it is {_shown(cell)}.")
    return float(cell)


def _label(cell: Any, where: str, classes: tuple[str, ...]) -> str:
    if isinstance(cell, bool):  # The file may have spelt it true, True or TRUE.
        return next((label for label in classes if label.lower() == str(cell).lower()), str(cell))
    if isinstance(cell, list | dict):
        raise Refusal(f"{where} must be a class name or null, but it is {_shown(cell)}.")
    return "" if cell is None else number_label(cell) if isinstance(cell, float) else clean(str(cell))


def _array(cell: Any, where: str, feature: ArrayFeature | TokenFeature) -> NDArray[Any]:
    if feature.kind == "image" and isinstance(cell, dict):
        values = _picture(cell, where, feature.shape)
    else:
        values = to_array(cell, where)
    if squeezed(values.shape) != squeezed(feature.shape):
        raise Refusal(f"{where} must be {show_shape(feature.shape)}, but it is {show_shape(values.shape)}.")
    return values.reshape(feature.shape)


def to_array(nested: Any, where: str) -> NDArray[np.float64]:
    """Nested lists of numbers as an array."""
    try:
        values = np.array(nested)
    except ValueError as error:
        raise Refusal(f"{where} has lists of different lengths.") from error
    if values.dtype.kind not in "biuf" or (np.abs(values) > LARGEST_NUMBER).any():
        raise Refusal(f"{where} must be lists of numbers that fit float32, but it is {_shown(nested)}.")
    return values.astype(np.float64)


def _picture(cell: dict[str, Any], where: str, shape: tuple[int, ...]) -> NDArray[Any]:
    """Grey levels from 0 to 255, upright. Only one-channel images can be imported so far."""
    try:
        picture = Image.open(io.BytesIO(base64.b64decode(cell["base64"])), formats=("PNG", "JPEG"))
        if sorted(picture.size) != sorted(shape[1:]):
            raise Refusal(
                f"{where} is {picture.height}×{picture.width} pixels, but the model was trained on "
                f"{show_shape(shape[1:])}. Resize it first."
            )
        upright = ImageOps.exif_transpose(picture)
        # Pillow's own conversion would clip 16-bit levels to white.
        return np.asarray(upright) / 257 if upright.mode == "I;16" else np.asarray(upright.convert("L"))
    except (KeyError, TypeError, ValueError, OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise Refusal(f'{where} must be {{"base64": a PNG or JPEG file}}, or lists of numbers.') from error


def _shown(cell: Any) -> str:
    text = json.dumps(cell, ensure_ascii=False)
    return text if len(text) <= 60 else f"{text[:60]}…"
