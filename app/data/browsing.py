"""Shows a dataset to a person, as rows in JSON and thumbnails of its images and sounds."""

import base64
import colorsys
import wave
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from app.data.audio import Clip, durations
from app.data.boxes import CLASS, boxes_to_json, every_box, size_at
from app.data.dataset import FILE_TYPES, Column, Dataset, Rows
from app.data.images import file_of, for_display, image_at, mask_key, mask_keys
from app.data.scanning import row_chunks
from app.data.spectrograms import draw_clip
from app.data.spelling import clean
from app.errors import NotFound, Refusal
from engine.errors import suggest

VOID_COLOUR = (128, 128, 128)

_MAX_PNG_AREA = 128 * 128
_GOLDEN_TURN = 0.381966
_MAX_DRAWN_SECONDS = 60  # The page knows this too, to place its playhead.
_DRAWN_BANDS = 64
_DRAWN_RATES = (1000, 48_000)
_PLAYED_RATES = (8000, 48_000)


def rows_to_json(dataset: Dataset, rows: Iterable[int], *, images: bool = True) -> list[dict[str, Any]]:
    """Returns rows as `predict` takes them. Without `images`, an image is only its `row`."""
    return [_row_to_json(dataset, int(row), images) for row in rows]


def _row_to_json(dataset: Dataset, row: int, images: bool) -> dict[str, Any]:
    cells = {column.name: _to_json(column, row, images) for column in dataset.columns}
    boxes = next((each for each in dataset.columns if each.type == "boxes" and cells[each.name]), None)
    if boxes and not images:  # A thumbnail does not tell in what pixels the boxes are.
        for column in (each for each in dataset.columns if each.type == "image" and cells[each.name]):
            cells[column.name]["size"] = size_at(boxes, row)
    return cells


def abridged(dataset: Dataset, maximum: int) -> Dataset:
    """Returns the dataset with each longer array cut to its first `maximum` values."""
    columns = [
        replace(each, values=each.values.reshape(len(dataset), -1)[:, :maximum])
        if each.type == "array" and each.values[0].size > maximum
        else each
        for each in dataset.columns
    ]
    return Dataset(columns)


def _to_json(column: Column, row: int, images: bool) -> Any:
    if column.type in FILE_TYPES:
        if not _has_file(column, row):
            return None
        if not images and column.type == "audio":
            return {"row": row, "seconds": float(durations(column, np.array([row]))[0])}
        if not images:
            return {"row": row}
        file = file_of(image_at(column, row)) if column.blob is None else column.content(row)
        return {"base64": base64.b64encode(file).decode()}
    if column.type == "boxes":
        return boxes_to_json(column, row)
    value = column.values[row]
    if column.type == "number":
        return None if np.isnan(value) else int(value) if value.is_integer() else float(value)
    if column.type == "array":
        return value.tolist()
    return column.texts([row])[0] or None


def _has_file(column: Column, row: int) -> bool:
    return column.blob is None or bool(column.present(slice(row, row + 1))[0])


def find_rows(
    dataset: Dataset, split: str | None, match: tuple[str, str] | None, offset: int, limit: int
) -> tuple[Rows, int]:
    """Returns a page of the rows of a split in which a column has a value, and their total number."""
    span = dataset.span(split)
    if match is None:
        return np.array(span[offset : offset + limit], np.int64), len(span)
    column = dataset[clean(match[0])]
    wanted = _stored_value(column, clean(match[1]))
    if column.type == "boxes":
        rows, boxes = every_box(column)
        rows = np.unique(rows[(boxes[:, CLASS] == wanted) & (span.start <= rows) & (rows < span.stop)])
        return rows[offset : offset + limit], len(rows)
    found, total, start = [], 0, span.start
    for chunk in row_chunks(column.values[span.start : span.stop]):
        hits = np.flatnonzero(chunk == wanted)
        found.append(hits[max(0, offset - total) : max(0, offset + limit - total)] + start)
        total, start = total + len(hits), start + len(chunk)
    return np.concatenate(found), total


