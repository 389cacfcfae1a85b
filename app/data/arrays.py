"""Columns from NPZ and IDX files."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import GAP, LARGEST_NUMBER, MOST_CLASSES, Column
from app.data.spelling import clean, sorted_labels
from app.errors import Refusal
from engine.errors import show_shape

IDX_START = re.compile(rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x08]")
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read_idx(file: str, path: Path) -> NDArray[Any]:
    with path.open("rb") as stream:
        _, _, type_code, rank = stream.read(4)
        shape = tuple(int.from_bytes(stream.read(4), "big") for _ in range(rank))
        dtype = np.dtype(_IDX_TYPES[type_code])
        expected, found = 4 + 4 * rank + math.prod(shape) * dtype.itemsize, path.stat().st_size
        if found != expected or 0 in shape:
            raise Refusal(
                f"`{file}` is damaged or cut short: its header gives {show_shape(shape)} values, which take "
                f"{expected:,} bytes, but it has {found:,}."
            )
        return np.fromfile(stream, dtype).reshape(shape)


def stack(name: str, parts: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
    """One array from those of each split."""
    (first_split, first), *others = parts.items()
    for split, part in others:
        if part.shape[1:] != first.shape[1:]:
            raise Refusal(
                f"Each row of `{name}` is {show_shape(first.shape[1:])} in the {first_split} split, but "
                f"{show_shape(part.shape[1:])} in the {split} split."
            )
        if part.dtype != first.dtype and not {part.dtype.kind, first.dtype.kind} <= _compatible(first):
            raise Refusal(
                f"`{name}` is {first.dtype} in the {first_split} split, but {part.dtype} in {split}."
            )
    return np.concatenate(list(parts.values())) if others else first


def _compatible(array: NDArray[Any]) -> set[str]:
    return set("US" if array.dtype.kind in "US" else "biuf")


def array_column(name: str, values: NDArray[Any]) -> Column:
    if values.dtype.kind in "US" and values.ndim == 1:
        return _string_column(name, values)
    if values.dtype.kind not in "biuf" or values.size == 0:
        raise Refusal(
            f"`{name}` is a {show_shape(values.shape)} array of {values.dtype}. "
            "A column is numbers, or one string for each row."
        )
    if values.dtype.kind == "f":
        _check_finite(name, values)
    if values.ndim == 1:
        return Column(name, "number", values.astype(np.float64))
    return Column(name, "array", values.astype(values.dtype.newbyteorder("="), copy=False))


def idx_column(name: str, values: NDArray[Any]) -> Column:
    if values.ndim == 3 and values.dtype == np.uint8:
        return Column(name, "image", values[:, np.newaxis])
    column = array_column(name, values)
    if values.ndim == 1 and values.dtype.kind in "iu" and len(np.unique(values)) <= MOST_CLASSES:
        return column.categorical()
    return column


def _check_finite(name: str, values: NDArray[Any]) -> None:
    with np.errstate(over="ignore"):
        wrong = np.isinf(values) | (np.abs(values) > LARGEST_NUMBER)
    if values.ndim > 1:  # In a column of single numbers, NaN is a gap.
        wrong |= np.isnan(values)
    if wrong.any():
        place = np.unravel_index(wrong.argmax(), values.shape)
        raise Refusal(
            f"`{name}` holds {values[place]} in row {place[0]} (counting from 0), which cannot be learnt. "
            "Replace it, or remove that row."
        )


def _string_column(name: str, values: NDArray[Any]) -> Column:
    distinct, inverse = np.unique(values, return_inverse=True)
    try:
        texts: Sequence[str] = [
            clean(text.decode() if isinstance(text, bytes) else text.encode().decode())
            for text in distinct.tolist()
        ]
    except UnicodeError as error:
        raise Refusal(f"`{name}` holds text that is not UTF-8.") from error
    labels = sorted_labels(set(texts) - {""})
    index = {label: code for code, label in enumerate(labels)}
    codes = np.array([index.get(text, GAP) for text in texts], np.int32)[inverse]
    if len(labels) > MOST_CLASSES:
        return Column.packed(name, "text", (texts[position].encode() for position in inverse))
    return Column(name, "category", codes, labels)
