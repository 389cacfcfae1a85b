"""One class for each row."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from app.data.codes import label_counts
from app.data.dataset import Column, Rows
from app.data.spelling import ClassIndex, class_key
from app.data.targets import positive_of
from app.errors import Refusal
from app.learning.samples import Samples
from app.learning.scaling import Floats
from app.learning.tasks.base import (
    BINARY_LOSS,
    CLASS_LOSSES,
    Array,
    Cells,
    Prediction,
    Task,
    Threshold,
    repeated,
)
from app.learning.tasks.scores import (
    area_under_roc,
    class_counts,
    logit,
    precision_recall_f1,
    ratio,
    threshold_at,
)
from app.limits import CLASSES
from engine.errors import suggest

MAX_TABULATED_CLASSES = 20
_EVEN_ODDS = 0.5


class Choice(Task):
    """A task whose outputs are scores for classes, along a sample's first axis."""

    baseline = "the majority class"

    classes: tuple[str, ...]
    counts: tuple[int, ...]
    positive: int
    threshold: float | None

    def __post_init__(self) -> None:
        if (
            len(self.counts) not in (0, len(self.classes))
            or self.positive not in (0, 1)
            or not self.classes[1:]
        ):
            raise ValueError("the classes are not described whole")

    def with_threshold(self, threshold: float) -> Self | None:
        return replace(self, threshold=threshold) if len(self.classes) == 2 else None  # type: ignore[type-var]

    def balancing(self) -> dict[str, list[float]]:
        return {"weight": (sum(self.counts) / (len(self.counts) * np.maximum(self.counts, 1))).tolist()}

    def _priors(self) -> Floats:
        """Logits that give each class its share of the training rows."""
        return np.log(np.maximum(self.counts, 0.5))

    def _margins(self, logits: Floats) -> Floats:
        return logits[:, self.positive] - logits[:, 1 - self.positive]

    def chosen(self, logits: Floats) -> Array:
        if self.threshold is None:
            return np.asarray(logits.argmax(axis=1))
        return np.where(self._margins(logits) >= logit(self.threshold), self.positive, 1 - self.positive)


def checked_classes(name: str, classes: tuple[str, ...]) -> tuple[str, ...]:
    if len(classes) < 2:
        raise Refusal(f"A target has at least 2 classes, but `{name}` has {len(classes)}.")
    if len(classes) > CLASSES.most:
        raise Refusal(CLASSES.passed(f"The target `{name}` has {len(classes):,} different values,"))
    return classes


def positive_place(name: str, classes: tuple[str, ...], positive: str | None) -> int:
    if positive is None:
        return 1
    if len(classes) != 2:
        raise Refusal(f"`positive` picks one of two classes, but `{name}` has {len(classes):,}.")
    if (place := ClassIndex(classes).position(positive)) == len(classes):
        raise Refusal(f"`{name}` has no class `{positive}` to be `positive`. {suggest(positive, classes)}")
    return place


def merged_spellings(counts: Mapping[str, int]) -> dict[str, int]:
    """Returns the count of each class, under its commonest spelling."""
    usual: dict[str, str] = {}
    merged: Counter[str] = Counter()
    for label, count in Counter(counts).most_common():
        merged[usual.setdefault(class_key(label), label)] += count
    return {label: merged[label] for label in counts if label in merged}