def _stored_value(column: Column, label: str) -> float:
    if column.type in ("category", "boxes"):
        if label not in column.labels:
            raise Refusal(f"`{column.name}` has no class `{label}`. {suggest(label, column.labels)}")
        return column.labels.index(label)
    if column.type != "number":
        raise Refusal(
            f"Rows are chosen by a category or a number, but `{column.name}` holds {column.contents}."
        )
    try:
        return float(label)
    except ValueError:
        raise Refusal(f"`{column.name}` holds numbers, and `{label}` is not one.") from None


def thumbnail(dataset: Dataset, name: str | None, row: int, size: int) -> tuple[bytes, str]:
    """Returns a file that any browser shows, at most `size` pixels a side, and its media type."""
    column = _image_column(dataset, name)
    if row >= len(dataset) or not _has_file(column, row):
        raise NotFound(f"`{column.name}` has no image in row {row}.")
    if column.type == "audio":
        return file_of(_spectrogram(column, row, size)), "image/png"
    if column.type == "mask":
        mask = image_at(column, row)
        mask.thumbnail((size, size), Image.Resampling.NEAREST, reducing_gap=None)
        return file_of(_coloured(mask, column)), "image/png"
    image = for_display(image_at(column, row, size))
    image.thumbnail((size, size))
    if column.blob is None:
        image = _brightened(image, column)
    form = "PNG" if image.width * image.height <= _MAX_PNG_AREA else "JPEG"
    return file_of(image, form), f"image/{form.lower()}"


def _spectrogram(column: Column, row: int, size: int) -> Image.Image:
    assert column.audio_info is not None
    seconds = min(float(durations(column, np.array([row]))[0]), _MAX_DRAWN_SECONDS)
    rate = int(np.clip(column.audio_info[row, 1], *_DRAWN_RATES))
    return draw_clip(Clip.at(column, row), seconds, rate, min(size, _DRAWN_BANDS), size)


def write_playable(dataset: Dataset, name: str | None, row: int, path: Path) -> None:
    """Writes a row's clip as a WAV file that any browser plays."""
    columns = dataset.columns if name is None else [dataset[clean(name)]]
    if not (column := next((each for each in columns if each.audio_info is not None), None)):
        raise Refusal("The dataset has no sounds." if name is None else f"`{name}` does not hold sounds.")
    if row >= len(dataset) or not _has_file(column, row):
        raise NotFound(f"`{column.name}` has no sound in row {row}.")
    assert column.audio_info is not None
    rate = int(np.clip(column.audio_info[row, 1], *_PLAYED_RATES))
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        for block in Clip.at(column, row).mono(rate):
            file.writeframesraw(
                (block.clip(-1, 1) * np.iinfo(np.int16).max).round().astype(np.int16).tobytes()
            )


def _image_column(dataset: Dataset, name: str | None) -> Column:
    for column in dataset.columns if name is None else [dataset[clean(name)]]:
        if column.type in FILE_TYPES:
            return column
    raise Refusal("The dataset has no images." if name is None else f"`{name}` does not hold images.")


def _brightened(image: Image.Image, column: Column) -> Image.Image:
    """Stretches the levels of arrays that use only the first few, such as 0 to 16, and look black."""
    brightest = int(next(row_chunks(column.values)).max())
    return image.point(lambda level: min(255, level * 255 // brightest)) if 0 < brightest < 64 else image


def class_colour(position: int) -> tuple[int, int, int]:
    """Returns the colour of a mask's class. The first, most often the background, is dark."""
    if position == 0:
        return 24, 24, 27
    hue = (0.58 + (position - 1) * _GOLDEN_TURN) % 1
    red, green, blue = colorsys.hsv_to_rgb(hue, 0.7, 1 - (position - 1) // 8 % 3 * 0.2)
    return round(red * 255), round(green * 255), round(blue * 255)


def _coloured(mask: Image.Image, column: Column) -> Image.Image:
    colours = {mask_key(label): class_colour(position) for position, label in enumerate(column.labels)}
    keys, places = np.unique(mask_keys(mask), return_inverse=True)
    drawn = np.array([colours.get(key, VOID_COLOUR) for key in keys.tolist()], np.uint8)
    return Image.fromarray(drawn[places.reshape(mask.height, mask.width)])
