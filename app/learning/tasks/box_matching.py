"""Matches found boxes with true ones, and computes average precision, as pycocotools does."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from app.data.boxes import CLASS
from app.learning.tasks.base import Array
from app.learning.tasks.box_decoding import SCORE, areas, ious, overlaps
from app.learning.tasks.scores import ratio

IOUS = np.linspace(0.5, 0.95, 10)
MAX_SCORED = 100
"""Average precision takes only so many boxes of one class in one image."""
MATCH = 6
"""This field of a matched box has the index of the true box that it finds at an IoU of 0.5."""
FALSE, IGNORED = -1, -2
"""These stand for that index where it finds none, and where it lies in an ignored region."""

# These two fields have a bit for each of IOUS.
_HITS, _COUNTED, _FIELDS = 7, 8, 9
_BITS = 1 << np.arange(len(IOUS))
_RECALLS = np.linspace(0, 1, 101)
_PADDING = -1


def summary_row(found: Array, truth: Array, ignored: Array, classes: int, limit: int) -> Array:
    """Returns one image's count of true boxes by class, and then its matched boxes, padded to `limit`."""
    matches, rows = _matches(found, truth, ignored), np.full((limit, _FIELDS), _PADDING, np.float64)
    is_counted = matches != IGNORED
    for label in np.flatnonzero(np.bincount(found[:, CLASS].astype(int)) > MAX_SCORED):
        is_counted[np.flatnonzero(found[:, CLASS] == label)[MAX_SCORED:]] = False
    rows[: len(found)] = np.column_stack([found, matches[:, 0], (matches >= 0) @ _BITS, is_counted @ _BITS])
    return np.concatenate([np.bincount(truth[:, CLASS].astype(int), minlength=classes), rows.reshape(-1)])


def _matches(found: Array, truth: Array, ignored: Array) -> Array:
    """Returns for each found box and each of IOUS the true box that it takes, or FALSE or IGNORED."""
    covered = ratio(overlaps(found, ignored).max(axis=1, initial=0), areas(found))
    matches = np.where(covered[:, np.newaxis] >= IOUS, IGNORED, FALSE)
    # Of true boxes that fit equally, pycocotools takes the last.
    fits, is_free = ious(found, truth[::-1]), np.ones((len(IOUS), len(truth)), bool)
    for place in np.flatnonzero(fits.max(axis=1, initial=0) >= IOUS[0]):
        free_fits = np.where(is_free, fits[place], 0)
        levels = np.flatnonzero(free_fits.max(axis=1) >= IOUS)
        best = free_fits.argmax(axis=1)[levels]
        is_free[levels, best], matches[place, levels] = False, len(truth) - 1 - best
    return matches


@dataclass(frozen=True)
class Matches:
    """Holds the matched boxes of some images, in the images' order."""

    true_counts: Array
    """Counts the true boxes by image and class."""
    boxes: Array
    images: Array
    """Holds the index of each box's image."""

    @classmethod
    def of(cls, summary: Array, classes: int, threshold: float = 0.0) -> Self:
        """Reads rows that `summary_row` made, and keeps the boxes from this score on."""
        padded = summary[:, classes:].reshape(len(summary), (summary.shape[1] - classes) // _FIELDS, _FIELDS)
        images, places = np.nonzero(padded[:, :, SCORE] >= threshold)
        return cls(summary[:, :classes].astype(np.int64), padded[images, places], images)

    def counts(self) -> Array:
        """Returns by image and class how many boxes were found, were true, and were predicted."""
        keys = self.images * self.true_counts.shape[1] + self.boxes[:, CLASS].astype(np.int64)
        found, predicted = (
            np.bincount(keys[flags], minlength=self.true_counts.size).reshape(self.true_counts.shape)
            for flags in (self.boxes[:, MATCH] >= 0, self.boxes[:, MATCH] != IGNORED)
        )
        return np.stack([found, self.true_counts, predicted])

    def average_precisions(self) -> Array:
        """Returns the AP of each class at each of IOUS. A class with no true box has NaN."""
        totals = self.true_counts.sum(axis=0)
        ranked = self.boxes[np.lexsort((-self.boxes[:, SCORE], self.boxes[:, CLASS]))]
        by_class = np.split(ranked, np.searchsorted(ranked[:, CLASS], np.arange(1, len(totals))))
        precisions = np.full((len(totals), len(IOUS)), np.nan)
        for label in np.flatnonzero(totals):
            hits, counted = by_class[label][:, [_HITS, _COUNTED]].astype(np.int64).T
            precisions[label] = [_area(hits[counted & bit > 0] & bit > 0, totals[label]) for bit in _BITS]
        return precisions

    def best_threshold(self, choices: Array) -> float:
        """Returns the choice at which the F1 of all boxes together is highest."""
        scores, matches = self.boxes[:, SCORE], self.boxes[:, MATCH]
        found, predicted = (
            np.count_nonzero(scores[flags, np.newaxis] >= choices, axis=0)
            for flags in (matches >= 0, matches != IGNORED)
        )
        return float(choices[ratio(found, predicted + self.true_counts.sum()).argmax()])


def _area(is_hit: Array, total: int) -> float:
    """Returns the mean, over 101 recalls, of the best precision at that recall or more."""
    ranks = np.flatnonzero(is_hit) + 1
    hits = np.arange(1, len(ranks) + 1)
    best = np.maximum.accumulate(np.append(hits / ranks, 0)[::-1])[::-1]
    return float(best[np.searchsorted(hits / total, _RECALLS)].mean())
