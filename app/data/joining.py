"""Joins a dataset and some more rows of the same columns into one, split by split."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from app.common.disk import mapped_array
from app.data.boxes import with_labels
from app.data.dataset import MISSING, NO_TABLE, SPLITS, Column, Dataset, Origins, Rows
from app.data.images import mask_key
from app.data.scanning import release_pages, row_chunks
from app.data.spelling import sorted_labels
from app.errors import Refusal
from app.limits import CATEGORIES

_ALIGNMENT = 64
_VALUES_AT_ONCE = 1 << 20


class RowChoice(NamedTuple):
    """Holds the rows that a split takes from the old dataset, and those from the new one that follow."""

    old: Rows
    new: Rows


def join(old: Dataset, new: Dataset, splits: Mapping[str | None, RowChoice], scratch: Path) -> Dataset:
    """Returns the chosen rows of two datasets whose columns have the same order, names and types."""
    names = [name for name in (None, *SPLITS) if name in splits]
    # Each row's number among the old rows followed by the new.
    order = np.concatenate(
        [rows for name in names for rows in (splits[name].old, len(old) + splits[name].new)]
    )
    pairs = list(zip(old.columns, new.columns, strict=True))
    arena = _Arena(sum(_room(*pair, len(order)) for pair in pairs), scratch)
    columns = [_joined(*pair, order, arena) for pair in pairs]
    sizes = {name: size for name in names if name and (size := sum(map(len, splits[name])))}
    return Dataset(columns, sizes, gap_rules=old.gap_rules, origins=_origins(old, new, order))


class _Arena:
    """Hands out arrays from one file, since each mapping holds a file open and columns may be thousands."""

    def __init__(self, size: int, scratch: Path) -> None:
        self._free = mapped_array((size,), np.uint8, scratch)

    def array(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        array: NDArray[Any] = np.ndarray(shape, dtype, self._free)
        self._free = self._free[array.nbytes + -array.nbytes % _ALIGNMENT :]
        return array


def _room(old: Column, new: Column, rows: int) -> int:
    cell = math.prod(old.values.shape[1:]) * np.result_type(old.values, new.values).itemsize
    blobs = sum(len(each.blob) for each in (old, new) if each.blob is not None)
    return rows * cell + blobs + 2 * _ALIGNMENT


def _joined(old: Column, new: Column, order: Rows, arena: _Arena) -> Column:
    if old.type == "category":
        old, new = _with_shared_labels(old, new)
    elif old.type == "boxes":
        labels = sorted_labels({*old.labels, *new.labels})
        old, new = (with_labels(each, each.labels, labels) for each in (old, new))
    elif old.type == "mask":
        old = _with_mask_classes(old, new)
    if old.blob is not None:
        old, new = _with_shared_blob(old, new, order[order >= len(old.values)] - len(old.values), arena)
    values = arena.array((len(order), *old.values.shape[1:]), np.result_type(old.values, new.values))
    step, count = max(1, _VALUES_AT_ONCE // max(1, old.values[0].size)), len(old.values)
    for start in range(0, len(order), step):
        rows, block = order[start : start + step], values[start : start + step]
        block[rows < count] = old.values[rows[rows < count]]
        block[rows >= count] = new.values[rows[rows >= count] - count]
        release_pages(old.values)
        release_pages(values)
    offsets = keys = info = None
    if old.offsets is not None or new.offsets is not None:
        zones = [np.full(len(x.values), np.nan) if x.offsets is None else x.offsets for x in (old, new)]
        offsets = np.concatenate(zones)[order]
    if old.keys is not None and new.keys is not None:
        keys = np.concatenate([old.keys, new.keys])[order]
    if old.audio_info is not None and new.audio_info is not None:
        info = np.concatenate([old.audio_info, new.audio_info])[order]
    shape = old.usual_shape
    if old.type == "image" and shape:  # One colour image among grey ones makes them all colour, as on import.
        shape = (max(shape[0], new.usual_shape[0]), *shape[1:])
    return replace(
        old,
        values=values,
        offsets=offsets,
        keys=keys,
        audio_info=info,
        usual_shape=shape,
        is_8_bit=old.is_8_bit and new.is_8_bit,
        sources=_names([(x.sources, len(x.values)) for x in (old, new)], order),
        ids=_names([(x.ids or x.sources, len(x.values)) for x in (old, new)], order) if old.ids else (),
    )


def _with_shared_labels(old: Column, new: Column) -> tuple[Column, Column]:
    labels = sorted_labels({*old.labels, *new.labels})
    if len(labels) > max(CATEGORIES.maximum, len(old.labels)):
        raise Refusal(CATEGORIES.passed(f"With the new rows, `{old.name}` is", "Retype it as `text` first."))
    codes = {label: code for code, label in enumerate(labels)}

    def recoded(column: Column) -> Column:
        # The extra entry at the end is the one that MISSING, being -1, picks.
        lookup = np.array([*map(codes.__getitem__, column.labels), MISSING], column.values.dtype)
        return replace(column, values=lookup[column.values], labels=labels)

    return recoded(old), recoded(new)


def _with_mask_classes(old: Column, new: Column) -> Column:
    """Returns the old masks with the classes of both. A pixel holds its class's own key, and so stays."""
    drawn = [dict(zip(each.labels, each.colours or each.labels, strict=True)) for each in (old, new)]
    by_colour = {colour: label for label, colour in drawn[0].items()}
    for label, colour in drawn[1].items():
        is_redrawn = bool(old.colours and new.colours) and drawn[0].get(label, colour) != colour
        if is_redrawn or (label not in drawn[0] and colour in by_colour):
            raise Refusal(
                f"The new masks of `{old.name}` number or colour their classes in another way than the "
                "dataset's. Save them in the same mode, with the same palette."
            )
    colours = drawn[1] | drawn[0]
    labels = tuple(sorted(colours.keys() - set(old.spelling.gaps), key=mask_key))
    return replace(old, labels=labels, colours=tuple(map(colours.__getitem__, labels)) if old.colours else ())


