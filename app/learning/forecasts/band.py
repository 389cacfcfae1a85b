"""Fits the 80% band of a forecast to its errors on held-out windows."""

import numpy as np

from app.data.dataset import Rows
from app.learning.prediction_interval import COVERAGE
from app.learning.scaling import Floats

MIN_REACH = 0.05  # of the anchor's mean error
POINT_REACH = 1.6  # This many mean errors hold 80% of normal ones.
_PRIOR_ROWS, _PRIOR_HORIZONS = 30, 10


def stretch_for(needed: Floats, rows: int, horizon: int) -> float:
    """Returns the factor by which a band holds 80% of some errors, given the one that each of them needs.

    Overlapping windows repeat their errors, so the evidence is that of the `rows` that they forecast.
    """
    if not needed.size:
        return 1.0
    found = float(np.quantile(needed, min(1.0, COVERAGE * (rows + 1) / rows)))
    # A few calm rows are no reason to narrow it.
    prior = _PRIOR_ROWS + _PRIOR_HORIZONS * horizon
    return max(found, (rows * found + prior) / (rows + prior))


def short_history_stretch(rows: Rows, fewest_trained: int) -> Floats:
    """Returns how much wider a band is for histories that are shorter than any that it was fitted to.

    Only part of an error comes from the history, so it grows more slowly than a mean's standard error does.
    """
    return np.asarray(np.cbrt(np.maximum(fewest_trained / rows, 1)))
