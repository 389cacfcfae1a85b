"""Deals samples into the folds of a cross-validation. Folds count from 1, and 0 is never held out."""

import heapq

import numpy as np

from app.data.dataset import Rows
from app.learning.splits import Moments


def balanced_folds(sizes: Rows, classes: Rows, folds: int, random: np.random.RandomState) -> Rows:
    """Returns a fold for each set of rows, so that the folds have about as many rows of each class."""
    order = random.permutation(len(sizes))
    order = order[np.lexsort([-sizes[order], classes[order]])]
    loads, dealt = [(0, fold + 1) for fold in range(folds)], []
    for size in sizes[order].tolist():
        load, fold = loads[0]
        heapq.heapreplace(loads, (load + size, fold))
        dealt.append(fold)
    numbers = np.empty(len(sizes), np.int64)
    numbers[order] = dealt
    return numbers


def latest_periods(moments: Moments, count: int, folds: int) -> Rows:
    """Returns each sample's period, of `folds` that hold about the latest `count` samples together.

    No moment is divided, and each period has one at least. There must be more distinct moments than folds.
    """
    distinct, places = np.unique(moments, return_inverse=True)
    steps = np.arange(folds)
    starts = np.sort(places)[len(places) - count + steps * count // folds]
    spare = np.clip(starts - steps, 1, len(distinct) - folds)
    return np.searchsorted(np.minimum.accumulate(spare[::-1])[::-1] + steps, places, "right")
