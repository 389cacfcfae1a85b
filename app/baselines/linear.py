"""Defines the strong baseline for text, which is a linear model on TF-IDF."""

from collections.abc import Callable, Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge

from app.baselines.sparse_features import fit_sparse, terms_per_row
from app.data.dataset import Column, Rows
from app.learning.scaling import Floats, subsample
from app.learning.tasks.base import Array

Predict = Callable[[Array], Floats]
"""Gives a row of results for each row of features."""

_MAX_TERMS = 12_000_000  # in memory at once
_SECONDS_PER_TERM, _SECONDS_PER_TERM_AND_OUTPUT = 1.5e-6, 3e-8
_MIN_ROWS = 1000
_INVERSE_PENALTY = 10.0
_TOLERANCE = 0.1  # liblinear's own default for the dual problem. scikit-learn's suits the primal one.


def affordable_rows(columns: Sequence[Column], rows: Rows, fits: int, seconds: float) -> int:
    """Returns how many rows a linear model can be fitted to so many times, in about that long."""
    terms = min(_MAX_TERMS, seconds / (_SECONDS_PER_TERM + fits * _SECONDS_PER_TERM_AND_OUTPUT))
    return max(_MIN_ROWS, int(terms / terms_per_row(columns, rows)))


class Linear:
    """Fits models to some of the given rows, which `rows` then lists."""

    def __init__(self, columns: Sequence[Column], rows: Rows, outputs: int, seconds: float) -> None:
        self.rows = subsample(rows, affordable_rows(columns, rows, outputs, seconds))
        self._features, self.encode = fit_sparse(columns, self.rows)

    def fit_classes(self, truth: Array) -> Predict:
        """Returns a model of the logits of two classes or more, which are numbered without gaps."""
        # One against the rest takes a fraction of the time and the memory of a multinomial fit.
        count = truth.max() + 1
        weights, biases = np.zeros((self._features.shape[1], count), np.float32), np.zeros(count)
        for place in range(count) if count > 2 else [1]:
            model = LogisticRegression(
                C=_INVERSE_PENALTY, solver="liblinear", dual=True, tol=_TOLERANCE, random_state=0
            )
            model.fit(self._features, truth == place)
            weights[:, place], biases[place] = model.coef_[0], model.intercept_[0]
        return lambda features: features.astype(np.float32) @ weights + biases

    def fit_numbers(self, values: Floats) -> Predict:
        model = Ridge().fit(self._features, values)
        return lambda features: model.predict(features).reshape(-1, 1)
