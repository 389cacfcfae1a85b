"""Defines the views of tasks that give a row one class, or any number of labels."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np

from app.data.dataset import Rows
from app.errors import Refusal
from app.learning.samples import Flags, Samples
from app.learning.scaling import Floats
from app.learning.tasks.base import Array, OutputColumns
from app.learning.tasks.classes import probability_cells
from app.learning.tasks.classification import Classification
from app.learning.tasks.multilabel import Multilabel
from app.learning.tasks.scores import confusion_counts, sigmoid
from app.learning.tasks.views.base import EvaluationView, Json, SampleFilter, position, scan

_LIKELIEST = 5


class ClassificationView(EvaluationView[Classification], task="classification"):
    """Shows an evaluation of classes by cross-entropy, so the worst mistakes are the surest."""

    @classmethod
    def keep(
        cls, target: Classification, outputs: Floats, encoded: Array, summary: Array
    ) -> dict[str, Array]:
        logits, truth = target.by_class(outputs), summary[:, 0].astype(np.int64)
        return {"logits": logits, "error": -_log_shares(logits)[np.arange(len(truth)), truth]}

    def at(self, threshold: float) -> Self:
        target = self.target.with_threshold(threshold)
        return self._with(target) if target else super().at(threshold)

    @cached_property
    def _truth(self) -> Array:
        return self.arrays["summary"][:, 0].astype(np.int32)

    @cached_property
    def _chosen(self) -> Array:
        if self.target.threshold is None:
            return self.arrays["summary"][:, 1].astype(np.int32)
        return self.target.chosen(self.arrays["logits"])

    def matches(self, row_filter: SampleFilter) -> Flags:
        truth, chosen = self._truth, self._chosen
        return matching(row_filter, self.classes, truth.__eq__, chosen.__eq__, lambda: truth != chosen)

    def counts(self) -> Array:
        return confusion_counts(self._truth, self._chosen, len(self.classes))

    def confusion(self) -> Array:
        size = len(self.classes)
        keys, counts = np.unique(self._truth.astype(np.int64) * size + self._chosen, return_counts=True)
        return np.stack([*np.divmod(keys, size), counts], axis=1)

    def scores(self, label: str | None) -> tuple[str, Flags, Floats]:
        """Returns one class's name, samples and log odds. Of more than two, it is one against the rest."""
        is_binary = len(self.classes) == 2
        place = (
            (self.target.positive if is_binary else 0)
            if label is None
            else position(label, self.classes, "class")
        )
        if is_binary:
            odds = self.arrays["summary"][:, 2] * (1 if place == self.target.positive else -1)
        else:
            odds = np.concatenate(
                [
                    part[:, place] - _log_sum(np.delete(part, place, 1))
                    for (part,) in scan(self.arrays["logits"])
                ]
            )
        return self.classes[place], self._truth == place, odds

    def probabilities(self, label: str | None) -> tuple[str | None, Iterator[tuple[Flags, Floats]]]:
        """Of more than two classes, the default is each row's likeliest, which has no name."""
        if label is not None or len(self.classes) == 2:
            return _as_probabilities(*self.scores(label))
        return None, (
            (logits.argmax(axis=1) == truth, np.exp(_log_shares(logits).max(axis=1)))
            for logits, truth in scan(self.arrays["logits"], self._truth)
        )

    def actual_of(self, samples: Samples) -> list[Any]:
        return [self.classes[each] for each in self.target.strata(samples)]

    def answers(self, places: Rows) -> list[Json]:
        shares = np.exp(_log_shares(self.arrays["logits"][places]))
        return [
            {
                "actual": self.classes[truth],
                "predicted": self.classes[chosen],
                "wrong": bool(truth != chosen),
                "probabilities": _likeliest(self.classes, own, [truth, chosen]),
            }
            for truth, chosen, own in zip(self._truth[places], self._chosen[places], shares, strict=True)
        ]

    def tabulate(self, places: Rows) -> OutputColumns:
        shares, chosen = np.exp(_log_shares(self.arrays["logits"][places])), self._chosen[places]
        return {
            **self.target.choice_cells(chosen, shares),
            "correct": _yes_or_no(chosen == self._truth[places]),
            **probability_cells(self.classes, shares),
        }


