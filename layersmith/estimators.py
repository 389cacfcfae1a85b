"""Estimators that follow scikit-learn's conventions, and train the suggested network on a server."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from layersmith.checkpoints import Checkpoint
from layersmith.errors import LayersmithError, warn
from layersmith.fitted_models import FittedModel
from layersmith.parquet import read_columns, write_columns
from layersmith.targets import free_stem
from layersmith.values import column_name, is_frame
from layersmith.workbench import Effort

Columns = dict[str, Any]

# The server keeps such a class as it is written.
_PLAIN_LABEL = re.compile(r"[\w-]+( [\w-]+)*", re.ASCII)
# A table that comes back has the probabilities of up to so many classes. JSON has them all.
_MAX_TABULATED_CLASSES = 20
_ROWS_AT_ONCE, _VALUES_AT_ONCE = 50_000, 2_000_000


class _Estimator(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        *,
        effort: Effort = "good",
        model: Any = None,
        epochs: int | None = None,
        settings: Mapping[str, Any] | None = None,
        random_state: Any = None,
        url: str | None = None,
    ) -> None:
        self.effort = effort
        self.model = model
        self.epochs = epochs
        self.settings = settings
        self.random_state = random_state
        self.url = url

    @property
    def checkpoint_(self) -> Checkpoint:
        """Returns the trained checkpoint. Give it a `name` to keep it on the server."""
        check_is_fitted(self)
        return self._fitted.checkpoint

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _checked(self, X: Any, *, is_training: bool) -> Any:
        """Returns a DataFrame as it is, and anything else as a dense matrix."""
        if not is_frame(X):
            least = 2 if is_training else 1
            dtype = object if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US" else None
            matrix = check_array(
                X,
                accept_sparse=["csr", "csc"],
                dtype=dtype,
                ensure_all_finite="allow-nan",
                ensure_min_samples=least,
                estimator=self,
                input_name="X",
            )
            validate_data(self, X, reset=is_training, skip_check_array=True)
            return matrix.toarray() if hasattr(matrix, "toarray") else matrix
        if not X.size:
            raise ValueError(f"X needs a row and a column at least, but its shape is {X.shape}.")
        return validate_data(self, X, reset=is_training, skip_check_array=True)

    def _train(self, X: Any, targets: Sequence[NDArray[Any]], task: str) -> None:
        self.__dict__.pop("_fitted", None)
        X = self._checked(X, is_training=True)
        check_consistent_length(X, *targets)
        self._names = _feature_names(getattr(self, "feature_names_in_", ()), X.shape[1])
        features, stem = _columns(X, self._names), free_stem(self._names)
        self._targets = [f"{stem}{n}" for n in range(len(targets))] if targets[1:] else [stem]
        is_suggested = self.model is None and not (self.settings or {}).get("init_from")
        settings = {
            "target": self._targets if targets[1:] else stem,
            "task": task,
            "seed": int(check_random_state(self.random_state).randint(2**31 - 1)),
            **({"effort": self.effort, "include": self._names} if is_suggested else {}),
            **({} if self.epochs is None else {"epochs": self.epochs}),
            **(self.settings or {}),
        }
        types = _types(X, self._names) | ({stem: "category"} if task == "classification" else {})
        with TemporaryDirectory(prefix="layersmith-") as folder, _as_value_errors():
            path = Path(folder, f"{type(self).__name__}.parquet")
            write_columns(features | dict(zip(self._targets, targets, strict=True)), path)
            self._fitted = FittedModel.train(self.url, path, types, self.model, settings)
        self._warn_of_unread(features, settings)

    def _warn_of_unread(self, features: Columns, settings: Mapping[str, Any]) -> None:
        """Warns of columns that the network cannot use, unless they are constant or were left out."""
        expected = {cell["column"] for cell in self.checkpoint_.signature["inputs"]}
        expected |= {*settings.get("exclude", ()), settings.get("group")}
        unread = (name for name in features if name not in expected)
        if names := [f"`{name}`" for name in unread if len(set(map(str, features[name]))) > 1]:
            warn([f"The network does not read {', '.join(names)}, in which it found nothing to learn from."])

    def _inputs(self, X: Any) -> Columns:
        """Returns the columns of X that the network reads."""
        check_is_fitted(self)
        columns = _columns(self._checked(X, is_training=False), self._names)
        return {cell["column"]: columns[cell["column"]] for cell in self.checkpoint_.signature["inputs"]}

    def _predictions(self, inputs: Columns) -> Columns:
        with _written(inputs) as path:
            return read_columns(
                self.checkpoint_.predict_file(path, path.with_name("reply"), format="parquet")
            )


class Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Classifies rows of numbers, categories, dates and texts, any of which may be missing.

    It trains the suggested network with some `effort`, or else `model`. `epochs` and any other `settings` are
    those of `Workbench.fit`. With no `url`, it uses the server that `connect()` starts or finds.
    """

    def fit(self, X: Any, y: Any) -> Self:
        y = column_or_1d(_checked_target(self, y, None), warn=True)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError("A classifier needs at least two classes, but y has only one class.")
        self._labels = _labels_for(classes)
        self._train(X, [np.array(self._labels, object)[codes]], "classification")
        self.classes_ = classes
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Returns each row's most probable class."""
        places = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[places])

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Returns each row's calibrated probabilities, in the order of `classes_`."""
        inputs = self._inputs(X)
        if len(self._labels) > _MAX_TABULATED_CLASSES:
            shares = np.concatenate(list(self._listed_probabilities(inputs)))
        else:
            found = self._predictions(inputs)
            shares = np.column_stack([found[f"probability of {label}"] for label in self._labels])
        # They were summed in single precision, which `log_loss` would warn of.
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _listed_probabilities(self, inputs: Columns) -> Iterator[NDArray[np.float64]]:
        step = min(_ROWS_AT_ONCE, _VALUES_AT_ONCE // len(self._labels))
        for start in range(0, max(map(len, inputs.values())), step):
            with _written({name: values[start : start + step] for name, values in inputs.items()}) as path:
                predictions = self.checkpoint_._predictions(path, {})
            yield np.array([[each["probabilities"][label] for label in self._labels] for each in predictions])


class Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """Estimates one number or several from rows of numbers, categories, dates and texts.

    It takes the same parameters as `Classifier`.
    """

    def fit(self, X: Any, y: Any) -> Self:
        y = _checked_target(self, y, np.float64)
        self._shape = y.shape[1:]
        self._train(X, list(np.ascontiguousarray(y.reshape(len(y), -1).T)), "regression")
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        found = self._predictions(self._inputs(X))
        return np.column_stack([found[f"predicted {name}"] for name in self._targets]).reshape(
            -1, *self._shape
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _checked_target(estimator: _Estimator, y: Any, dtype: type | None) -> NDArray[Any]:
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    return np.asarray(check_array(y, ensure_2d=False, dtype=dtype, estimator=estimator, input_name="y"))


def _feature_names(given: Sequence[str], count: int) -> list[str]:
    """Returns the DataFrame's names if each is its own, and otherwise `x0`, `x1` and so on."""
    names = list(map(column_name, given))
    return names if len(set(names) - {""}) == count else [f"x{place}" for place in range(count)]


def _labels_for(classes: NDArray[Any]) -> list[str]:
    """Returns the classes as strings, or their places if the server would merge or respell any."""
    labels = [str(int(each) if isinstance(each, float) else each) for each in classes.tolist()]
    are_kept = all(map(_PLAIN_LABEL.fullmatch, labels)) and len({*map(str.lower, labels)}) == len(labels)
    return labels if are_kept else list(map(str, range(len(labels))))


def _columns(X: Any, names: Sequence[str]) -> Columns:
    """Returns the columns by position, so a DataFrame's index is never a feature."""
    if not is_frame(X) and X.dtype.kind in "biuf":
        return dict(zip(names, np.ascontiguousarray(X.T, np.float64), strict=True))
    import pandas as pd

    from layersmith.frame_columns import storable

    columns = (storable(name, each) for name, (_, each) in zip(names, pd.DataFrame(X).items(), strict=True))
    # As a number, a flag is the same whether X comes as a DataFrame or as a matrix.
    return {
        name: x.astype("Int8") if x.dtype.kind == "b" else x for name, x in zip(names, columns, strict=True)
    }


def _types(X: Any, names: Sequence[str]) -> dict[str, str]:
    if not is_frame(X):
        return {}
    from layersmith.frames import column_types

    return column_types(X.set_axis(names, axis=1).reset_index(drop=True))


@contextmanager
def _written(columns: Columns) -> Iterator[Path]:
    with TemporaryDirectory(prefix="layersmith-") as folder, _as_value_errors():
        write_columns(columns, path := Path(folder, "X.parquet"))
        yield path


@contextmanager
def _as_value_errors() -> Iterator[None]:
    """Raises what the server says of bad data or parameters as scikit-learn's estimators would."""
    try:
        yield
    except LayersmithError as refusal:
        if refusal.status != 422:
            raise
        raise ValueError(str(refusal)) from refusal
