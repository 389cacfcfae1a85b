"""Defines the strong baseline for tables, which is scikit-learn's boosted trees."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_predict

from app.baselines.linear import Predict, affordable_rows
from app.baselines.sparse_features import fit_sparse
from app.data.dataset import MISSING, SECONDS_PER_DAY, Column, Rows
from app.errors import Refusal
from app.learning.scaling import Floats, subsample
from app.learning.tasks.base import Array

_MAX_CATEGORIES = 255  # scikit-learn's limit
_MAX_CELLS, _MIN_ROWS = 10_000_000, 1000
# The size of the work follows from these and not from a clock, so that the scores are the same each time.
_SECONDS_PER_TREE, _SECONDS_PER_COLUMN, _SECONDS_PER_CELL = 2e-3, 4e-5, 8e-9
_MIN_ROUNDS, _MAX_ROUNDS, _MAX_OVERRUN = 50, 600, 4
_MAX_ROWS_TO_REFIT, _MIN_ROWS_TO_STOP_EARLY = 5000, 100
_INNER_FOLDS = 4
_DATE_PARTS = 5


class Trees:
    """Fits models to some of the given rows, which `rows` then lists.

    Trees cannot split on words or on thousands of classes. They get a linear model's scores for those.
    """

    def __init__(
        self,
        columns: Sequence[Column],
        rows: Rows,
        outcomes: Callable[[Rows], Floats],
        outputs: int,
        seconds: float,
    ) -> None:
        wide = [each for each in columns if each.type == "text" or len(each.labels) > _MAX_CATEGORIES]
        plain = [each for each in columns if each.type != "text"]
        width = sum(_DATE_PARTS if each.type == "date" else each.values[0].size for each in plain)
        width += outputs if wide else 0
        per_tree, fixed = seconds / outputs, _SECONDS_PER_TREE + width * _SECONDS_PER_COLUMN
        if fixed * _MIN_ROUNDS > _MAX_OVERRUN * per_tree:
            raise Refusal(
                f"Boosted trees would take too long for {outputs:,} outputs from {width:,} columns."
            )
        most = max(_MIN_ROWS, int(min(_MAX_CELLS, per_tree / _MIN_ROUNDS / _SECONDS_PER_CELL) / width))
        if wide:
            most = min(most, affordable_rows(wide, rows, outputs * (_INNER_FOLDS + 1), seconds))
        self.rows = rows = subsample(rows, most)
        rounds = per_tree / (fixed + len(rows) * width * _SECONDS_PER_CELL)
        self._rounds = int(np.clip(rounds, _MIN_ROUNDS, _MAX_ROUNDS))

        self._encoders = [_encoder(column, rows) for column in plain]
        parts = [encode(rows) for encode in self._encoders]
        kinds = [
            np.full(part.shape[1], each.type == "category") for each, part in zip(plain, parts, strict=True)
        ]
        if wide and len(rows) >= _INNER_FOLDS:
            (features, encode), wanted = fit_sparse(wide, rows), outcomes(rows)
            # A row's own score would give its target away, so it comes from the other rows.
            folds, model = KFold(_INNER_FOLDS, shuffle=True, random_state=0), Ridge().fit(features, wanted)
            parts.append(cross_val_predict(Ridge(), features, wanted, cv=folds).reshape(len(rows), -1))
            kinds.append(np.zeros(parts[-1].shape[1], bool))
            self._encoders.append(lambda others: model.predict(encode(others)).reshape(len(others), -1))
        self._features, self._is_category = np.hstack(parts, dtype=np.float64), np.concatenate(kinds)
        self._features[:, np.isnan(self._features).all(axis=0)] = 0  # An empty column cannot be binned.

    def encode(self, rows: Rows) -> Floats:
        return np.hstack([encode(rows) for encode in self._encoders], dtype=np.float64)

    def fit_classes(self, truth: Array) -> Predict:
        """Returns a model of the logits of two classes or more, which are numbered without gaps."""
        model = self._fit(HistGradientBoostingClassifier, truth, np.unique(truth, return_index=True)[1])
        if truth.max() > 1:
            return model.decision_function  # type: ignore[no-any-return]
        return lambda features: np.outer(model.decision_function(features), [0, 1])

    def fit_numbers(self, values: Floats) -> Predict:
        # scikit-learn's tolerances are absolute, and its gradients are float32.
        centre, spread = values.mean(), values.std() or 1.0
        model = self._fit(HistGradientBoostingRegressor, (values - centre) / spread, np.zeros(0, np.int64))
        return lambda features: model.predict(features)[:, np.newaxis] * spread + centre

    def _fit(self, kind: Any, wanted: Array, needed: Rows) -> Any:
        """Returns trees that stop early on a part of their own rows, which has none of those `needed`."""
        features, count = self._features, len(wanted)
        make = partial(
            kind,
            learning_rate=float(np.clip(15 / self._rounds, 0.05, 0.2)),
            min_samples_leaf=int(np.clip(count // 50, 2, 20)),
            l2_regularization=1.0,
            max_features=0.5,
            categorical_features=self._is_category,
            random_state=0,
        )
        is_held = np.random.default_rng(0).permutation(count) < count // 8
        is_held[needed] = False
        if count < _MIN_ROWS_TO_STOP_EARLY or not is_held.any():
            return make(max_iter=_MIN_ROUNDS, early_stopping=False).fit(features, wanted)
        model = make(max_iter=self._rounds, early_stopping=True, n_iter_no_change=20)
        model.fit(features[~is_held], wanted[~is_held], X_val=features[is_held], y_val=wanted[is_held])
        if count > _MAX_ROWS_TO_REFIT:
            return model
        rounds = max(1, int(model.validation_score_.argmax()))
        return make(max_iter=rounds, early_stopping=False).fit(features, wanted)


def _encoder(column: Column, rows: Rows) -> Callable[[Rows], Floats]:
    """Returns the function that gives a column's features for any rows. A missing value is NaN."""
    if column.type == "date":
        return lambda others: _date_parts(column.values[others])
    if column.type != "category":
        return lambda others: column.values[others].reshape(len(others), -1)
    codes, counts = np.unique(column.values[rows], return_counts=True)
    commonest = codes[np.argsort(-counts, kind="stable")][:_MAX_CATEGORIES]
    numbers = np.full(len(column.labels) + 1, np.nan)
    numbers[commonest] = np.arange(len(commonest))
    numbers[MISSING] = np.nan
    return lambda others: numbers[column.values[others], np.newaxis]


def _date_parts(seconds: Floats) -> Floats:
    """Returns the time itself, the day of the year, of the month and of the week, and the time of day."""
    days = seconds // SECONDS_PER_DAY
    dates = np.nan_to_num(days).astype(np.int64).astype("datetime64[D]")
    year, month = (dates.astype(f"datetime64[{unit}]").astype("datetime64[D]").astype(float) for unit in "YM")
    return np.stack([seconds, days - year, days - month, (days + 3) % 7, seconds % SECONDS_PER_DAY], axis=1)
