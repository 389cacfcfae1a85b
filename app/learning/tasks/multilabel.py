"""Defines multilabel classification, which predicts any number of labels for each row."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, Literal, Self

import numpy as np

from app.data.codes import label_counts
from app.data.dataset import Column, Dataset
from app.data.spelling import ClassIndex, class_key, sorted_labels
from app.errors import Refusal, listing
from app.learning.calibration import Calibration, calibrate_odds
from app.learning.features.base import CellSpec
from app.learning.learner import Learner
from app.learning.samples import Flags, Samples
from app.learning.scaling import Floats, blocks, subsample
from app.learning.tasks.base import (
    BINARY_LOSS,
    Array,
    ExplainedOutput,
    Inputs,
    OutputColumns,
    Prediction,
    TargetRequest,
    repeated,
)
from app.learning.tasks.classes import (
    MIN_ROWS_TO_COUNT,
    RARE_SHARE,
    LogitsTask,
    merged_spellings,
    probability_cells,
)
from app.learning.tasks.scores import logit, precision_recall_f1, sigmoid
from app.limits import CLASSES

SEPARATORS = (";", "|", ",")
_SAMPLED_CELLS = 10_000
_YES = ("1", "yes", "y", "true", "t", "x")
_NO = ("0", "no", "n", "false", "f")


def is_flag(column: Column) -> bool:
    """Returns whether a column holds only yes and no."""
    if column.type == "category":
        return set(map(class_key, column.labels)) <= {*_YES, *_NO}
    if column.type not in ("number", "array") or len(column.shape) > 1:
        return False
    parts = (column.values[block] for block in blocks(len(column.values), column.values[0].size))
    return all(((part == 0) | (part == 1) | np.isnan(part)).all() for part in parts)


@dataclass(frozen=True)
class Multilabel(LogitsTask):
    sources: tuple[str, ...]
    classes: tuple[str, ...]
    separator: str | None = None
    """Stands between the labels in the cells of one column. Without it, each column is yes or no."""
    shares: tuple[float, ...] = ()
    """Holds the share of the training rows that have each label."""
    threshold: float = 0.5
    task: Literal["multilabel"] = "multilabel"
    is_balanced: bool = False
    """Tells whether each label has a threshold of its own, which is lower the rarer the label is."""
    loss_weights: tuple[float, ...] = ()
    """Holds the loss's `pos_weight` for each label. The network's odds are too high by as much."""
    follows_weights: bool = False
    """Tells whether labels are chosen by the weighted odds, as they are until a threshold is given."""
    calibration: Calibration | None = None
    """Holds one calibration for all the labels, as a rare one has too few rows for its own."""

    baseline = "each label's majority"
    losses = (BINARY_LOSS,)
    takes_threshold = True
    calibrates = True
    compared_by = "f1"

    def __post_init__(self) -> None:
        if len(self.loss_weights) not in (0, len(self.classes)) or min(self.loss_weights, default=1) <= 0:
            raise ValueError("each label needs a positive weight")

    @classmethod
    def recognizes(cls, columns: Sequence[Column]) -> bool:
        return (len(columns) > 1 or math.prod(columns[0].shape) > 1) and all(map(is_flag, columns))

    @classmethod
    def of(cls, request: TargetRequest) -> Self:
        target, threshold = cls._of_columns(request.columns), request.threshold
        if threshold is None or threshold == "balanced":
            return replace(target, is_balanced=threshold is not None, follows_weights=threshold is None)
        return target.with_threshold(threshold)

    @classmethod
    def _of_columns(cls, columns: list[Column]) -> Self:
        first, names = columns[0], tuple(column.name for column in columns)
        if len(columns) == 1 and first.type in ("category", "text") and not is_flag(first):
            return cls._of_lists(first)
        if wrong := [column.name for column in columns if not is_flag(column)]:
            raise Refusal(
                f"Multilabel takes columns of yes and no (or 1 and 0), or one column that lists labels with "
                f"{listing(SEPARATORS)} or spaces between them. {listing(wrong)} holds other values."
            )
        labels = [
            f"{column.name} {place}" if column.shape else column.name
            for column in columns
            for place in range(column.values[0].size)
        ]
        return cls(names, tuple(labels))

    @classmethod
    def _of_lists(cls, column: Column) -> Self:
        cells = label_counts(column)
        separator, counts = _separator(cells) or ";", Counter[str]()
        for cell, count in cells.items():
            counts.update(dict.fromkeys(sorted(_listed(cell, separator)), count))
        labels = sorted_labels(merged_spellings(counts))
        if not labels:
            raise Refusal(f"A target has at least one label, but `{column.name}` has none.")
        if len(labels) > CLASSES.maximum:
            raise Refusal(CLASSES.passed(f"The target `{column.name}` has {len(labels):,} labels,"))
        return cls((column.name,), labels, separator)

    def fitted(self, samples: Samples, normalize: bool, inputs: Sequence[Column]) -> Self:
        counts = sum(self.encode(samples[block]).sum(0, float) for block in blocks(len(samples), *self.shape))
        return replace(self, shares=tuple((np.clip(counts, 0.5, len(samples) - 0.5) / len(samples)).tolist()))

    @property
    def columns(self) -> tuple[str, ...]:
        return self.sources

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.classes),)

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("accuracy", "exact_match", "precision", "recall", "f1")

    def cell(self, name: str, *, holds_words: bool) -> CellSpec:
        return CellSpec(name, "category", self.classes) if holds_words else CellSpec(name, "array")

    def labelled(self, dataset: Dataset) -> Flags:
        """Flags the labelled rows. An empty cell lists no label, or is a no where cells are only ticked."""
        present = np.ones(len(dataset), bool)
        for column in (dataset[name] for name in self.sources if self.separator is None):
            if column.type != "category" or any(class_key(label) in _NO for label in column.labels):
                present &= column.present()
        return present

    def pool_windows(self, outputs: Floats, weights: Floats) -> Floats:
        return np.asarray(outputs.max(axis=0))

    def with_threshold(self, threshold: float) -> Self:
        return replace(self, threshold=threshold, is_balanced=False, follows_weights=False)

    def trained_with(self, loss: Mapping[str, Any]) -> Self:
        return replace(self, loss_weights=self._usable_weights(loss.get("pos_weight")) or self.loss_weights)

    def calibrated(self, outputs: Floats, encoded: Array, samples: Samples) -> Self:
        return replace(self, calibration=calibrate_odds(self.by_label(outputs), encoded > 0))

    def uncalibrated(self) -> Self:
        return replace(self, calibration=None)

    def choice(self) -> dict[str, Any]:
        return {"threshold": self.threshold if self.has_one_threshold else None}

    @property
    def has_one_threshold(self) -> bool:
        return not self.is_balanced and not (self.follows_weights and self.loss_weights)

    def by_label(self, outputs: Floats) -> Floats:
        """Returns logits whose sigmoid is each label's true probability."""
        logits = outputs - np.log(self.loss_weights, dtype=np.float32) if self.loss_weights else outputs
        return logits * self.calibration.scale + self.calibration.shift if self.calibration else logits

    def balancing(self) -> dict[str, list[float]]:
        return {"pos_weight": [(1 - share) / share for share in self.shares]}

    def encode(self, samples: Samples) -> Array:
        flags = np.hstack(
            [self._flags(samples.dataset[name], samples) for name in self.sources], dtype=np.float32
        )
        if flags.shape[1:] != self.shape or not np.isin(flags, (0, 1)).all():
            raise Refusal(
                f"The model needs {len(self.classes)} values of yes or no in {listing(self.sources)}."
            )
        return flags

    def _flags(self, column: Column, samples: Samples) -> Array:
        if self.separator is not None:
            return self._listed_flags(column.name, column.texts(samples.rows), self.separator)
        if column.type in ("category", "text"):
            answers = {**dict.fromkeys(_YES, 1), **dict.fromkeys((*_NO, ""), 0)}
            return np.array([[answers.get(class_key(cell), -1)] for cell in column.texts(samples.rows)])
        return column.values[samples.rows].reshape(len(samples), -1)

    def _listed_flags(self, name: str, cells: list[str], separator: str) -> Flags:
        lists = [_listed(cell, separator) for cell in cells]
        places = {label: self._index.position(label) for label in set[str]().union(*lists)}
        if unknown := sorted(label for label, place in places.items() if place == len(self.classes)):
            raise Refusal(f"`{name}` has {listing(unknown)}, which training did not have.")
        flags = np.zeros((len(cells), len(self.classes)), bool)
        for row, labels in zip(flags, lists, strict=True):
            row[[places[label] for label in labels]] = True
        return flags

    @cached_property
    def _index(self) -> ClassIndex:
        return ClassIndex(self.classes)

    def naive(self, samples: Samples) -> Floats:
        return repeated(np.array([logit(share) for share in self.shares]), len(samples))

    def ask(self, learner: Learner) -> Floats:
        logits = learner.logits(self.encode(learner.training).astype(np.int8), 2)
        return np.asarray(logits[:, :, 1] - logits[:, :, 0] + np.log(self.loss_weights or 1))

    def summarize(self, outputs: Floats, encoded: Array, samples: Samples) -> Array:
        truth, chosen = encoded > 0, self.chosen(self.by_label(outputs))
        return np.stack([each.sum(axis=1) for each in (truth & chosen, truth, chosen)], axis=1)

    def score(self, summary: Array) -> dict[str, float]:
        """Returns the metrics, in which every label of every row counts alike."""
        hits, true, predicted = summary.T
        wrong = true + predicted - 2 * hits
        scores = {
            "accuracy": 1 - float(wrong.mean()) / len(self.classes),
            "exact_match": float(np.mean(wrong == 0)),
        }
        return scores | precision_recall_f1(*summary.sum(axis=0))

    def trials(self, summary: Array) -> dict[str, float]:
        true, predicted = np.count_nonzero(summary[:, 1:3], axis=0).tolist()
        return {"recall": true, "precision": predicted, "f1": (true + predicted) / 2}

    @property
    def has_rare_classes(self) -> bool:
        return float(np.median(self.shares)) < RARE_SHARE

    def monitor(self, validation: Samples) -> str:
        return "val_loss" if len(validation) < MIN_ROWS_TO_COUNT else "val_f1"

    def decode(self, outputs: Floats, samples: Samples) -> list[Prediction]:
        logits = self.by_label(outputs)
        return [
            {
                "labels": [self.classes[place] for place in np.flatnonzero(chosen)],
                "probabilities": dict(zip(self.classes, shares, strict=True)),
            }
            for chosen, shares in zip(self.chosen(logits), sigmoid(logits).tolist(), strict=True)
        ]

    def tabulate(self, outputs: Floats, samples: Samples) -> OutputColumns:
        logits, name = self.by_label(outputs), self.sources[0] if self.separator else "labels"
        listed = [
            (self.separator or ";").join(compress(self.classes, row)) for row in self.chosen(logits).tolist()
        ]
        return {f"predicted {name}": listed, **probability_cells(self.classes, sigmoid(logits))}

    def explained(self, focus: ExplainedOutput, outputs: Floats, inputs: Inputs) -> Floats:
        return self.by_label(outputs)[:, focus.place]

    def agreement(self, outputs: Floats, others: Floats, spread: Floats) -> Flags:
        ours, theirs = (self.chosen(self.by_label(each)) for each in (outputs, others))
        return np.asarray((ours == theirs).all(axis=1))

    def chosen(self, logits: Floats) -> Flags:
        return np.asarray(logits >= self.lowest_logits)

    @property
    def lowest_logits(self) -> Floats | float:
        """Returns the logit from which each label is chosen."""
        if self.has_one_threshold:
            return logit(self.threshold)
        if not self.is_balanced:
            return np.asarray(-np.log(self.loss_weights))
        # F1 is best between a label's own rate and even odds. At the rate, false alarms would swamp a row.
        return np.asarray(np.minimum([logit(share) / 2 for share in self.shares], 0))


