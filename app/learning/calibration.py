"""Calibrates probabilities on held-out rows: by a temperature for many classes, and as Platt did for two.

It runs after every epoch, and exports hold it, so it is a few Newton steps in NumPy and not scikit-learn.
"""

import math
from dataclasses import dataclass

import numpy as np

from app.learning.samples import Flags
from app.learning.scaling import Floats, subsample
from engine.kernels.dtypes import Array

MIN_CALIBRATION_ROWS = 20
_MIN_SCALE = 0.02  # Above zero, so that the order of rows and of classes stays the network's.
_PRIOR_PRECISION = 2.0  # of the scale and the shift, around no change
_BINS_PER_LOGIT, _MAX_BINNED_LOGIT = 8, 64
_MAX_VALUES, _MIN_SAMPLED_ROWS = 1 << 16, 2000
_MAX_STEPS, _MAX_HALVINGS = 30, 20
_SETTLED = 0.01  # nats over all the rows


@dataclass(frozen=True)
class Calibration:
    """Turns logits into `scale * logits + shift`. The shift is for the log odds of yes against no."""

    scale: float = 1.0
    shift: float = 0.0

    def __post_init__(self) -> None:
        if not (0 < self.scale < math.inf and math.isfinite(self.shift)):
            raise ValueError("a calibration needs a positive scale and a finite shift")


def calibrate_classes(logits: Floats, truth: Array) -> Calibration | None:
    """Returns the scale that suits rows of logits with these true classes, or None if none is called for."""
    rows = subsample(np.arange(len(truth)), max(_MIN_SAMPLED_ROWS, _MAX_VALUES // logits.shape[1]))
    if len(rows) < MIN_CALIBRATION_ROWS or np.ptp(truth[rows]) == 0:
        return None
    by_class = np.ascontiguousarray(logits[rows].T, np.float64)
    counts = np.arange(len(by_class))[:, np.newaxis] == truth[rows]
    return _fit(by_class[np.newaxis], counts.astype(np.float64))


def calibrate_odds(odds: Floats, is_yes: Flags) -> Calibration | None:
    """Returns the scale and shift that suit log odds of yes, or None if none is called for."""
    if len(odds) < MIN_CALIBRATION_ROWS or is_yes.all() or not is_yes.any():
        return None
    # Narrow bins lose next to nothing, and unlike a sample of the rows they keep all of a rare class.
    odds = odds.ravel()
    bins = ((odds.clip(-_MAX_BINNED_LOGIT, _MAX_BINNED_LOGIT) + _MAX_BINNED_LOGIT) * _BINS_PER_LOGIT).astype(
        int
    )
    sizes = np.bincount(bins)
    sums, yes = (np.bincount(bins, each)[sizes > 0] for each in (odds, is_yes.ravel()))
    sizes = sizes[sizes > 0]
    terms = np.zeros((2, 2, len(sizes)))
    terms[0, 1], terms[1, 1] = sums / sizes, 1
    return _fit(terms, np.stack([sizes - yes, yes]))


def _fit(terms: Floats, counts: Floats) -> Calibration | None:
    """Returns the weights that sum `terms` into the best logits for `counts`, by class and row."""
    unchanged, totals = np.eye(len(terms))[0], counts.sum(axis=0)
    # One row's worth of doubt keeps rows that are all right from asking for certainty.
    doubted = counts + (totals / (len(counts) - 1) - counts * len(counts) / (len(counts) - 1)) / (
        totals.sum() + 2
    )
    best = _newton(terms, doubted, unchanged)
    # As in the James-Stein estimator, what chance alone would gain is taken off: half a nat for each weight.
    gain = np.vdot(counts, _log_shares(terms, best) - _log_shares(terms, unchanged))
    chance = len(terms) / 2
    if not gain > chance:
        return None
    return Calibration(*(unchanged + (1 - chance / gain) * (best - unchanged)).tolist())


def _newton(terms: Floats, counts: Floats, start: Floats) -> Floats:
    """Returns the weights with the least cross-entropy, under a Gaussian prior around `start`."""

    def cost(weights: Floats) -> tuple[float, Floats]:
        logs = _log_shares(terms, weights)
        return float(_PRIOR_PRECISION * np.sum((weights - start) ** 2) / 2 - np.vdot(counts, logs)), logs

    totals, observed = counts.sum(axis=0), np.einsum("tcr,cr->t", terms, counts)
    weights, (least, logs) = start, cost(start)
    for _ in range(_MAX_STEPS):
        weighted = terms * np.exp(logs)
        means = weighted.sum(axis=1)
        gradient = means @ totals - observed + _PRIOR_PRECISION * (weights - start)
        hessian = (np.einsum("tcr,ucr->tur", weighted, terms) - means[:, np.newaxis] * means) @ totals
        step = np.linalg.lstsq(hessian + _PRIOR_PRECISION * np.eye(len(start)), gradient)[0]
        if gradient @ step / 2 < _SETTLED:
            break
        # The cost is all but flat where a network is very sure, and a whole step would overshoot.
        step *= min(1, min(0.75 * weights[0], weights[0] - _MIN_SCALE) / step[0]) if step[0] > 0 else 1
        for _ in range(_MAX_HALVINGS):
            if (tried := cost(weights - step))[0] <= least:
                break
            step /= 2
        if not tried[0] < least:
            break
        weights, (least, logs) = weights - step, tried
    return weights


def _log_shares(terms: Floats, weights: Floats) -> Floats:
    logits = np.einsum("t,tcr->cr", weights, terms)
    logits -= logits.max(axis=0)
    return np.asarray(logits - np.log(np.exp(logits).sum(axis=0)))
