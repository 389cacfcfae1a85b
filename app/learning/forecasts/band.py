"""Fits the 80% band of a forecast to its errors on held-out windows."""

import numpy as np

from app.data.dataset import Rows
from app.learning.prediction_interval import COVERAGE
from app.learning.scaling import Floats

MIN_REACH = 0.05  # of the anchor's mean error
POINT_REACH = 1.6  # This many mean errors hold 80% of normal ones.
_PRIOR_ROWS, _PRIOR_HORIZONS = 30, 10


def _stretch_for(needed: Floats, rows: int, horizon: int) -> float:
    """Returns the factor by which a band holds 80% of some errors, given the one that each of them needs.

    Overlapping windows repeat their errors, so the evidence is that of the `rows` that they forecast.
    """
    found = float(np.quantile(needed, min(1.0, COVERAGE * (rows + 1) / rows)))
    # A few calm rows are no reason to narrow it.
    prior = _PRIOR_ROWS + _PRIOR_HORIZONS * horizon
    return max(found, (rows * found + prior) / (rows + prior))


def fit_band(errors: Floats, below: Floats, above: Floats, rows: int, horizon: int) -> tuple[float, float]:
    """Returns a band's least reach and its stretch. Errors and reaches are in the anchor's mean errors.

    Quantiles that have hardly been trained are noise, which a stretch would only magnify. A floor under
    them evens that out, and is kept if it gives the better interval score.
    """
    if not errors.size:
        return MIN_REACH, 1.0
    scored = []
    for least in (MIN_REACH, POINT_REACH):
        down, up = np.maximum(below, least), np.maximum(above, least)
        stretch = _stretch_for(np.maximum(-errors / down, errors / up), rows, horizon)
        misses = np.maximum(-errors - stretch * down, errors - stretch * up).clip(min=0)
        scored.append((np.mean(stretch * (down + up) + 2 / (1 - COVERAGE) * misses), least, stretch))
    return min(scored)[1:]


def short_history_stretch(rows: Rows, enough: int) -> Floats:
    """Returns how much wider a band is for histories that have fewer than `enough` rows.

    Only part of an error comes from the history, so it grows more slowly than a mean's standard error does.
    """
    return np.asarray(np.cbrt(np.maximum(enough / rows, 1)))
