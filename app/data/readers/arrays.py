"""Reads columns from NPY and IDX files. An NPZ is a zip of the first. Their values stay on the disk."""

import math
import tokenize
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from app.common.disk import mapped_array
from app.data.dataset import MAX_CLASSES, MAX_NUMBER, SPLITS, Column, Dataset
from app.data.readers.conversion import text_column
from app.data.readers.entries import Entry, Unpacker
from app.data.readers.naming import split_of, without_split
from app.data.scanning import count_values, row_chunks
from app.data.spelling import clean
from app.data.uploads import ReportProgress
from app.errors import Refusal, listing
from app.limits import COLUMNS
from engine.errors import show_shape

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_YEARS_1_TO_9999 = (-62_135_596_800, 253_402_300_799)


class _Array(NamedTuple):
    source: str
    split: str | None
    column: str
    values: NDArray[Any]
    is_idx: bool = False


def read_arrays(entries: Sequence[Entry], unpacker: Unpacker, progress: ReportProgress) -> Dataset:
    # Each array is mapped, and a column may have one in each split.
    if len(entries) > len(SPLITS) * COLUMNS.maximum:
        raise _too_many_arrays()
    arrays = []
    for index, entry in enumerate(entries):
        progress(index / len(entries) / 2)
        path = unpacker.on_disk(entry).path
        arrays.append(_idx(entry, path) if entry.read(1) == b"\0" else _npy(entry, path))
    by_split = _grouped(_paired(arrays) if all(array.is_idx for array in arrays) else arrays)
    names = dict.fromkeys(array.column for group in by_split.values() for array in group.values())
    if len(names) > COLUMNS.maximum:
        raise _too_many_arrays()
    for split, group in by_split.items():
        _check_split(split, group, names)
    columns = []
    for index, name in enumerate(names):
        progress((1 + index / len(names)) / 2)
        parts = [group[name] for group in by_split.values()]
        columns.append((_idx_column if parts[0].is_idx else _column)(name, _stacked(parts, unpacker.scratch)))
    sizes = {split: len(next(iter(group.values())).values) for split, group in by_split.items()}
    return Dataset(columns, sizes if len(sizes) > 1 else {})


def _too_many_arrays() -> Refusal:
    return Refusal(COLUMNS.passed("Each array is a column, so these are", "Stack them into fewer."))


def _npy(entry: Entry, path: Path) -> _Array:
    stem = entry.parts[-1].removesuffix(".gz").removesuffix(".npy")
    source = stem if entry.archive and not entry.folders else entry.name
    try:
        with path.open("rb") as file:
            read_header = (
                npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
            )
            shape, by_column, dtype = read_header(file)
            offset = file.tell()
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError) as error:
        raise Refusal(f"`{source}` is a damaged NumPy file ({error}).") from error
    if dtype.hasobject:
        raise Refusal(
            f"`{source}` holds pickled Python objects, which can run code and are never loaded. "
            "Save it as numbers or strings, for example with `array.astype(str)`."
        )
    values = _mapped(source, path, dtype, shape, offset, by_column=by_column)
    return _Array(
        source, split_of(f"{'/'.join(entry.folders)}/{stem}"), clean(without_split(stem)) or "x", values
    )


def _idx(entry: Entry, path: Path) -> _Array:
    with path.open("rb") as file:
        _, _, type_code, rank = file.read(4)
        shape = tuple(int.from_bytes(file.read(4), "big") for _ in range(rank))
    values = _mapped(entry.name, path, np.dtype(_IDX_TYPES[type_code]), shape, 4 + 4 * rank)
    return _Array(entry.name, split_of(entry.name), "label" if rank == 1 else "image", values, is_idx=True)


def _mapped(
    source: str,
    path: Path,
    dtype: np.dtype[Any],
    shape: tuple[int, ...],
    offset: int,
    *,
    by_column: bool = False,
) -> NDArray[Any]:
    expected, found = offset + math.prod(shape) * dtype.itemsize, path.stat().st_size
    if found != expected or min(shape, default=0) < 0:
        raise Refusal(
            f"`{source}` is damaged or cut short: its header gives {show_shape(shape)} values, which take "
            f"{expected:,} bytes, but it has {found:,}."
        )
    if not shape or expected == offset:
        raise Refusal(f"`{source}` has no rows of values. Leave it out.")
    return np.memmap(path, dtype, "r", offset, shape, "F" if by_column else "C")


def _paired(arrays: list[_Array]) -> list[_Array]:
    if missing := {"image", "label"} - {array.column for array in arrays}:
        raise Refusal(f"The IDX file of {missing.pop()}s is missing. Upload images and labels together.")
    if len(arrays) == 2:  # A lone pair is simply the data, whatever it is called.
        arrays = [array._replace(split=None) for array in arrays]
    return sorted(arrays, key=lambda array: array.column)


