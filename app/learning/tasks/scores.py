"""Computes metrics as scikit-learn does, so that workers can do without its second of start-up."""

import math
from collections.abc import Callable

import numpy as np

from app.learning.scaling import Floats, blocks
from app.learning.tasks.base import Array


def ratio(part: Array, whole: Array) -> Floats:
    """Returns the quotient, or 0 where there is no whole."""
    return np.asarray(np.divide(part, whole, out=np.zeros(np.shape(part)), where=whole > 0))


def logit(share: float) -> float:
    return math.log(share / (1 - share)) if 0 < share < 1 else math.inf if share else -math.inf


def sigmoid(logits: Floats) -> Floats:
    return np.asarray(np.exp(-np.logaddexp(0, -logits.astype(np.float64))))


def cross_entropies(logits: Floats, truth: Array) -> Floats:
    """Returns minus the logarithm of the probability that each row of logits gives its true class."""
    by_class = logits.T.copy()  # NumPy is slow to reduce short rows.
    by_class -= by_class.max(axis=0)
    return np.asarray(np.log(np.exp(by_class).sum(axis=0)) - by_class[truth, np.arange(len(truth))])


def threshold_at(odds: float) -> float:
    """Returns the probability with these odds, to four digits of the rarer side, since people read it."""
    smaller = float(f"{min(odds, 1) / (1 + odds):.4g}")
    return smaller if odds <= 1 else round(1 - smaller, 12)


def confusion_counts(truth: Array, predicted: Array, classes: int) -> Array:
    """Returns for each class how often it was rightly predicted, was true, and was predicted."""
    picked = (truth[truth == predicted], truth, predicted)
    return np.array([np.bincount(each.ravel(), minlength=classes) for each in picked])


def precision_recall_f1(hits: Array, true: Array, predicted: Array) -> dict[str, float]:
    scores = {"precision": (hits, predicted), "recall": (hits, true), "f1": (2 * hits, true + predicted)}
    return {name: float(ratio(*parts)) for name, parts in scores.items()}


def roc_auc(is_positive: Array, scores: Floats) -> float:
    """Returns the chance that a positive row scores above a negative one, a tie counting half."""
    negatives, positives = np.sort(scores[~is_positive]), scores[is_positive]
    below = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(below.mean() / 2 / len(negatives))


def regression_metrics(truth: Floats, predicted: Floats) -> dict[str, float]:
    """Returns the scores of arrays with a column for each target. R² is the mean of theirs."""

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


def class_trials(counts: Array, positive: int) -> dict[str, float]:
    """Returns how many rows each share rests on, at least. Recall rests on the positive ones alone."""
    hits, true, predicted = counts
    either = (true + predicted) / 2
    trials = {"accuracy": int(true.sum()), "balanced_accuracy": _trials_of_mean(hits, true)}
    if len(true) > 2:
        return trials | {"f1": _trials_of_mean(hits, either)}
    by_class = {"recall": true, "precision": predicted, "f1": either}
    # It is 0 where a class is absent, and neither of these then says anything.
    harmonic_mean = float(2 * true.prod(dtype=float) / true.sum())
    trials |= {"auc": harmonic_mean} if harmonic_mean else {"auc": 0, "balanced_accuracy": 0}
    return trials | {kind: float(each[positive]) for kind, each in by_class.items()}


def _trials_of_mean(hits: Array, counts: Array) -> float:
    """Returns the trials of one share that is as uncertain as the mean of the classes' shares."""
    hits, counts = hits[counts > 0], counts[counts > 0]
    shares = (hits + 0.5) / (counts + 1)  # A small class that is all right is not certain to be.
    variance = np.mean(shares * (1 - shares) / counts) / len(counts)
    return float(min(counts.sum(), shares.mean() * (1 - shares.mean()) / variance))
