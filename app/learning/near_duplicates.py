"""Finds near duplicates: rows that differ in an input or two, such as the time of an export."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import Column, Rows
from app.data.fingerprints import Keys, cell_keys, combine_keys, isin
from app.data.scanning import seeded_rows

MAX_DIFFERING = 2
_BANDS = 4
_SPARE_BITS = 5  # Independent columns give such a pair in one table of 64 at most.
_BULKY_WEIGHT = 4  # A text, an image or an array stands for several values.
_SAMPLED_ROWS = 20_000
_SMALL_SET = 10
_MAX_SET_SHARE = 0.02
_MAX_TARGET_SPREAD = 0.4


def with_near_duplicates(
    copies: Rows, inputs: Sequence[Column], targets: Sequence[Column], rows: Rows
) -> Rows:
    """Returns `copies`, which numbers the sets of equal `rows` from 0, with those of near copies joined."""
    if len(inputs) < 2:
        return copies
    examples = np.empty(copies.max() + 1, np.int64)
    examples[copies] = rows
    sampled = examples[seeded_rows(range(len(examples)), _SAMPLED_ROWS)]
    samples = [cell_keys(column.take(sampled)) for column in inputs]
    # The most that two rows could agree in. Small counts and flags seldom come to enough.
    rarest = (np.unique(keys, return_counts=True)[1].min() for keys in samples)
    maximum = sum(
        _weight(each) * math.log2(len(sampled) / count) for each, count in zip(inputs, rarest, strict=True)
    )
    if maximum < _needed_bits(examples):
        return copies
    pairs = _beyond_chance(_candidates(inputs, examples), inputs, samples, examples)
    if not pairs.size:
        return copies
    sets = roots_of(pairs, len(examples))
    # A large set is a shop or a site with its many rows, and new rows will be of the same ones.
    is_small = np.bincount(sets)[sets] <= max(_SMALL_SET, _MAX_SET_SHARE * len(examples))
    pairs = pairs[:, is_small[pairs[0]]]
    if not pairs.size or not _share_a_target(examples[pairs], targets, examples):
        return copies
    return np.unique(np.where(is_small, sets, np.arange(len(sets))), return_inverse=True)[1][copies]


def roots_of(links: Rows, count: int) -> Rows:
    """Returns for each of `count` items the lowest one that the two rows of `links` connect it to."""
    roots = np.arange(count)
    while (links := links[:, roots[links[0]] != roots[links[1]]]).size:
        np.minimum.at(roots, roots[links].max(axis=0), roots[links].min(axis=0))
        while (roots != roots[roots]).any():
            roots = roots[roots]
    return roots


def _candidates(inputs: Sequence[Column], rows: Rows) -> Rows:
    """Returns pairs of places in `rows`, a few for each row, that agree in all but two bands of columns."""
    bands = np.zeros((min(_BANDS, len(inputs)), len(rows)), np.uint64)
    for place, column in enumerate(inputs):
        bands[place % _BANDS] = combine_keys(bands[place % _BANDS], cell_keys(column)[rows])

    def found() -> Iterator[Rows]:
        for chosen in combinations(range(len(bands)), max(1, len(bands) - MAX_DIFFERING)):
            keys = combine_keys(bands[chosen[0]], bands[chosen[-1]])
            ordered = np.sort(keys)
            shared = np.flatnonzero(isin(keys, ordered[1:][ordered[1:] == ordered[:-1]]))
            order = shared[np.argsort(keys[shared], kind="stable")]
            yield (order[:-1] * len(rows) + order[1:])[keys[order[:-1]] == keys[order[1:]]]

    codes = np.sort(np.concatenate(list(found())))
    return np.stack(np.divmod(codes[np.diff(codes, prepend=-1) > 0], len(rows)))


def _beyond_chance(pairs: Rows, inputs: Sequence[Column], samples: Sequence[Keys], rows: Rows) -> Rows:
    """Returns the pairs that agree in so many rare values that no two of the rows would by chance."""
    bits, differing = np.zeros(pairs.shape[1]), np.zeros(pairs.shape[1], np.int8)
    for column, sample in zip(inputs, samples, strict=True):
        if not pairs.size:
            break
        keys = cell_keys(column)[rows]
        is_equal = keys[pairs[0]] == keys[pairs[1]]
        agreed = pairs[0, is_equal]
        bits[is_equal] += _weight(column) * _rarity(keys[agreed], sample) * column.present(rows[agreed])
        differing += ~is_equal
        is_near = differing <= MAX_DIFFERING
        pairs, bits, differing = pairs[:, is_near], bits[is_near], differing[is_near]
    return pairs[:, bits >= _needed_bits(rows)]


def _needed_bits(rows: Rows) -> float:
    return 2 * math.log2(len(rows)) + _SPARE_BITS


def _weight(column: Column) -> int:
    return _BULKY_WEIGHT if column.values.ndim > 1 else 1


def _rarity(keys: Keys, sample: Keys) -> NDArray[np.float64]:
    """Returns in bits how unlikely a row is to have each of the keys."""
    values, counts = np.unique(sample, return_counts=True)
    places = np.searchsorted(values, keys) % len(values)
    return np.asarray(np.log2(len(sample) / np.where(values[places] == keys, counts[places], 1)))


def _share_a_target(pairs: Rows, targets: Sequence[Column], rows: Rows) -> bool:
    """Returns whether the pairs' targets are far closer than any two rows'. If not, what differs matters."""
    strangers = np.random.RandomState(0).choice(rows, (2, _SAMPLED_ROWS))

    def is_shared(column: Column) -> bool:
        if column.type == "number":
            near, far = (np.abs(np.subtract(*column.values[each])) for each in (pairs, strangers))
        else:
            keys = cell_keys(column)
            near, far = (np.not_equal(*keys[each]) for each in (pairs, strangers))
        return bool(np.nan_to_num(near).mean() <= _MAX_TARGET_SPREAD * np.nan_to_num(far).mean())

    return not targets or any(map(is_shared, targets))
