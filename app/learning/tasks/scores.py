"""The arithmetic of metrics, which agrees with scikit-learn's. Workers do without its second of start-up."""

import math
from collections.abc import Callable

import numpy as np

from app.learning.scaling import Floats, blocks
from app.learning.tasks.base import Array


def ratio(part: Array, whole: Array) -> Floats:
    """0 where there is no whole."""
    return np.asarray(np.divide(part, whole, out=np.zeros(np.shape(part)), where=whole > 0))


def logit(share: float) -> float:
    return math.log(share / (1 - share)) if 0 < share < 1 else math.inf if share else -math.inf


def sigmoid(logits: Floats) -> Floats:
    return np.asarray(np.exp(-np.logaddexp(0, -logits.astype(np.float64))))


def threshold_at(odds: float) -> float:
    """Returns the probability with these odds, to four digits of the rarer side, since people read it."""
    smaller = float(f"{min(odds, 1) / (1 + odds):.4g}")
    return smaller if odds <= 1 else round(1 - smaller, 12)


def class_counts(truth: Array, predicted: Array, classes: int) -> Array:
    """For each class: how often it was rightly predicted, how often it was true, how often predicted."""
    picked = (truth[truth == predicted], truth, predicted)
    return np.array([np.bincount(each.ravel(), minlength=classes) for each in picked])


def precision_recall_f1(hits: Array, true: Array, predicted: Array) -> dict[str, float]:
    scores = {"precision": (hits, predicted), "recall": (hits, true), "f1": (2 * hits, true + predicted)}
    return {name: float(ratio(*parts)) for name, parts in scores.items()}


def area_under_roc(is_positive: Array, scores: Floats) -> float:
    """The chance that a positive row scores above a negative one, a tie counting half."""
    negatives, positives = np.sort(scores[~is_positive]), scores[is_positive]
    below = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(below.mean() / 2 / len(negatives))


def number_scores(truth: Floats, predicted: Floats) -> dict[str, float]:
    """A column for each target. R² is the mean of theirs."""

    def mean(of: Callable[[slice], Floats]) -> Floats:
        return np.asarray(np.sum([of(block).sum(axis=0) for block in blocks(*truth.shape)], 0) / len(truth))

    centre = mean(lambda block: truth[block] - truth[0])
    spread = mean(lambda block: (truth[block] - truth[0] - centre) ** 2)
    squared = mean(lambda block: (predicted[block] - truth[block]) ** 2)
    # R² is undefined for a constant target; like scikit-learn, give 1 if it is hit and 0 if not.
    unexplained = np.divide(squared, spread, out=(squared > 0).astype(float), where=spread > 0)
    return {
        "rmse": float(np.sqrt(squared.mean())),
        "mae": float(mean(lambda block: np.abs(predicted[block] - truth[block])).mean()),
        "r2": float(1 - unexplained.mean()),
    }
