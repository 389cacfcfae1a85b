"""Computes precision and recall, by class and by threshold. They agree with scikit-learn's."""

from typing import Any

import numpy as np

from app.learning.samples import Flags
from app.learning.scaling import Floats
from app.learning.tasks.base import Array
from app.learning.tasks.scores import logit, ratio, roc_auc, sigmoid

Json = dict[str, Any]

_HUNDREDTHS = np.arange(101) / 100


def class_scores(classes: tuple[str, ...], counts: Array) -> list[Json]:
    hits, true, predicted = counts
    return _records(
        label=np.array(classes, object),
        actual=true,
        predicted=predicted,
        correct=hits,
        precision=ratio(hits, predicted),
        recall=ratio(hits, true),
        f1=ratio(2 * hits, true + predicted),
        iou=ratio(hits, true + predicted - hits),
    )


def confusion_cells(cells: Array) -> list[list[int]]:
    """Returns the cells of a confusion matrix, the fullest first."""
    return list(cells[np.argsort(-cells[:, 2], kind="stable")].tolist())


def curves(is_positive: Flags, odds: Floats, max_points: int) -> Json:
    """Returns the ROC and precision-recall curves, by log odds, as probabilities would round into ties."""
    positives, negatives = np.sort(odds[is_positive]), np.sort(odds[~is_positive])

    def from_cuts(cuts: Floats) -> list[Array]:
        return [len(each) - np.searchsorted(each, cuts) for each in (positives, negatives)]

    def points(thresholds: Floats, hits: Array, false: Array) -> list[Json]:
        return _records(
            threshold=thresholds,
            true_positives=hits,
            false_positives=false,
            precision=ratio(hits, hits + false),
            recall=hits / max(1, len(positives)),
            false_positive_rate=false / max(1, len(negatives)),
        )

    cuts = np.unique(odds)[::-1]
    hits, false = from_cuts(cuts)
    shown = _spaced(hits / max(1, len(positives)) + false / max(1, len(negatives)), max_points)
    steps = np.array([logit(each) for each in _HUNDREDTHS], odds.dtype)
    gains = np.diff(hits, prepend=0) * hits / (hits + false)
    return {
        "positives": len(positives),
        "negatives": len(negatives),
        "auc": roc_auc(is_positive, odds) if len(positives) and len(negatives) else None,
        "average_precision": float(gains.sum() / len(positives)) if len(positives) else None,
        "points": points(sigmoid(cuts[shown]), hits[shown], false[shown]),
        "steps": points(_HUNDREDTHS, *from_cuts(steps)),
    }


def _spaced(distances: Floats, maximum: int) -> Array:
    """Picks points evenly along the ROC curve, so that a rare class keeps half of them."""
    if len(distances) <= maximum:
        return np.arange(len(distances))
    return np.unique(np.searchsorted(distances, np.linspace(distances[0], distances[-1], maximum)))


def _records(**columns: Array) -> list[Json]:
    rows = zip(*(each.tolist() for each in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]
