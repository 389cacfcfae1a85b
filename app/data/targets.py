"""What a network should give, how that is scored, and how its outputs read as predictions.

These are stored in checkpoints: keep their fields.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import MOST_CLASSES, Column, Dataset, Rows
from app.data.features import Floats, Scaling, check_channels
from app.errors import Refusal, listing
from engine.errors import show_shape

BINARY_LOSS = "BCEWithLogitsLoss"


@dataclass(frozen=True)
class Classification:
    column: str
    classes: tuple[str, ...]
    one_logit: bool = False
    """Whether the model gives one score, for the last of two classes."""
    task: Literal["classification"] = "classification"

    monitors: ClassVar[tuple[str, ...]] = ("val_loss", "val_accuracy", "loss", "accuracy")

    def __post_init__(self) -> None:
        if self.one_logit and len(self.classes) != 2:
            raise ValueError("one logit tells two classes apart")

    @classmethod
    def of(cls, column: Column) -> Self:
        classes = column.categorical().labels
        if not 2 <= len(classes) <= MOST_CLASSES:
            raise Refusal(
                f"A target has 2 to {MOST_CLASSES:,} classes, but `{column.name}` has {len(classes):,}."
            )
        return cls(column.name, classes)

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def size(self) -> int:
        return 1 if self.one_logit else len(self.classes)

    @property
    def losses(self) -> tuple[str, ...]:
        """Those that suit it. The first is the default."""
        return (BINARY_LOSS,) if self.one_logit else ("CrossEntropyLoss", "DiceLoss")

    def encode(self, dataset: Dataset, rows: Rows) -> NDArray[Any]:
        positions = self.positions(dataset, rows)
        return positions[:, np.newaxis].astype(np.float32) if self.one_logit else positions

    def positions(self, dataset: Dataset, rows: Rows) -> Rows:
        column = dataset[self.column].categorical()
        positions = column.positions(self.classes, rows)
        if (unknown := positions == len(self.classes)).any():
            label = column.labels[column.values[rows[unknown.argmax()]]]
            raise Refusal(f"`{self.column}` has the class `{label}`, which the model was not trained on.")
        return positions

    def score(self, outputs: Floats, encoded: NDArray[Any]) -> dict[str, float]:
        return {"accuracy": float(np.mean(self._by_class(outputs).argmax(axis=1) == encoded.reshape(-1)))}

    def decode(self, outputs: Floats) -> list[dict[str, Any]]:
        logits = self._by_class(outputs).astype(np.float64)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return [
            {
                "label": self.classes[row.argmax()],
                "probabilities": dict(zip(self.classes, row.tolist(), strict=True)),
            }
            for row in odds / odds.sum(axis=1, keepdims=True)
        ]

    def _by_class(self, outputs: Floats) -> Floats:
        """The softmax of 0 and a logit is its sigmoid."""
        return np.hstack([np.zeros_like(outputs), outputs]) if self.one_logit else outputs


@dataclass(frozen=True)
class Regression:
    columns: tuple[str, ...]
    size: int
    scalar: bool
    """Whether a prediction is one number rather than a list."""
    scaling: Scaling | None = None
    task: Literal["regression"] = "regression"

    losses: ClassVar[tuple[str, ...]] = ("MSELoss", "L1Loss", "HuberLoss")
    monitors: ClassVar[tuple[str, ...]] = ("val_loss", "val_rmse", "val_mae", "val_r2", "loss")

    def __post_init__(self) -> None:
        check_channels(self.scaling, self.size)

    @classmethod
    def of(cls, columns: list[Column], *, one_name: bool) -> Self:
        size = sum(map(_width, columns))
        return cls(tuple(column.name for column in columns), size, scalar=one_name and size == 1)

    def scaled(self, dataset: Dataset, rows: Rows) -> Self:
        return replace(
            self, scaling=Scaling.fit(self._values(dataset, rows), np.arange(len(rows)), self.size)
        )

    def encode(self, dataset: Dataset, rows: Rows) -> NDArray[Any]:
        values = self._values(dataset, rows)
        return (self.scaling.apply(values) if self.scaling else values).astype(np.float32)

    def score(self, outputs: Floats, encoded: NDArray[Any]) -> dict[str, float]:
        """In the target's own units; with several targets, R² is the mean of theirs."""
        truth = self._unscaled(encoded)
        errors = self._unscaled(outputs) - truth
        squared, spread = np.mean(errors**2, axis=0), (truth - truth[0]).var(axis=0)
        # R² is undefined for a constant target; like scikit-learn, give 1 if it is hit and 0 if not.
        unexplained = np.divide(squared, spread, out=(squared > 0).astype(float), where=spread > 0)
        return {
            "rmse": float(np.sqrt(squared.mean())),
            "mae": float(np.abs(errors).mean()),
            "r2": float(1 - unexplained.mean()),
        }

    def decode(self, outputs: Floats) -> list[dict[str, Any]]:
        return [{"value": row[0] if self.scalar else row} for row in self._unscaled(outputs).tolist()]

    def _unscaled(self, values: Floats) -> Floats:
        return self.scaling.undo(values) if self.scaling else values.astype(np.float64)

    def _values(self, dataset: Dataset, rows: Rows) -> Floats:
        columns = [dataset[name] for name in self.columns]
        if (size := sum(map(_width, columns))) != self.size:
            raise Refusal(f"The model predicts {self.size} values for each row, but the target has {size}.")
        return np.hstack([column.values[rows].reshape(len(rows), -1) for column in columns], dtype=np.float64)


Target = Classification | Regression


def implied_task(columns: list[Column]) -> str:
    """Names, two values, or the integers 0 to n−1 are classes. Anything else is a quantity."""
    column = columns[0]
    if len(columns) > 1 or column.values.size != len(column.values):
        return "regression"
    if column.type in ("category", "text"):
        return "classification"
    distinct = np.unique(column.values[column.present()])
    counted = len(distinct) <= MOST_CLASSES and np.array_equal(distinct, np.arange(len(distinct)))
    return "classification" if counted or len(distinct) == 2 else "regression"


def labelled(dataset: Dataset, target: Target, rows: Rows) -> Rows:
    """Those of the rows that have a value for the target."""
    present = np.logical_and.reduce([dataset[name].present() for name in target.columns])
    return np.asarray(rows[present[rows]])


def unlabelled_warnings(dataset: Dataset, target: Target, rows: Rows) -> list[str]:
    if count := len(rows) - len(labelled(dataset, target, rows)):
        return [f"Rows with no {listing(target.columns)} are left out: {count:,} of {len(rows):,}."]
    return []


def _width(column: Column) -> int:
    if column.type in ("category", "text"):
        raise Refusal(f"Regression predicts numbers, but the type of `{column.name}` is {column.type}.")
    if len(column.shape) > 1:
        raise Refusal(
            f"A target is a number or a vector, but `{column.name}` is {show_shape(column.shape)}. "
            "Segmentation and reconstruction are not supported yet."
        )
    return int(column.values[0].size)
