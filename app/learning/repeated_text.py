"""Finds the rows of prose that repeat other text, wherever the rows were cut and however lines were wrapped.

Texts are compared by their shingles, which are runs of bytes without white space, in lower case.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from app.data.dataset import Column, Rows
from app.data.fingerprints import Keys, combine_keys, isin
from app.learning.samples import Flags

_SHINGLE_BYTES = 96  # About 20 words, which do not recur by chance.
_WORD_BYTES = 8
_KEPT_SHARE = 1 / 16
_MIN_REPEATED_SHARE = 0.2
_ROWS_AT_ONCE = 1024
_WHITE_SPACE = bytes(range(33))
_SCRAMBLER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Shingles:
    keys: Keys
    rows: Rows
    """Holds the row of each key. The keys are in order, and a row has each only once."""
    row_count: int

    @classmethod
    def of(cls, columns: Sequence[Column]) -> Self | None:
        """Returns the shingles of a model's inputs, or None unless those are one column of prose."""
        if len(columns) != 1 or not columns[0].is_prose:
            return None
        count = len(columns[0].values)
        blocks = [range(count)[first : first + _ROWS_AT_ONCE] for first in range(0, count, _ROWS_AT_ONCE)]
        keys, rows = map(np.concatenate, zip(*(_shingles(columns[0], each) for each in blocks), strict=True))
        order = np.argsort(keys, kind="stable")
        keys, rows = keys[order], rows[order]
        is_first = _changes(keys) | _changes(rows)
        return cls(keys[is_first], rows[is_first], count)

    def repeats(self, rows: Rows, others: Rows) -> Flags:
        """Flags the rows of which a good part is also in the `others`."""
        own = self._within(rows)
        return self._has_much(own, isin(self.keys[own], self.keys[self._within(others)]))[rows]

    def repeats_earlier(self, rows: Rows) -> Flags:
        """Flags the rows of which a good part is also in those of them that come before."""
        own = self._within(rows)
        return self._has_much(own, ~_changes(self.keys[own]))[rows]

    def _within(self, rows: Rows) -> Flags:
        return np.asarray(np.bincount(rows, minlength=self.row_count)[self.rows] > 0)

    def _has_much(self, own: Flags, is_found: Flags) -> Flags:
        found, total = (np.bincount(self.rows[own], each, self.row_count) for each in (is_found, None))
        return np.asarray(found > _MIN_REPEATED_SHARE * total)


def with_repeats(columns: Sequence[Column], flags: Flags) -> Flags:
    """Returns flags by row, which are also set where prose repeats that of flagged rows."""
    if not flags.any() or not (shingles := Shingles.of(columns)):
        return flags
    return flags | shingles.repeats(np.arange(len(flags)), np.flatnonzero(flags))


def _shingles(column: Column, rows: range) -> tuple[Keys, Rows]:
    """Returns some shingles' keys and rows. Their first bytes choose them, so copies have the same ones."""
    texts = [column.content(row).translate(None, _WHITE_SPACE).lower() for row in rows]
    stops, joined = np.cumsum([len(each) for each in texts]), b"".join([*texts, bytes(_WORD_BYTES)])
    words = np.ndarray(stops[-1], "<u8", joined, strides=1)
    starts = np.flatnonzero(words * _SCRAMBLER < np.uint64(_KEPT_SHARE * 2**64))
    places = np.searchsorted(stops, starts, "right")
    is_inside = starts + _SHINGLE_BYTES <= stops[places]
    starts = starts[is_inside]
    keys = np.zeros(len(starts), np.uint64)
    for offset in range(0, _SHINGLE_BYTES, _WORD_BYTES):
        keys = combine_keys(keys, words[starts + offset])
    return keys, places[is_inside] + rows.start


def _changes(values: Keys | Rows) -> Flags:
    """Flags the first value, and each that differs from the one before."""
    return np.append(np.ones(len(values[:1]), bool), values[1:] != values[:-1])
