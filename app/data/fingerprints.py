"""Gives each row's content a 64-bit key, and packs sets of keys. Keys are stored: never change them."""

import base64
import hashlib
import math
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from app.data.boxes import CLASS, every_box
from app.data.dataset import FILE_TYPES, Column, Dataset
from app.data.scanning import release_pages, row_chunks, seeded_rows
from app.data.spelling import NUMBER, class_key, to_number

Keys = NDArray[np.uint64]

_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_MAX_NUMBER_LENGTH = 40
_SPARE_BITS = 24  # One other key in 16 million passes for a member of a set.
_SAMPLED_ROWS = 100_000


def row_keys(columns: Sequence[Column]) -> Keys:
    """Returns keys that are equal for rows whose cells are equal."""
    keys = np.zeros(len(columns[0].values), np.uint64)
    for column in columns:
        keys = combine_keys(keys, cell_keys(column))
    return keys


def identifying_columns(inputs: Sequence[Column]) -> list[Column]:
    """Returns the inputs in which two rows must be equal to be copies.

    A table often has a row for each rater or event of a clip, and a network knows the clip again in all.
    """
    if any(each.type == "audio" and not each.missing_count for each in inputs):
        return [each for each in inputs if each.type in FILE_TYPES]
    return list(inputs)


def cell_keys(column: Column) -> Keys:
    """Returns a key for each cell, the same whether `13` is read as a number, a class or a text."""
    if column.keys is not None:
        return np.array(column.keys)
    if column.type == "category":
        # The entry at the end is the one that a missing value, being -1, picks.
        return np.asarray(_word_keys([*column.labels, ""])[column.values])
    if column.type == "boxes":
        return _box_keys(column)
    parts = [np.empty(0, np.uint64)]
    for chunk in row_chunks(column.values):
        parts.append(_chunk_keys(column, chunk))
        release_pages(column.values)
    return np.concatenate(parts)


def with_array_keys(dataset: Dataset) -> Dataset:
    """Returns the dataset with the keys of its arrays, which take about as long to hash as to predict."""
    columns = [
        replace(each, keys=cell_keys(replace(each, keys=None)))
        if each.blob is None and each.values[:1].size > 1
        else each
        for each in dataset.columns
    ]
    return replace(dataset, columns=columns)


def combine_keys(keys: Keys, more: Keys) -> Keys:
    """Returns keys that depend on both, and on their order."""
    keys = keys * _ODD_MULTIPLIER + more + _ODD_MULTIPLIER
    for shift in (32, 29):
        keys ^= keys >> np.uint64(shift)
        keys *= _ODD_MULTIPLIER
    return np.asarray(keys ^ keys >> np.uint64(32))


