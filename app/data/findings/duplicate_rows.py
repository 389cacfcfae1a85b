"""Finds held-out rows whose inputs are also in the training split."""

import zlib
from collections.abc import Iterator, Sequence

import numpy as np

from app.data.dataset import Column, Dataset, Rows
from app.data.fingerprints import Keys, combine_keys, identifying_columns, isin
from app.data.scanning import seeded_rows

_MAX_ROWS = 250_000
_MAX_CELLS = 3_000_000
_MAX_READ_CELLS = 100_000
_MAX_READ_BYTES = 200 << 20


def repeated_rows(dataset: Dataset, inputs: Sequence[Column]) -> Iterator[str]:
    if "train" not in dataset.splits or not inputs:
        return
    inputs = identifying_columns(inputs)
    for split in (split for split in dataset.splits if split != "train"):
        repeats, exact = _repeats(inputs, dataset.span("train"), dataset.span(split))
        if len(repeats):
            count = f"{'' if exact else 'At least '}{len(repeats):,} of the {dataset.splits[split]:,}"
            yield (
                f"{count} {split} rows {'are' if len(repeats) > 1 else 'is'} also in the train split "
                f"(see {_place(inputs, repeats[0])}), so {split} scores leave such rows out."
            )


def _repeats(inputs: Sequence[Column], train: range, held_out: range) -> tuple[Rows, bool]:
    """Returns the repeated rows, and whether every row was compared."""
    sides = [seeded_rows(span, min(_MAX_ROWS, _MAX_CELLS // len(inputs))) for span in (train, held_out)]
    exact = [len(rows) for rows in sides] == [len(train), len(held_out)]
    keys = [_quick_keys(inputs, rows) for rows in sides]
    bulky = [column for column in inputs if column.values.ndim > 1]
    if not bulky and np.count_nonzero(np.diff(np.sort(keys[0]))) + 1 < len(keys[0]) / 2:
        return sides[1][:0], exact  # So few combinations are bound to come again.
    # Contents are slow to read, so only those of rows that match in all else are.
    matching = [isin(keys[0], keys[1]), isin(keys[1], keys[0])]
    for side, (rows, matches) in enumerate(zip(sides, matching, strict=True)):
        read = np.flatnonzero(matches)[: _affordable(bulky, rows[matches])]
        exact &= len(read) == matches.sum()
        sides[side], keys[side] = rows[read], keys[side][read]
        for column in bulky:
            keys[side] = combine_keys(keys[side], _checksums(column, sides[side]))
    repeats = sides[1][isin(keys[1], keys[0])]
    return repeats, exact


def _quick_keys(inputs: Sequence[Column], rows: Rows) -> Keys:
    """Returns a key for each row, from its single values and the lengths of its texts and files."""
    keys = np.zeros(len(rows), np.uint64)
    for column in inputs:
        if column.blob is not None:
            keys = combine_keys(keys, np.diff(column.values[rows])[:, 0].astype(np.uint64))
        elif column.values.ndim == 1:
            # One pattern of bits for either zero, and one for any NaN.
            keys = combine_keys(keys, np.fmin(column.values[rows] + 0.0, np.inf).view(np.uint64))
    return keys


def _affordable(bulky: Sequence[Column], rows: Rows) -> int:
    """Returns how many of the rows can be read in a moment."""
    if not bulky:
        return len(rows)
    sizes = np.zeros(len(rows), np.int64)
    for column in bulky:
        sizes += column.values[0].nbytes if column.blob is None else np.diff(column.values[rows])[:, 0]
    return min(_MAX_READ_CELLS // len(bulky), int(np.searchsorted(np.cumsum(sizes), _MAX_READ_BYTES)))


def _checksums(column: Column, rows: Rows) -> Keys:
    """Returns two 32-bit checksums of each cell, since one would match by chance among so many pairs."""
    cells: Iterator[bytes | memoryview]
    if column.blob is None:
        values = np.asarray(column.values)
        cells = (values[row].tobytes() for row in rows.tolist())
    else:
        blob = column.blob.data
        cells = (blob[start:stop] for start, stop in column.values[rows].tolist())
    return np.fromiter((zlib.crc32(cell) << 32 | zlib.adler32(cell) for cell in cells), np.uint64, len(rows))


def _place(inputs: Sequence[Column], row: int) -> str:
    named = (f"`{column.sources[row]}`" for column in inputs if column.sources and column.sources[row])
    return next(named, f"row {row:,}, counting from 0")
