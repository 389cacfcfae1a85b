"""Compares probabilities with how often they came true, in the bins of scikit-learn's `calibration_curve`."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from app.learning.samples import Flags
from app.learning.scaling import Floats


def reliability(parts: Iterable[tuple[Flags, Floats]], bins: int) -> dict[str, Any]:
    """Returns the bins that are not empty, and the expected calibration error."""
    edges, sums = np.linspace(0, 1, bins + 1), np.zeros((3, bins))
    for came_true, probabilities in parts:
        places = np.searchsorted(edges[1:-1], probabilities)
        sums += [np.bincount(places, each, bins) for each in (None, probabilities, came_true)]
    counts, expected, observed = sums
    return {
        "expected_calibration_error": float(np.abs(expected - observed).sum() / counts.sum()),
        "bins": [
            {
                "low": edges[place],
                "high": edges[place + 1],
                "count": int(counts[place]),
                "probability": expected[place] / counts[place],
                "share": observed[place] / counts[place],
            }
            for place in np.flatnonzero(counts)
        ],
    }