class MultilabelView(EvaluationView[Multilabel], task="multilabel"):
    """Shows an evaluation of labels by their mean cross-entropy. A row is wrong if any label is."""

    @classmethod
    def keep(cls, target: Multilabel, outputs: Floats, encoded: Array, summary: Array) -> dict[str, Array]:
        truth, logits = encoded > 0, target.by_label(outputs)
        error = np.logaddexp(0, np.where(truth, -logits, logits), dtype=np.float64).mean(axis=1)
        return {"logits": logits, "truth": truth, "error": error}

    def at(self, threshold: float) -> Self:
        return self._with(self.target.with_threshold(threshold))

    def _column(self, name: str, place: int) -> Array:
        return np.concatenate([part[:, place].copy() for (part,) in scan(self.arrays[name])])

    def matches(self, row_filter: SampleFilter) -> Flags:
        def is_given(place: int) -> Flags:  # All labels are chosen, as each may have its own threshold.
            parts = scan(self.arrays["logits"])
            return np.concatenate([self.target.chosen(odds)[:, place].copy() for (odds,) in parts])

        def wrong() -> Flags:
            parts = scan(self.arrays["truth"], self.arrays["logits"])
            return np.concatenate([(truth != self.target.chosen(odds)).any(axis=1) for truth, odds in parts])

        return matching(row_filter, self.classes, lambda place: self._column("truth", place), is_given, wrong)

    def counts(self) -> Array:
        counts = np.zeros((3, len(self.classes)), np.int64)
        for truth, logits in scan(self.arrays["truth"], self.arrays["logits"]):
            chosen = self.target.chosen(logits)
            counts += [each.sum(axis=0) for each in (truth & chosen, truth, chosen)]
        return counts

    def confusion(self) -> Array:
        raise Refusal("Each label is a yes or a no of its own, so read its counts from `classes`.")

    def scores(self, label: str | None) -> tuple[str, Flags, Floats]:
        place = 0 if label is None else position(label, self.classes, "label")
        return self.classes[place], self._column("truth", place), self._column("logits", place)

    def probabilities(self, label: str | None) -> tuple[str | None, Iterator[tuple[Flags, Floats]]]:
        """The default is every label of every row, which has no name."""
        if label is not None:
            return _as_probabilities(*self.scores(label))
        parts = scan(self.arrays["truth"], self.arrays["logits"])
        return None, ((truth.ravel(), sigmoid(logits).ravel()) for truth, logits in parts)

    def _names(self, flags: Flags) -> list[str]:
        return [self.classes[place] for place in np.flatnonzero(flags)]

    def actual_of(self, samples: Samples) -> list[Any]:
        return [self._names(flags) for flags in self.target.encode(samples) > 0]

    def answers(self, places: Rows) -> list[Json]:
        logits = self.arrays["logits"][places]
        rows = zip(self.arrays["truth"][places], self.target.chosen(logits), sigmoid(logits), strict=True)
        return [
            {
                "actual": self._names(truth),
                "predicted": self._names(chosen),
                "wrong": bool((truth != chosen).any()),
                "probabilities": _likeliest(self.classes, shares, np.flatnonzero(truth | chosen).tolist()),
            }
            for truth, chosen, shares in rows
        ]

    def tabulate(self, places: Rows) -> OutputColumns:
        logits, separator = self.arrays["logits"][places], self.target.separator
        chosen, name = self.target.chosen(logits), self.target.sources[0] if separator else "labels"
        return {
            f"predicted {name}": [(separator or ";").join(self._names(each)) for each in chosen],
            "correct": _yes_or_no((chosen == self.arrays["truth"][places]).all(axis=1)),
            **probability_cells(self.classes, sigmoid(logits)),
        }


def matching(
    row_filter: SampleFilter,
    classes: tuple[str, ...],
    has: Callable[[int], Flags],
    is_given: Callable[[int], Flags],
    wrong: Callable[[], Flags],
) -> Flags:
    """Returns where every condition holds. There is one at least."""
    conditions = [
        flags_of(position(name, classes, "class")) == wanted
        for name, flags_of, wanted in (
            (row_filter.actual, has, True),
            (row_filter.predicted, is_given, True),
            (row_filter.not_actual, has, False),
            (row_filter.not_predicted, is_given, False),
        )
        if name is not None
    ]
    if row_filter.wrong is not None:
        conditions.append(wrong() == row_filter.wrong)
    return np.asarray(np.all(conditions, axis=0))


def _as_probabilities(name: str, has_it: Flags, odds: Floats) -> tuple[str, Iterator[tuple[Flags, Floats]]]:
    return name, iter([(has_it, sigmoid(odds))])


def _log_sum(logits: Floats) -> Floats:
    highest = logits.max(axis=1, keepdims=True).astype(np.float64)
    return np.asarray(highest[:, 0] + np.log(np.exp(logits - highest).sum(axis=1)))


def _log_shares(logits: Floats) -> Floats:
    return logits - _log_sum(logits)[:, np.newaxis]


def _likeliest(classes: tuple[str, ...], shares: Floats, also: list[int]) -> dict[str, float]:
    shown = {*np.argsort(-shares, kind="stable")[:_LIKELIEST].tolist(), *also}
    return {classes[place]: float(shares[place]) for place in sorted(shown, key=lambda each: -shares[each])}


def _yes_or_no(flags: Flags) -> Array:
    return np.array(["no", "yes"], object)[flags.astype(np.intp)]