def _grouped(arrays: Sequence[_Array]) -> dict[str, dict[str, _Array]]:
    """Returns the arrays by split ("" where there are none), then by column."""
    if 0 < len(loose := [array.source for array in arrays if array.split is None]) < len(arrays):
        raise Refusal(
            f"{listing(loose)} belongs to no split, but the rest do. Put `train`, `validation` or `test` in "
            "its name, or leave it out."
        )
    groups: dict[str, dict[str, _Array]] = defaultdict(dict)
    for array in arrays:
        if (other := groups[array.split or ""].setdefault(array.column, array)) is not array:
            raise Refusal(
                f"`{other.source}` and `{array.source}` both give `{array.column}`. "
                "Tell them apart with `train`, `validation` or `test` in their names."
            )
    return {split: groups[split] for split in ("", *SPLITS) if split in groups}


def _check_split(split: str, group: dict[str, _Array], names: Iterable[str]) -> None:
    if missing := [name for name in names if name not in group]:
        raise Refusal(f"The {split} split has no {listing(missing)}. Every split needs the same columns.")
    first = next(iter(group.values()))
    for array in group.values():
        if len(array.values) != len(first.values):
            raise Refusal(
                f"`{first.source}` has {len(first.values):,} rows, but `{array.source}` has "
                f"{len(array.values):,}. They must match row for row."
            )


def _stacked(parts: Sequence[_Array], scratch: Path) -> NDArray[Any]:
    """Returns one array from those of each split, row by row and in this machine's byte order."""
    first = parts[0]
    for part in parts[1:]:
        _check_alike(first, part)
    if len(parts) == 1 and first.values.flags.c_contiguous and first.values.dtype.isnative:
        return first.values
    dtype = np.result_type(*(part.values.dtype for part in parts)).newbyteorder("=")
    shape = (sum(len(part.values) for part in parts), *first.values.shape[1:])
    stacked = mapped_array(shape, dtype, scratch)
    return np.concatenate([part.values for part in parts], out=stacked)


def _check_alike(first: _Array, part: _Array) -> None:
    ours, theirs = first.values, part.values
    if ours.shape[1:] != theirs.shape[1:]:
        raise Refusal(
            f"Each row of `{first.column}` is {show_shape(ours.shape[1:])} in the {first.split} split, but "
            f"{show_shape(theirs.shape[1:])} in the {part.split} split."
        )
    kinds = {ours.dtype.kind, theirs.dtype.kind}
    if ours.dtype != theirs.dtype and not any(kinds <= set(family) for family in ("U", "S", "M", "biuf")):
        raise Refusal(
            f"`{first.column}` is {ours.dtype} in the {first.split} split, "
            f"but {theirs.dtype} in {part.split}."
        )


def _column(name: str, values: NDArray[Any]) -> Column:
    if values.dtype.kind in "US" and values.ndim == 1:
        return _string_column(name, values)
    if values.dtype.kind == "M" and values.ndim == 1:
        return _date_column(name, values)
    if values.dtype.kind not in "biuf":
        raise Refusal(
            f"`{name}` is a {show_shape(values.shape)} array of {values.dtype}. "
            "A column is numbers, or one string or date for each row."
        )
    if values.dtype.kind == "f":
        _check_finite(name, values)
    if values.ndim == 1:
        return Column(name, "number", np.asarray(values, np.float64))
    return Column(name, "array", values)


def _idx_column(name: str, values: NDArray[Any]) -> Column:
    if values.ndim == 3 and values.dtype == np.uint8:
        return Column(name, "image", values[:, np.newaxis])
    column = _column(name, values)
    are_classes = values.ndim == 1 and values.dtype.kind in "iu" and count_values(values, MAX_CLASSES)
    return column.categorical() if are_classes else column


def _check_finite(name: str, values: NDArray[Any]) -> None:
    start = 0
    for chunk in row_chunks(values):
        with np.errstate(over="ignore"):
            wrong = np.isinf(chunk) | (np.abs(chunk) > MAX_NUMBER)
        if values.ndim > 1:  # In a column of single numbers, NaN is a missing value.
            wrong |= np.isnan(chunk)
        if wrong.any():
            place = np.unravel_index(wrong.argmax(), chunk.shape)
            raise Refusal(
                f"`{name}` holds {chunk[place]} in row {start + place[0]} (counting from 0), which cannot be "
                "learnt. Replace it, or remove that row."
            )
        start += len(chunk)


def _date_column(name: str, values: NDArray[Any]) -> Column:
    seconds = (values.astype("datetime64[ms]") - np.datetime64(0, "ms")) / np.timedelta64(1, "s")
    if ((seconds < _YEARS_1_TO_9999[0]) | (seconds > _YEARS_1_TO_9999[1])).any():
        raise Refusal(f"`{name}` holds dates outside the years 1 to 9999.")
    return Column(name, "date", np.asarray(seconds))


def _string_column(name: str, values: NDArray[Any]) -> Column:
    try:
        texts = [
            clean((each if isinstance(each, bytes) else each.encode()).decode()) for each in values.tolist()
        ]
    except (UnicodeError, SystemError) as error:
        raise Refusal(f"`{name}` holds text that is not UTF-8.") from error
    are_classes = len(set(texts)) <= min(MAX_CLASSES, max(50, len(texts) / 2))
    return text_column(name, "category" if are_classes else "text", texts)
