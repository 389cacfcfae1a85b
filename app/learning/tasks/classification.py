"""Defines classification, which predicts one class for each row."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from app.data.codes import label_counts
from app.data.dataset import Column, Dataset, Rows
from app.data.scanning import count_values
from app.data.spelling import class_key
from app.data.targets import classes_differ, positive_of
from app.errors import Refusal
from app.learning.calibration import Calibration, calibrate_classes, calibrate_odds
from app.learning.features.base import CellSpec
from app.learning.learner import Learner
from app.learning.samples import Flags, Samples
from app.learning.scaling import Floats
from app.learning.tasks.base import (
    BINARY_LOSS,
    CLASS_LOSSES,
    Array,
    ExplainedOutput,
    Inputs,
    OutputColumns,
    Prediction,
    TargetRequest,
    Task,
    repeated,
)
from app.learning.tasks.classes import (
    MIN_ROWS_TO_COUNT,
    RARE_SHARE,
    SingleLabelTask,
    checked_classes,
    merged_spellings,
    positive_place,
    probability_cells,
)
from app.learning.tasks.scores import (
    class_trials,
    confusion_counts,
    cross_entropies,
    precision_recall_f1,
    ratio,
    roc_auc,
    threshold_at,
)

UNEVEN_SHARE = 0.3
MIN_ROWS_TO_RANK = 100
_EVEN_ODDS = 0.5


@dataclass(frozen=True)
class Classification(SingleLabelTask):
    column: str
    classes: tuple[str, ...]
    positive: int = 1
    """Says which of two classes a threshold, precision and recall are about."""
    counts: tuple[int, ...] = ()
    """Counts the training rows of each class."""
    one_logit: bool = False
    """Tells whether the model gives one score, for the positive class."""
    threshold: float | None = None
    task: Literal["classification"] = "classification"
    is_balanced: bool = False
    """Tells whether a class is chosen by its probability relative to its share of the training rows."""
    loss_weights: tuple[float, ...] = ()
    """Holds what each class counted for in the loss. The network's odds are too high by as much."""
    smoothing: float = 0.0
    """Holds the loss's label smoothing, which raises the probabilities of rare classes."""
    calibration: Calibration | None = None

    losses = (*CLASS_LOSSES, BINARY_LOSS)
    takes_threshold = True
    calibrates = True
    compared_by = "log_loss"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.one_logit and len(self.classes) != 2:
            raise ValueError("one logit tells two classes apart")
        if len(self.loss_weights) not in (0, len(self.classes)) or min(self.loss_weights, default=1) <= 0:
            raise ValueError("each class needs a positive weight")

    @classmethod
    def of(cls, request: TargetRequest) -> Self:
        """Returns the target. Classes stay as imported, as the user may have kept spellings apart."""
        (column,), positive, threshold = request.columns, request.positive, request.threshold
        counts = label_counts(column)
        counts = counts if column.type == "category" else merged_spellings(counts)
        classes = checked_classes(column.name, tuple(counts))
        if positive is None and len(classes) == 2:
            positive = classes[positive_of(classes, list(counts.values()))]
        target = cls(column.name, classes, positive_place(column.name, classes, positive))
        if threshold is None or threshold == "balanced":
            return replace(target, is_balanced=threshold is not None)
        if len(classes) > 2:
            raise Refusal(
                f"A number as `threshold` is for two classes, but `{column.name}` has {len(classes):,}. "
                "To favour the rare ones, set it to `balanced`."
            )
        return replace(target, threshold=threshold)

    def fitted(self, samples: Samples, normalize: bool, inputs: Sequence[Column]) -> Self:
        counts = np.bincount(self.strata(samples), minlength=len(self.classes))
        return replace(self, counts=tuple(counts.tolist()))._with_own_threshold()

    @property
    def has_several_shapes(self) -> bool:
        return len(self.classes) == 2

    def shaped(self, given: tuple[int, ...], loss_type: str | None) -> Self:
        return replace(self, one_logit=loss_type == BINARY_LOSS or (loss_type is None and given == (1,)))

    @property
    def _class_of_one_logit(self) -> int | None:
        return self.positive if self.one_logit else None

    @property
    def _ties_classes(self) -> bool:
        return self.is_balanced

    def is_foreign_to(self, dataset: Dataset) -> bool:
        labels = dataset[self.column].labels if self.column in dataset.names else ()
        return bool(labels) and set(map(class_key, labels)).isdisjoint(map(class_key, self.classes))

    def trained_with(self, loss: Mapping[str, Any]) -> Self:
        weights = loss.get("weight")
        if self.one_logit:
            factors = loss.get("pos_weight")
            weights = factors and [factors[0] if place == self.positive else 1.0 for place in range(2)]
        usable, smoothing = self._usable_weights(weights), loss.get("label_smoothing", 0.0)
        return replace(self, loss_weights=usable, smoothing=smoothing)._with_own_threshold()

    def calibrated(self, outputs: Floats, encoded: Array, samples: Samples) -> Self:
        logits, truth = self.by_class(outputs), self.strata(samples)
        if len(self.classes) == 2:
            return replace(self, calibration=calibrate_odds(self._margins(logits), truth == self.positive))
        return replace(self, calibration=calibrate_classes(logits, truth))

    def pool_windows(self, outputs: Floats, weights: Floats) -> Floats:
        """Returns logits of the mean probabilities. Mean logits would be sure where windows disagree."""
        # The result is an output like any other, so calibration and the loss's weights apply to it later.
        logits = self._with_both_classes(outputs.astype(np.float64))
        logs = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
        pooled = np.logaddexp.reduce(logs + np.log(weights)[:, np.newaxis], axis=0)
        return self._margins(pooled[np.newaxis]) if self.one_logit else np.asarray(pooled)

    def uncalibrated(self) -> Self:
        return replace(self, calibration=None)

    def choice(self) -> dict[str, Any]:
        threshold = _EVEN_ODDS if self.threshold is None else self.threshold
        return self.settings() | {"threshold": threshold} if len(self.classes) == 2 else {}

    def settings(self) -> dict[str, Any]:
        return {"positive": self.classes[self.positive]} if len(self.classes) == 2 else {}

    def _with_own_threshold(self) -> Self:
        is_given = self.threshold is not None and not self.is_balanced
        if is_given or len(self.classes) > 2 or not (offsets := self.offsets).any():
            return self
        return replace(self, threshold=threshold_at(math.exp(-self._margins(offsets[np.newaxis])[0])))

    @property
    def offsets(self) -> Floats:
        """Returns what is added to true logits before the highest is chosen."""
        if self.is_balanced:
            # A class that training lacks gets no help.
            shares = np.array([count or max(self.counts) for count in self.counts]) / sum(self.counts)
            return np.asarray(-np.log((1 - self.smoothing) * shares + self.smoothing / len(shares)))
        return np.asarray(np.log(self.loss_weights or np.ones(len(self.classes))))

    def chosen(self, logits: Floats) -> Array:
        offsets = self.offsets
        return super().chosen(logits + offsets if self.threshold is None and offsets.any() else logits)

    @property
    def shape(self) -> tuple[int, ...]:
        return (1 if self.one_logit else len(self.classes),)

    @property
    def suited_losses(self) -> tuple[str, ...]:
        return (BINARY_LOSS,) if self.one_logit else CLASS_LOSSES

    def check_loss(self, loss_type: str) -> None:
        if loss_type == BINARY_LOSS and not self.one_logit:
            raise Refusal(
                f"`{loss_type}` tells two classes apart, but `{self.column}` has {len(self.classes)}. "
                "Use `CrossEntropyLoss`."
            )
        super().check_loss(loss_type)

    @property
    def metrics(self) -> tuple[str, ...]:
        of_two = ("precision", "recall", "auc") if len(self.classes) == 2 else ()
        return ("accuracy", "balanced_accuracy", "f1", *of_two, "log_loss")

    def balancing(self) -> dict[str, list[float]]:
        weights = super().balancing()["weight"]
        odds = weights[self.positive] / weights[1 - self.positive]
        return {"pos_weight": [odds]} if self.one_logit else {"weight": weights}

    def cell(self, name: str, *, holds_words: bool) -> CellSpec:
        return CellSpec(name, "category", self.classes)

    def metrics_unlike(self, other: Task) -> tuple[str, ...]:
        return () if self.settings() == other.settings() else ("precision", "recall", "f1")

    def knows(self, samples: Samples) -> Flags:
        return samples.dataset[self.column].positions(self.classes, samples.rows) < len(self.classes)

    def strata(self, samples: Samples) -> Rows:
        column, rows = samples.dataset[self.column], samples.rows
        positions = column.positions(self.classes, rows)
        if (unknown := positions == len(self.classes)).any():
            (label,) = column.categorical().texts([rows[unknown.argmax()]])
            raise Refusal(f"`{self.column}` has the class `{label}`, which the model was not trained on.")
        return positions

    def encode(self, samples: Samples) -> Array:
        positions = self.strata(samples)
        return (positions[:, np.newaxis] == self.positive).astype(np.float32) if self.one_logit else positions

    def outcomes(self, samples: Samples) -> Array:
        flagged = [self.positive] if len(self.classes) == 2 else range(len(self.classes))
        return np.asarray(self.strata(samples)[:, np.newaxis] == np.array(flagged))

    def naive(self, samples: Samples) -> Floats:
        priors = self._priors()
        return repeated(self._margins(priors[np.newaxis]) if self.one_logit else priors, len(samples))

    def ask(self, learner: Learner) -> Floats:
        logits = learner.logits(self.strata(learner.training)[:, np.newaxis], len(self.classes))[:, 0]
        logits += np.log(self.loss_weights or 1)  # as `by_class` expects
        return self._margins(logits)[:, np.newaxis] if self.one_logit else logits

    def summarize(self, outputs: Floats, encoded: Array, samples: Samples) -> Array:
        logits, truth = self.by_class(outputs), self.strata(samples)
        parts = [truth, self.chosen(logits), self._margins(logits), cross_entropies(logits, truth)]
        return np.stack(parts, 1, dtype=np.float32)

    def score(self, summary: Array) -> dict[str, float]:
        """Returns the metrics. F1 is the positive class's or, of more than two, the mean of those seen."""
        hits, true, predicted = counts = self._counts_in(summary)
        truth = summary[:, 0]
        scores = {
            "accuracy": float(hits.sum() / len(truth)),
            "balanced_accuracy": float(ratio(hits, true)[true > 0].mean()),
            "f1": float(ratio(2 * hits, true + predicted)[true + predicted > 0].mean()),
        }
        if len(self.classes) == 2:
            scores |= precision_recall_f1(*counts[:, self.positive])
            scores |= {"auc": roc_auc(truth == self.positive, summary[:, 2])} if true.all() else {}
        return scores | {"log_loss": float(summary[:, 3].mean(dtype=np.float64))}

    def row_errors(self, summary: Array) -> dict[str, Floats]:
        return {"log_loss": summary[:, 3]}

    def trials(self, summary: Array) -> dict[str, float]:
        return class_trials(self._counts_in(summary), self.positive)

    def _counts_in(self, summary: Array) -> Array:
        return confusion_counts(
            summary[:, 0].astype(np.int32), summary[:, 1].astype(np.int32), len(self.classes)
        )

    def decode(self, outputs: Floats, samples: Samples) -> list[Prediction]:
        logits = self.by_class(outputs)
        return [
            {"label": self.classes[chosen], "probabilities": dict(zip(self.classes, row, strict=True))}
            for chosen, row in zip(self.chosen(logits), _softmax(logits).tolist(), strict=True)
        ]

    def tabulate(self, outputs: Floats, samples: Samples) -> OutputColumns:
        logits = self.by_class(outputs)
        chosen, shares = self.chosen(logits), _softmax(logits)
        return self.choice_cells(chosen, shares) | probability_cells(self.classes, shares)

    def choice_cells(self, chosen: Array, shares: Floats) -> OutputColumns:
        """Returns a file's columns of the chosen class and its probability."""
        return {
            f"predicted {self.column}": np.array(self.classes, object)[chosen],
            f"confidence in {self.column}": shares[np.arange(len(shares)), chosen],
        }

    def agreement(self, outputs: Floats, others: Floats, spread: Floats) -> Flags:
        return super().agreement(self.by_class(outputs), self.by_class(others), spread)

    def _with_both_classes(self, outputs: Floats) -> Floats:
        """Returns a logit for each class. The softmax of 0 and a lone logit is its sigmoid."""
        return outputs * (np.arange(2) == self.positive) if self.one_logit else outputs

    def by_class(self, outputs: Floats) -> Floats:
        """Returns logits whose softmax is each class's true probability."""
        logits = self._with_both_classes(outputs)
        logits = logits - np.log(self.loss_weights, dtype=np.float32) if self.loss_weights else logits
        if self.calibration:
            logits = logits * np.float32(self.calibration.scale)
            logits[:, self.positive] += self.calibration.shift
        return logits

    def direction(self, place: int) -> Floats:
        if self.one_logit:
            return np.full((1, 1), 1 if place == self.positive else -1, np.float32)
        return super().direction(place)

    def explained(self, focus: ExplainedOutput, outputs: Floats, inputs: Inputs) -> Floats:
        """Returns the class's log-odds, which unlike a probability never saturate."""
        logits = self.by_class(outputs)
        return np.asarray(logits[:, focus.place] - np.logaddexp.reduce(np.delete(logits, focus.place, 1), 1))

    def slope(self, focus: ExplainedOutput, outputs: Floats) -> Floats:
        if self.one_logit:
            return super().slope(focus, outputs)
        direction = self.direction(focus.place).astype(np.float64)
        others = np.where(direction == 0, self.by_class(outputs), -np.inf)
        scale = self.calibration.scale if self.calibration else 1.0
        return np.asarray(scale * (direction - np.exp(others - np.logaddexp.reduce(others, axis=1))))

    @property
    def has_rare_classes(self) -> bool:
        return min(self.counts) < RARE_SHARE * max(self.counts)

    def monitor(self, validation: Samples) -> str:
        if len(validation) < MIN_ROWS_TO_COUNT:
            return "val_loss"
        is_binary = len(self.classes) == 2
        if min(self.counts) >= (UNEVEN_SHARE if is_binary else RARE_SHARE) * max(self.counts):
            return "val_accuracy"
        # Each class weighs the same in these, so their noise is that of the rarest.
        counts = np.bincount(self.strata(validation))
        counts = counts[counts > 0]
        if len(counts) < 2 or len(counts) ** 2 / np.sum(1 / counts) < MIN_ROWS_TO_RANK:
            return "val_loss"
        return "val_auc" if is_binary else "val_balanced_accuracy"

    def steadier(self, monitor: str) -> str:
        """Returns the log loss for accuracy, as members that are averaged need good odds above all."""
        return "val_log_loss" if monitor in ("val_accuracy", "val_loss") else monitor

    @classmethod
    def is_only_rule(
        cls, targets: list[Column], leaking: list[Column], rest: list[Column], *, is_weighted: bool
    ) -> bool:
        """Returns whether the classes are ranges of one number, which is then the rule and no leak."""
        (target,), (column, *others) = targets, leaking
        if others or column.type != "number" or column.missing_count:
            return False
        has_few_values = count_values(column.values, 3 * len(label_counts(target)))
        return not has_few_values and not classes_differ(target, Dataset([target, *rest]))

    @classmethod
    def is_parted_by(cls, dataset: Dataset, target: Column, rows: Rows, is_early: Flags, time: str) -> bool:
        """Returns whether the classes were gathered in turn, so that a split by time would part them."""
        _, codes, counts = np.unique(target.values[rows], return_inverse=True, return_counts=True)
        early = np.bincount(codes[is_early], minlength=len(counts))
        if counts[early == 0].sum() > np.count_nonzero(~is_early) / 2:
            return True
        # Of two classes, a late period with only one is just what a trend gives.
        is_scarce = 3 * (counts - early) < counts * np.mean(~is_early)
        is_unscored = len(counts) > 2 and counts[is_scarce].sum() >= UNEVEN_SHARE * len(rows)
        others = Dataset([each for each in dataset.columns if each.name != time])
        return bool(is_unscored) and classes_differ(target, others)


def _softmax(logits: Floats) -> Array:
    odds = np.exp(logits.astype(np.float64) - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))