def _with_shared_blob(old: Column, new: Column, kept: Rows, arena: _Arena) -> tuple[Column, Column]:
    """Returns both columns over one blob, which has only the `kept` cells of the new one."""
    assert old.blob is not None
    assert new.blob is not None
    spans = np.asarray(new.values[kept])
    sizes = spans[:, 1] - spans[:, 0]
    blob, done = arena.array((len(old.blob) + int(sizes.sum()),), np.uint8), 0
    # Cells that lie one after another are copied together.
    runs = np.split(spans, np.flatnonzero(spans[1:, 0] != spans[:-1, 1]) + 1)
    for source in (old.blob, *(new.blob[run[0, 0] : run[-1, 1]] for run in runs)):
        for chunk in row_chunks(source):
            blob[done : done + len(chunk)] = chunk
            done += len(chunk)
        release_pages(source)
    moved, stops = np.zeros_like(new.values), len(old.blob) + np.cumsum(sizes)
    moved[kept] = np.stack([stops - sizes, stops], axis=1)
    return replace(old, blob=blob), replace(new, values=moved, blob=blob)


def _names(parts: Sequence[tuple[tuple[str, ...], int]], order: Rows) -> tuple[str, ...]:
    if not any(names for names, _ in parts):
        return ()
    joined = list(chain.from_iterable(names or [""] * count for names, count in parts))
    return tuple(map(joined.__getitem__, order.tolist()))


def _origins(old: Dataset, new: Dataset, order: Rows) -> Origins | None:
    if old.origins is None and new.origins is None:
        return None
    first, second = (
        each.origins or Origins((), (), np.tile(np.array([NO_TABLE, 0], np.int32), (len(each), 1)))
        for each in (old, new)
    )
    places = np.concatenate([first.places, second.places])
    files = places[len(old) :, 0]
    files[files != NO_TABLE] += len(first.files)
    return Origins(first.files + second.files, first.units + second.units, places[order])
