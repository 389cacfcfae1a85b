"""Gives a column another type where there are no cells of a table to read again."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from app.common.disk import mapped_array
from app.data.dataset import MAX_NUMBER, SCALAR_TYPES, Column, ColumnType, Dataset, Spelling
from app.data.date_column import date_column
from app.data.images import MAX_LEVEL, VOID_LEVEL, file_of, mask_image, to_grey_or_rgb
from app.data.readers.entries import Entry
from app.data.readers.mask_legend import has_void, keys_of, void_note
from app.data.readers.packing import Packer
from app.data.scanning import row_chunks
from app.data.short_years import TRIED_YEARS, first_short_year
from app.data.spelling import NUMBER, to_number
from app.data.tables import TableOptions
from app.data.zones import find_zone
from app.errors import Refusal
from app.limits import CATEGORIES
from engine.errors import show_shape

_CHANNELS = (1, 3, 4)
_MIN_SIDE = 8


def convert_types(dataset: Dataset, types: Mapping[str, ColumnType], packer: Packer) -> Dataset:
    changed = {name: _convert_column(dataset[name], kind, packer) for name, kind in types.items()}
    columns = [changed.get(column.name, column) for column in dataset.columns]
    offers = [
        f"`{column.name}` looks like images, but is kept as an array. To see them, and to resize and "
        "augment them in training, change its type to `image`."
        for column in columns
        if column.name not in types and _looks_like_images(column)
    ]
    return replace(dataset, columns=columns, warnings=[*dataset.warnings, *offers])


def with_void(dataset: Dataset, options: TableOptions) -> Dataset:
    """Returns the dataset with the void levels of its arrays that could be masks."""
    columns, notes = [], []
    for column in dataset.columns:
        void: set[int] = set()
        if column.type == "array" and column.values.dtype.kind in "iu" and column.values.ndim > 2:
            void = keys_of(options.missing_marks(column.name))
            if VOID_LEVEL not in void and not options.keep_labels and _has_void(column):
                void.add(VOID_LEVEL)
                notes.append(void_note(column.name, [VOID_LEVEL]))
        columns.append(
            replace(column, spelling=Spelling(gaps=(*map(str, sorted(void)),))) if void else column
        )
    return replace(dataset, columns=columns, warnings=[*dataset.warnings, *notes])


def _has_void(column: Column) -> bool:
    held = []
    for chunk in row_chunks(column.values):
        if (chunk == VOID_LEVEL - 1).any():  # Most images show here that they are no masks.
            return False
        held.append(np.unique(chunk).tolist())
    return has_void(held)


def _convert_column(column: Column, kind: ColumnType, packer: Packer) -> Column:
    if column.type == kind:
        return column
    if column.type == "array" and column.values.size == len(column.values):
        column = Column(column.name, "number", np.asarray(column.values, np.float64).reshape(-1))
    if column.type in SCALAR_TYPES and kind in SCALAR_TYPES:
        return text_column(column.name, kind, column.texts(range(len(column.values))))
    if (column.type, kind) == ("array", "image"):
        return _as_pixels(column, packer.scratch)
    if (column.type, kind) == ("image", "array") and column.blob is None:
        return replace(column, type="array")
    if (column.type, kind) == ("array", "mask"):
        return _repacked(column.name, kind, _mask_files(column), packer)
    if {column.type, kind} == {"image", "mask"} and column.blob is not None:
        return _repacked(column.name, kind, files_of(column), packer)
    files = "sounds" if kind == "audio" else "images"
    advice = f" Upload the {files} with it." if column.type in SCALAR_TYPES and kind != "array" else ""
    raise Refusal(f"`{column.name}` has the type {column.type}, which cannot become {kind}.{advice}")


def text_column(name: str, kind: ColumnType, texts: Sequence[str]) -> Column:
    """Returns a column of a type, made from texts. An empty text is a missing value."""
    if kind == "text":
        return Column.packed(name, "text", (text.encode() for text in texts))
    distinct = dict.fromkeys(filter(None, texts))
    if kind == "category":
        if len(distinct) > CATEGORIES.maximum:
            raise Refusal(
                CATEGORIES.passed(f"`{name}` has {len(distinct):,} different values,", "Make it `text`.")
            )
        return Column.of_labels(name, texts)
    if kind == "date":
        places = {text: place for place, text in enumerate(["", *distinct])}
        dates, faults = new_date_column(name, list(places))
        for fault in faults.values():
            raise Refusal(f"`{name}` cannot become dates. {fault}")
        return dates.take(np.array([places[text] for text in texts], np.int64))
    for text in distinct:
        if "," in text or not NUMBER["."].fullmatch(text) or abs(to_number(text, ".")) > MAX_NUMBER:
            raise Refusal(f"`{name}` cannot become numbers. `{text[:60]}` is not a number such as 12.5.")
    numbers = {text: to_number(text, ".") for text in distinct}
    return Column(name, kind, np.array([numbers.get(text, np.nan) for text in texts]))


def _channels_first(values: NDArray[Any]) -> NDArray[Any] | None:
    """Returns a view as (rows, channels, height, width), if the shape allows one."""
    if values.ndim == 3:
        return values[:, np.newaxis]
    if values.ndim == 4 and values.shape[3] in _CHANNELS:
        return np.moveaxis(values, 3, 1)
    return values if values.ndim == 4 and values.shape[1] in _CHANNELS else None


def _looks_like_images(column: Column) -> bool:
    if column.type != "array" or column.values.dtype != np.uint8:
        return False
    pixels = _channels_first(column.values)
    return pixels is not None and min(pixels.shape[2:]) >= _MIN_SIDE


def _check_levels(column: Column, maximum: int, what: str) -> None:
    for chunk in row_chunks(column.values):
        if (wrong := (chunk < 0) | (chunk > maximum) | (chunk != np.floor(chunk))).any():
            raise Refusal(
                f"`{column.name}` holds {chunk[wrong][0]}, but {what} are whole numbers "
                f"from 0 to {maximum:,}."
            )


def _as_pixels(column: Column, scratch: Path) -> Column:
    if (source := _channels_first(column.values)) is None:
        raise Refusal(
            f"Each row of `{column.name}` is {show_shape(column.shape)}, but an image is height×width, "
            "with 1, 3 or 4 channels before or after."
        )
    _check_levels(column, 255, "an image's levels")
    rows, channels, *size = source.shape
    pixels = mapped_array((rows, min(channels, 3), *size), np.uint8, scratch)
    if channels < 4:
        pixels[...] = source
    else:
        for row, layers in enumerate(source):
            on_white = to_grey_or_rgb(Image.fromarray(np.moveaxis(layers, 0, -1).astype(np.uint8)), 3)
            pixels[row] = np.moveaxis(np.asarray(on_white), -1, 0)
    return Column(column.name, "image", pixels)


def _mask_files(column: Column) -> Iterator[Entry]:
    source = _channels_first(column.values)
    if source is None or source.shape[1] != 1:
        raise Refusal(
            f"Each row of `{column.name}` is {show_shape(column.shape)}, but a mask is height×width."
        )
    _check_levels(column, MAX_LEVEL, "a mask's classes")
    return (
        Entry.of_content(f"{column.name}[{row}]", 0, partial(_png, source, row)) for row in range(len(source))
    )


def _png(masks: NDArray[Any], row: int) -> bytes:
    return file_of(mask_image(masks[row, 0].astype(np.int32)))


def files_of(column: Column) -> Iterator[Entry | None]:
    """Yields the files that a column keeps, as if they had just been uploaded."""
    for row, (name, (start, stop)) in enumerate(zip(column.sources, column.values.tolist(), strict=True)):
        file = Entry.of_content(name, stop - start, partial(column.content, row))
        yield replace(file, is_audio=column.type == "audio") if stop > start else None


def _repacked(name: str, kind: ColumnType, files: Iterator[Entry | None], packer: Packer) -> Column:
    rows = [[file] for file in files]
    packed = packer._replace(skip_broken=True).pack({name: kind}, rows)
    if len(packed.kept) < len(rows):  # The other columns would no longer match it.
        raise Refusal(f"`{name}` cannot become {kind}s. {packed.warnings[0].partition('. ')[2]}")
    return packed.columns[0]


def new_date_column(name: str, texts: Sequence[str]) -> tuple[Column, dict[int, str]]:
    """Returns a row for each text, and a reason for each place that could not be read."""
    usual, moved = (
        date_column(name, texts, None, Spelling(first_short_year=year))[0] for year in TRIED_YEARS
    )
    zone = None if usual.offsets is None else find_zone(usual.values, usual.offsets)
    first_year = first_short_year(name, [(usual.values, moved.values)])
    return date_column(name, texts, None, Spelling(first_short_year=first_year, zone=zone))
