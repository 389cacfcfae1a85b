"""Any number of labels for each row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from app.data.dataset import Column, Dataset
from app.data.spelling import sorted_labels
from app.errors import Refusal, listing
from app.learning.samples import Flags, Samples
from app.learning.scaling import Floats, blocks
from app.learning.tasks.base import BINARY_LOSS, Array, Cells, Prediction, Task, repeated
from app.learning.tasks.classification import probability_cells
from app.learning.tasks.scores import logit, precision_recall_f1, sigmoid
from app.limits import CLASSES

SEPARATORS = (";", "|", ",")
_YES = ("1", "yes", "y", "true", "t", "x")
_NO = ("0", "no", "n", "false", "f")


def is_flag(column: Column) -> bool:
    """Whether it holds only yes and no."""
    if column.type == "category":
        return {label.casefold() for label in column.labels} <= {*_YES, *_NO}
    if column.type not in ("number", "array") or len(column.shape) > 1:
        return False
    parts = (column.values[block] for block in blocks(len(column.values), column.values[0].size))
    return all(((part == 0) | (part == 1) | np.isnan(part)).all() for part in parts)


@dataclass(frozen=True)
class Multilabel(Task):
    sources: tuple[str, ...]
    classes: tuple[str, ...]
    separator: str | None = None
    """Between the labels in the cells of one column. Without it, each column is yes or no."""
    shares: tuple[float, ...] = ()
    """Of the training rows that have each label."""
    threshold: float = 0.5
    task: Literal["multilabel"] = "multilabel"

    baseline = "each label's majority"

    @classmethod
    def of(cls, columns: list[Column]) -> Self:
        first, names = columns[0], tuple(column.name for column in columns)
        if len(columns) == 1 and first.type in ("category", "text") and not is_flag(first):
            return cls._of_lists(first.categorical())
        if wrong := [column.name for column in columns if not is_flag(column)]:
            raise Refusal(
                f"Multilabel takes columns of yes and no (or 1 and 0), or one column that lists labels with "
                f"{listing(SEPARATORS)} between them. {listing(wrong)} holds other values."
            )
        labels = [
            f"{column.name} {place}" if column.shape else column.name
            for column in columns
            for place in range(column.values[0].size)
        ]
        return cls(names, tuple(labels))

    @classmethod
    def _of_lists(cls, column: Column) -> Self:
        separator = next((mark for mark in SEPARATORS if any(mark in cell for cell in column.labels)), ";")
        labels = sorted_labels({label for cell in column.labels for label in _listed(cell, separator)})
        if not labels:
            raise Refusal(f"A target has at least one label, but `{column.name}` has none.")
        if len(labels) > CLASSES.most:
            raise Refusal(CLASSES.passed(f"The target `{column.name}` has {len(labels):,} labels,"))
        return cls((column.name,), labels, separator)

    def fitted(self, samples: Samples, normalize: bool) -> Self:
        counts = sum(self.encode(samples[block]).sum(0, float) for block in blocks(len(samples), *self.shape))
        return replace(self, shares=tuple((np.clip(counts, 0.5, len(samples) - 0.5) / len(samples)).tolist()))

    @property
    def columns(self) -> tuple[str, ...]:
        return self.sources

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.classes),)

    @property
    def losses(self) -> tuple[str, ...]:
        return (BINARY_LOSS,)

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("accuracy", "exact_match", "precision", "recall", "f1")

    def labelled(self, dataset: Dataset) -> Flags:
        """An empty cell lists no label. It also means no in a column that is only ever ticked."""
        present = np.ones(len(dataset), bool)
        for column in (dataset[name] for name in self.sources if self.separator is None):
            if column.type != "category" or any(label.casefold() in _NO for label in column.labels):
                present &= column.present()
        return present

    def with_threshold(self, threshold: float) -> Self:
        return replace(self, threshold=threshold)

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
            lists = [_listed(cell, self.separator) for cell in column.texts(samples.rows)]
            if unknown := set().union(*lists) - set(self.classes):
                raise Refusal(f"`{column.name}` has {listing(sorted(unknown))}, which training did not have.")
            return np.array([[label in each for label in self.classes] for each in lists])
        if column.type in ("category", "text"):
            answers = {**dict.fromkeys(_YES, 1), **dict.fromkeys((*_NO, ""), 0)}
            return np.array([[answers.get(cell.casefold(), -1)] for cell in column.texts(samples.rows)])
        return column.values[samples.rows].reshape(len(samples), -1)

    def naive(self, samples: Samples) -> Floats:
        return repeated(np.array([logit(share) for share in self.shares]), len(samples))

    def summarize(self, outputs: Floats, encoded: Array, samples: Samples) -> Array:
        truth, chosen = encoded > 0, self.chosen(outputs)
        return np.stack([each.sum(axis=1) for each in (truth & chosen, truth, chosen)], axis=1)

    def score(self, summary: Array) -> dict[str, float]:
        """Every label of every row counts alike."""
        hits, true, predicted = summary.T
        wrong = true + predicted - 2 * hits
        scores = {
            "accuracy": 1 - float(wrong.mean()) / len(self.classes),
            "exact_match": float(np.mean(wrong == 0)),
        }
        return scores | precision_recall_f1(*summary.sum(axis=0))

    def decode(self, outputs: Floats, samples: Samples) -> list[Prediction]:
        return [
            {
                "labels": [self.classes[place] for place in np.flatnonzero(chosen)],
                "probabilities": dict(zip(self.classes, shares, strict=True)),
            }
            for chosen, shares in zip(self.chosen(outputs), sigmoid(outputs).tolist(), strict=True)
        ]

    def tabulate(self, predictions: Sequence[Prediction]) -> Cells:
        name = self.sources[0] if self.separator else "labels"
        listed = [(self.separator or ";").join(each["labels"]) for each in predictions]
        return {f"predicted {name}": listed, **probability_cells(self.classes, predictions)}

    def chosen(self, outputs: Floats) -> Flags:
        return outputs >= logit(self.threshold)


def _listed(cell: str, separator: str) -> set[str]:
    return {label.strip() for label in cell.split(separator)} - {""}