def numbered(keys: Keys) -> Keys:
    """Returns keys that differ by how many equal ones come before."""
    order = np.argsort(keys, kind="stable")
    numbers = np.empty(len(keys), np.uint64)
    numbers[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return combine_keys(keys, numbers)


def distinct(keys: Keys) -> Keys:
    """Returns each key once, in order. On many keys this is far quicker than `np.unique`."""
    ordered = np.sort(keys)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def isin(keys: Keys, others: Keys) -> NDArray[np.bool_]:
    """Returns for each key whether it is one of the others."""
    found = np.zeros(len(keys), bool)
    if len(others):
        # A search for keys in order stays in the processor's cache.
        order, others = np.argsort(keys), np.sort(others)
        ordered = keys[order]
        found[order] = others[np.searchsorted(others, ordered) % len(others)] == ordered
    return found


def possible_values(column: Column) -> float:
    """Returns how many values one would try to guess a cell: its classes, or the steps of its range."""
    if column.type == "category":
        return max(1, len(column.labels))
    if column.blob is not None or column.values[0].size > 1:
        return math.inf
    values = column.values[seeded_rows(range(len(column.values)), _SAMPLED_ROWS)].astype(np.float64)
    steps = np.diff(np.unique(values[~np.isnan(values)]))
    return 1 + float(steps.sum()) / float(steps.min()) if len(steps) else 1


def _box_keys(column: Column) -> Keys:
    """Returns keys that depend on neither the order of a row's boxes nor the numbers of their classes."""
    rows, boxes = every_box(column)
    each = _word_keys(column.labels)[boxes[:, CLASS].astype(np.int64)]
    for numbers in np.delete(boxes, CLASS, axis=1).T:
        each = combine_keys(each, _number_keys(numbers))
    keys = column.present().astype(np.uint64)
    np.add.at(keys, rows, each)
    return keys


def _chunk_keys(column: Column, chunk: NDArray[Any]) -> Keys:
    if column.blob is not None:
        blob = column.blob.data
        cells = (blob[start:stop] for start, stop in chunk.tolist())
        if column.type == "text":
            return _word_keys(str(cell, "utf-8") for cell in cells)
        return np.fromiter(map(content_key, cells), np.uint64, len(chunk))
    flat = chunk.reshape(len(chunk), -1)
    if flat.shape[1] == 1:
        return _number_keys(flat[:, 0])
    return np.fromiter((content_key(row.data) for row in _canonical(flat)), np.uint64, len(chunk))


def _canonical(numbers: NDArray[Any]) -> NDArray[np.float64]:
    """Returns fractions as a network sees them, in float32, with one pattern of bits for zero and for NaN."""
    exact = numbers.astype(np.float64, order="C")
    if numbers.dtype.kind != "f":
        return exact
    with np.errstate(over="ignore"):
        rounded = np.where(np.abs(exact) >= 1 << 24, exact, exact.astype(np.float32))
    return np.asarray(np.fmin(rounded + 0.0, np.inf), order="C")


def _number_keys(numbers: NDArray[Any]) -> Keys:
    return _canonical(numbers).view(np.uint64)


def _word_keys(cells: Iterable[str]) -> Keys:
    keys, numbers = [], {}
    for place, cell in enumerate(cells):
        if (number := _as_number(cell)) is None:
            keys.append(content_key(class_key(cell).encode()))
        else:
            keys.append(0)
            numbers[place] = number
    result = np.array(keys, np.uint64)
    result[list(numbers)] = _number_keys(np.array(list(numbers.values())))
    return result


def _as_number(cell: str) -> float | None:
    """Returns what a column of numbers or dates would hold for the cell."""
    if not cell:
        return math.nan
    if len(cell) > _MAX_NUMBER_LENGTH or cell[0].isalpha():
        return None
    if NUMBER["."].fullmatch(cell):
        number = to_number(cell, ".")
        return number if abs(number) < 1 << 53 else None  # A longer code would lose digits.
    with suppress(ValueError):
        return datetime.fromisoformat(cell).replace(tzinfo=UTC).timestamp()
    return None


def content_key(content: bytes | memoryview) -> int:
    """Returns the key of a cell that holds these bytes."""
    return digest_key(hashlib.sha256(content).digest())


def digest_key(digest: bytes) -> int:
    """Returns the key of a cell whose bytes have this SHA-256."""
    return int.from_bytes(digest[:8], "little")


@dataclass(frozen=True)
class KeySet:
    """Holds the leading bits of some keys. Its fields are stored in checkpoints."""

    count: int
    bits: int
    packed: str
    """Holds the steps between the sorted keys, a byte of each at a time, deflated and in base64."""

    def __post_init__(self) -> None:
        # Even the coarsest keys take over four bits each, and a character holds six. This bounds `unpacked`.
        if not (0 < self.bits <= 64 and 0 <= self.count <= 2 * len(self.packed)):
            raise ValueError("the keys are not described whole")

    @classmethod
    def of(cls, keys: Keys, spare_bits: int = _SPARE_BITS) -> Self:
        bits = min(64, len(keys).bit_length() + spare_bits)
        kept = distinct(keys >> np.uint64(64 - bits))
        planes = np.diff(kept, prepend=np.uint64(0)).astype("<u8").view(np.uint8).reshape(-1, 8).T
        deflater = zlib.compressobj(strategy=zlib.Z_RLE)
        return cls(
            len(kept), bits, base64.b64encode(deflater.compress(planes.tobytes()) + deflater.flush()).decode()
        )

    def unpacked(self) -> Keys:
        """Returns the keys with their other bits zero. Raises ValueError if they are damaged."""
        try:
            planes = zlib.decompressobj().decompress(base64.b64decode(self.packed), 8 * self.count + 1)
        except zlib.error as error:
            raise ValueError("the keys are damaged") from error
        steps = np.frombuffer(planes, np.uint8).reshape(8, self.count).T.copy().view("<u8")
        return np.cumsum(steps, dtype=np.uint64) << np.uint64(64 - self.bits)

    def coarse(self, spare_bits: int) -> "KeySet":
        """Returns a set that also has about one in `2**spare_bits` of all other keys."""
        is_coarse = self.bits <= self.count.bit_length() + spare_bits + 1
        return self if is_coarse else KeySet.of(self.unpacked(), spare_bits)

    def find(self, keys: Keys) -> tuple[NDArray[np.bool_], int]:
        """Returns which keys are members, and how many members that is. Chance alone finds none."""
        shift = np.uint64(64 - self.bits)
        leading = keys >> shift << shift
        found = isin(leading, self.unpacked())
        members = len(distinct(leading[found]))
        by_chance = len(keys) * self.count / 2**self.bits
        bound = by_chance + 5 * math.sqrt(by_chance) + (2 if by_chance > 1e-3 else 0)
        if members <= bound and members < min(self.count, len(distinct(leading))):
            return np.zeros(len(keys), bool), 0
        return found, members