@dataclass(frozen=True)
class Classification(Choice):
    column: str
    classes: tuple[str, ...]
    positive: int = 1
    """Which of two classes a threshold, precision and recall are about."""
    counts: tuple[int, ...] = ()
    """Of the training rows."""
    one_logit: bool = False
    """Whether the model gives one score, for the positive class."""
    threshold: float | None = None
    task: Literal["classification"] = "classification"
    is_balanced: bool = False
    """Whether each probability is held against its class's share of the training rows to choose a class."""
    loss_weights: tuple[float, ...] = ()
    """What each class counted for in the loss. The network's odds are too high by as much."""
    smoothing: float = 0.0
    """The loss's label smoothing, which raises the probabilities of rare classes."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.one_logit and len(self.classes) != 2:
            raise ValueError("one logit tells two classes apart")
        if len(self.loss_weights) not in (0, len(self.classes)) or min(self.loss_weights, default=1) <= 0:
            raise ValueError("each class needs a positive weight")

    @classmethod
    def of(cls, column: Column, positive: str | None, threshold: Threshold = None) -> Self:
        """A category's classes were settled at import, where the user may have kept spellings apart."""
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
        counts = np.bincount(self.positions(samples), minlength=len(self.classes))
        return replace(self, counts=tuple(counts.tolist()))._with_own_threshold()

    def trained_with(self, loss: Mapping[str, Any]) -> Self:
        weights = loss.get("weight")
        if self.one_logit:
            factors = loss.get("pos_weight")
            weights = factors and [factors[0] if place == self.positive else 1.0 for place in range(2)]
        # The wrong number of weights is refused with the model. Of a class with none, nothing is learnt.
        usable = weights if weights and len(weights) == len(self.classes) and min(weights) else ()
        smoothing = loss.get("label_smoothing", 0.0)
        return replace(self, loss_weights=tuple(usable), smoothing=smoothing)._with_own_threshold()

    def choice(self) -> dict[str, Any]:
        threshold = _EVEN_ODDS if self.threshold is None else self.threshold
        return self.settings() | {"threshold": threshold} if len(self.classes) == 2 else {}

    def settings(self) -> dict[str, Any]:
        return {"positive": self.classes[self.positive]} if len(self.classes) == 2 else {}

    def _with_own_threshold(self) -> Self:
        is_given = self.threshold is not None and not self.is_balanced
        if is_given or len(self.classes) > 2 or not (offsets := self._offsets).any():
            return self
        return replace(self, threshold=threshold_at(math.exp(-self._margins(offsets[np.newaxis])[0])))

    @property
    def _offsets(self) -> Floats:
        """What is added to true logits before the highest is chosen."""
        if self.is_balanced:
            # A class that training lacks gets no help.
            shares = np.array([count or max(self.counts) for count in self.counts]) / sum(self.counts)
            return np.asarray(-np.log((1 - self.smoothing) * shares + self.smoothing / len(shares)))
        return np.asarray(np.log(self.loss_weights or np.ones(len(self.classes))))

    def chosen(self, logits: Floats) -> Array:
        offsets = self._offsets
        return super().chosen(logits + offsets if self.threshold is None and offsets.any() else logits)

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def shape(self) -> tuple[int, ...]:
        return (1 if self.one_logit else len(self.classes),)

    @property
    def losses(self) -> tuple[str, ...]:
        return (BINARY_LOSS,) if self.one_logit else CLASS_LOSSES

    @property
    def metrics(self) -> tuple[str, ...]:
        return (
            "accuracy",
            "balanced_accuracy",
            "f1",
            *("precision", "recall", "auc") * (len(self.classes) == 2),
        )

    def balancing(self) -> dict[str, list[float]]:
        weights = super().balancing()["weight"]
        odds = weights[self.positive] / weights[1 - self.positive]
        return {"pos_weight": [odds]} if self.one_logit else {"weight": weights}

    def positions(self, samples: Samples) -> Rows:
        column, rows = samples.dataset[self.column], samples.rows
        positions = column.positions(self.classes, rows)
        if (unknown := positions == len(self.classes)).any():
            (label,) = column.categorical().texts([rows[unknown.argmax()]])
            raise Refusal(f"`{self.column}` has the class `{label}`, which the model was not trained on.")
        return positions

    def encode(self, samples: Samples) -> Array:
        positions = self.positions(samples)
        return (positions[:, np.newaxis] == self.positive).astype(np.float32) if self.one_logit else positions

    def naive(self, samples: Samples) -> Floats:
        priors = self._priors()
        return repeated(self._margins(priors[np.newaxis]) if self.one_logit else priors, len(samples))

    def summarize(self, outputs: Floats, encoded: Array, samples: Samples) -> Array:
        logits = self.by_class(outputs)
        return np.stack(
            [self.positions(samples), self.chosen(logits), self._margins(logits)], 1, dtype=np.float32
        )

    def score(self, summary: Array) -> dict[str, float]:
        """F1 is that of the positive class or, of more than two, the mean of those that occur."""
        truth, chosen = summary[:, 0].astype(np.int32), summary[:, 1].astype(np.int32)
        hits, true, predicted = counts = class_counts(truth, chosen, len(self.classes))
        scores = {
            "accuracy": float(hits.sum() / len(truth)),
            "balanced_accuracy": float(ratio(hits, true)[true > 0].mean()),
            "f1": float(ratio(2 * hits, true + predicted)[true + predicted > 0].mean()),
        }
        if len(self.classes) == 2:
            scores |= precision_recall_f1(*counts[:, self.positive])
            scores |= {"auc": area_under_roc(truth == self.positive, summary[:, 2])} if true.all() else {}
        return scores

    def decode(self, outputs: Floats, samples: Samples) -> list[Prediction]:
        logits = self.by_class(outputs)
        return [
            {"label": self.classes[chosen], "probabilities": dict(zip(self.classes, row, strict=True))}
            for chosen, row in zip(self.chosen(logits), _softmax(logits).tolist(), strict=True)
        ]

    def decode_for_table(self, outputs: Floats, samples: Samples) -> list[Prediction]:
        if len(self.classes) <= MAX_TABULATED_CLASSES:
            return self.decode(outputs, samples)
        logits = self.by_class(outputs)
        return [
            {"label": self.classes[chosen], "probabilities": {self.classes[chosen]: float(row[chosen])}}
            for chosen, row in zip(self.chosen(logits), _softmax(logits), strict=True)
        ]

    def tabulate(self, predictions: Sequence[Prediction]) -> Cells:
        return {
            f"predicted {self.column}": [each["label"] for each in predictions],
            f"confidence in {self.column}": [each["probabilities"][each["label"]] for each in predictions],
            **probability_cells(self.classes, predictions),
        }

    def by_class(self, outputs: Floats) -> Floats:
        """Returns logits whose softmax is each class's true probability."""
        # The softmax of 0 and a logit is its sigmoid.
        logits = outputs * (np.arange(2) == self.positive) if self.one_logit else outputs
        return logits - np.log(self.loss_weights, dtype=np.float32) if self.loss_weights else logits


def _softmax(logits: Floats) -> Array:
    odds = np.exp(logits.astype(np.float64) - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def probability_cells(classes: tuple[str, ...], predictions: Sequence[Prediction]) -> Cells:
    shown = classes if len(classes) <= MAX_TABULATED_CLASSES else ()
    return {f"probability of {name}": [each["probabilities"][name] for each in predictions] for name in shown}
