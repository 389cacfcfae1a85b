"""Defines what the tasks that give scores for classes share."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Self

import numpy as np

from app.data.dataset import Column
from app.data.spelling import ClassIndex, class_key
from app.errors import Refusal
from app.learning.features.base import NO_SOURCE, by_name
from app.learning.index_map import IndexMap
from app.learning.samples import Flags, Samples
from app.learning.scaling import Floats
from app.learning.tasks.base import BINARY_LOSS, Array, LossConfig, OutputColumns, Task, repeated
from app.learning.tasks.scores import logit
from app.limits import CLASSES
from engine.errors import suggest

if TYPE_CHECKING:
    from app.learning.draft import JobDraft

MAX_TABULATED_CLASSES = 20
RARE_SHARE = 0.1  # of the rows of the commonest class
# With fewer, a score that counts rows moves in steps so large that luck picks the epoch.
MIN_ROWS_TO_COUNT = 150
# Where classes are balanced, a constant ties them all. So small a lead settles it, and leaves the loss alone.
_MAJORITY_LEAD = 2e-3


class LogitsTask(Task):
    """Is the base of tasks whose outputs are logits for classes, along a sample's first axis."""

    gives = "logits"

    classes: tuple[str, ...]

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.classes

    @classmethod
    def propose(cls, draft: "JobDraft", columns: list[Column]) -> None:
        draft.use_usual_template(columns, can_mirror=True)

    def index_map_from(self, old: Task) -> IndexMap | None:
        if not isinstance(old, LogitsTask):
            return None
        places = by_name(*self._matched_names(old))
        old_positive, positive = old._class_of_one_logit, self._class_of_one_logit
        if old_positive is None and positive is None:
            return IndexMap(tuple(places), len(old.classes))
        if old_positive is None or positive is None:
            return None
        if places[positive] == NO_SOURCE:
            return IndexMap((NO_SOURCE,), 1)
        return IndexMap((0,), 1, is_negated=places[positive] != old_positive)

    def _usable_weights(self, weights: Sequence[float] | None) -> tuple[float, ...]:
        # The wrong number of weights is refused with the model. Of a class with none, nothing is learnt.
        return tuple(weights) if weights and len(weights) == len(self.classes) and min(weights) else ()

    def _matched_names(self, old: "LogitsTask") -> tuple[Sequence[str], Sequence[str]]:
        """Returns the names by which the old classes and the new are matched."""
        return old.classes, self.classes

    @property
    def _class_of_one_logit(self) -> int | None:
        return None

    @property
    def _ties_classes(self) -> bool:
        """Returns whether no class is chosen over another when each has its share of training."""
        return False

    def baseline_outputs(self, loss: LossConfig, samples: Samples) -> Floats:
        """Returns the best constant logits. For Dice and unweighted losses, those give training's shares."""
        priors = self.naive(samples[:1])[0]
        logits = priors.astype(np.float64)
        if loss["type"] == BINARY_LOSS:
            logits += _log(loss["pos_weight"] or (1.0,))
            lead = np.sign(priors)
        else:
            lead = priors == priors.max(axis=0)
        weights, smoothing = loss.get("weight"), loss.get("label_smoothing", 0.0)
        if loss["type"] == "CrossEntropyLoss" and (weights or smoothing):
            shares = np.exp(logits) / np.exp(logits).sum(axis=0)
            smoothed = (1 - smoothing) * shares + smoothing / len(shares)
            logits = (np.log(smoothed).T + _log(weights or (1.0,))).T
        is_tied = (logits != priors).any() or self._ties_classes
        return repeated(logits + _MAJORITY_LEAD * lead if is_tied else logits, len(samples))


class SingleLabelTask(LogitsTask):
    """Is the base of tasks that choose one of their classes."""

    baseline = "the majority class"
    takes_several = False
    takes_positive = True

    column: str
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

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    def with_threshold(self, threshold: float) -> Self | None:
        return replace(self, threshold=threshold) if len(self.classes) == 2 else None  # type: ignore[type-var]

    def balancing(self) -> dict[str, list[float]]:
        return {"weight": (sum(self.counts) / (len(self.counts) * np.maximum(self.counts, 1))).tolist()}

    def _priors(self) -> Floats:
        """Returns logits that give each class its share of the training rows."""
        return np.log(np.maximum(self.counts, 0.5))

    def _margins(self, logits: Floats) -> Floats:
        return logits[:, self.positive] - logits[:, 1 - self.positive]

    def agreement(self, outputs: Floats, others: Floats, spread: Floats) -> Flags:
        return np.asarray(self.chosen(outputs) == self.chosen(others))

    def chosen(self, logits: Floats) -> Array:
        if self.threshold is None:
            return np.asarray(logits.argmax(axis=1))
        return np.where(self._margins(logits) >= logit(self.threshold), self.positive, 1 - self.positive)


def checked_classes(name: str, classes: tuple[str, ...]) -> tuple[str, ...]:
    if len(classes) < 2:
        raise Refusal(f"A target has at least 2 classes, but `{name}` has {len(classes)}.")
    if len(classes) > CLASSES.maximum:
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


def probability_cells(classes: tuple[str, ...], shares: Floats) -> OutputColumns:
    shown = classes if len(classes) <= MAX_TABULATED_CLASSES else ()
    return {f"probability of {name}": shares[:, place] for place, name in enumerate(shown)}


def _log(weights: Sequence[float]) -> Floats:
    return np.asarray(np.log(np.maximum(weights, np.finfo(np.float32).tiny)))