def lists_labels(column: Column) -> bool:
    """Returns whether a column's cells seem to list labels: some label comes both alone and in a list."""
    cells = column.labels or column.texts(subsample(np.arange(len(column.values)), _SAMPLED_CELLS))
    if (separator := _separator(cells)) is None:
        return False
    lists = [_listed(cell, separator) for cell in cells]
    alone = set[str]().union(*(each for each in lists if len(each) == 1))
    return any(len(each) > 1 and each <= alone for each in lists)


def _separator(cells: Collection[str]) -> str | None:
    """Returns what parts the labels: a space only if words come alone too, unlike in `science fiction`."""
    if mark := next((mark for mark in SEPARATORS if any(mark in cell for cell in cells)), None):
        return mark
    lists = {tuple(map(class_key, cell.split())) for cell in cells}
    alone = {words[0] for words in lists if len(words) == 1}
    joined = [word in alone for words in lists if len(words) > 1 for word in words]
    # A rare label may never happen to come alone, so most words will do where there are many lists.
    needed = (
        len(joined) / 2 if len(lists) >= 2 * len({word for words in lists for word in words}) else len(joined)
    )
    return " " if joined and sum(joined) >= needed else None


def _listed(cell: str, separator: str) -> set[str]:
    return {label.strip() for label in cell.split(separator)} - {""}
