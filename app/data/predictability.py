"""Tests whether some columns predict flagged rows, by a small tree in which each split must beat chance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import Flags, Floats

_MAX_DEPTH = 4
_LOG_ODDS = 4  # Chance pays for a split in under one search of e^4.
_EXPLAINED_SHARE = 1 / 3  # of the flags' entropy
_FEW_DISTINCT = 64
_FOLDS = 5


@dataclass(frozen=True)
class InputValues:
    """Holds one input's value for each row."""

    values: Floats
    is_ordered: bool = True


def are_predictable(flags: Flags, features: Sequence[InputValues], enough: float = math.inf) -> bool:
    """Returns whether the features remove much doubt about which rows are flagged, or `enough` nats."""
    count = np.count_nonzero(flags)
    if not features or not 2 <= count < len(flags):
        return False
    numbers = [each.values for each in features if each.is_ordered]
    if len(numbers) > 1:
        features = [*features, InputValues(_linear_scores(flags, np.stack(numbers, axis=1)))]
    coded = []
    for feature in features:
        distinct, codes = np.unique(feature.values, return_inverse=True)
        coded.append((codes, feature.is_ordered))
        if feature.is_ordered and 2 < len(distinct) <= _FEW_DISTINCT:
            coded.append((codes, False))
    return bool(
        _gain(flags, coded, _MAX_DEPTH) >= min(enough, _EXPLAINED_SHARE * _entropy(count, len(flags)))
    )


def _linear_scores(flags: Flags, table: Floats) -> Floats:
    """Returns a fit on the columns' ranks, for a slanted boundary. No row's own flag is used."""
    ranks = np.stack([np.searchsorted(np.sort(each), each) for each in table.T], axis=1) / len(table)
    ranks -= ranks.mean(axis=0)
    folds = np.argsort(np.argsort(flags, kind="stable")) % _FOLDS
    scores, products = np.empty(len(flags)), ranks.T @ ranks + np.eye(table.shape[1])
    for fold in range(_FOLDS):
        inside = folds == fold
        own = ranks[inside]
        scores[inside] = own @ np.linalg.solve(products - own.T @ own, ranks[flags & ~inside].sum(axis=0))
    return scores


def _gain(flags: Flags, coded: list[tuple[NDArray[np.intp], bool]], depth: int) -> float:
    """Returns the entropy that the tree removes."""
    if not depth or flags.all() or not flags.any():
        return 0.0
    splits = (_best_split(flags, codes, is_ordered=is_ordered) for codes, is_ordered in coded)
    profit, gain, left = max(splits, key=lambda split: split[0])
    if profit <= _LOG_ODDS + math.log(len(coded)):
        return 0.0
    return gain + sum(
        _gain(flags[side], [(codes[side], is_ordered) for codes, is_ordered in coded], depth - 1)
        for side in (left, ~left)
    )


def _best_split(flags: Flags, codes: NDArray[np.intp], *, is_ordered: bool) -> tuple[float, float, Flags]:
    """Returns the best split's gain less the log of its rivals' number, its gain, and one side's rows."""
    sizes, hits = np.bincount(codes), np.bincount(codes, flags)
    order = np.flatnonzero(sizes)
    if len(order) < 2:
        return 0.0, 0.0, flags
    taken = np.arange(1, len(order))
    costs = np.full(len(taken), math.log(len(taken)))
    if not is_ordered:
        order = order[np.argsort(-hits[order] / sizes[order], kind="stable")]
        costs = np.cumsum(np.log((len(order) + 1 - taken) / taken))
    size, hit, count = np.cumsum(sizes[order])[:-1], np.cumsum(hits[order])[:-1], hits.sum()
    gains = _entropy(count, len(flags)) - _entropy(hit, size) - _entropy(count - hit, len(flags) - size)
    best = int(np.argmax(gains - costs))
    is_left = np.zeros(len(sizes), bool)
    is_left[order[: best + 1]] = True
    return float(gains[best] - costs[best]), float(gains[best]), is_left[codes]


def _entropy(hits: Any, rows: Any) -> Any:
    """Returns the entropy of so many flags among so many rows, in nats."""
    return sum(part * np.log(rows / np.maximum(part, 1)) for part in (hits, rows - hits))
