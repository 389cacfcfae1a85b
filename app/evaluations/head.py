"""What an evaluation keeps of one output, and the questions that can be asked of it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Generic, NoReturn, Self, TypeVar

import numpy as np
from PIL import Image

from app.data.browsing import rows_to_json
from app.data.dataset import Dataset, Rows
from app.data.spelling import clean
from app.errors import NotFound, Refusal
from app.evaluations.origins import origin_of
from app.learning.preprocessing import Preprocessing
from app.learning.samples import Flags, Samples
from app.learning.scaling import Floats
from app.learning.tasks import Target
from app.learning.tasks.base import Array, Cells
from engine.errors import suggest

Json = dict[str, Any]
TargetT = TypeVar("TargetT", bound=Target)

MAX_ARRAY_VALUES = 64


@dataclass(frozen=True)
class Choosing:
    """Which samples to list. A class is given by its name."""

    actual: str | None = None
    predicted: str | None = None
    not_actual: str | None = None
    not_predicted: str | None = None
    wrong: bool | None = None


@dataclass(frozen=True)
class Head(ABC, Generic[TargetT]):
    """A place counts the evaluation's samples. Each has an `error`, and `worst` has them in its order."""

    target: TargetT
    preprocessing: Preprocessing
    samples: Samples
    arrays: dict[str, Array]

    @classmethod
    @abstractmethod
    def keep(cls, target: TargetT, outputs: Floats, encoded: Array, summary: Array) -> dict[str, Array]:
        """Of some samples, what is stored beside the task's `summary`."""

    @classmethod
    def describe(cls, target: TargetT, preprocessing: Preprocessing) -> Json:
        return {}

    @abstractmethod
    def answers(self, places: Rows) -> list[Json]:
        """For each, what was `actual` and what was `predicted`."""

    @abstractmethod
    def tabulate(self, places: Rows) -> Cells:
        """As columns of a CSV file."""

    def at(self, threshold: float) -> Self:
        raise Refusal(
            "`threshold` is for rows of two classes or for multilabel, and this output has neither."
        )

    def ranked(self, choosing: Choosing) -> Rows:
        """The places that are chosen, the worst first."""
        worst = self.arrays["worst"]
        return worst if choosing == Choosing() else worst[self.matches(choosing)[worst]]

    def matches(self, choosing: Choosing) -> Flags:
        self._lacks("classes to choose rows by")

    def counts(self) -> Array:
        """For each class: how often it was rightly predicted, how often it was true, how often predicted."""
        self._lacks("classes")

    def confusion(self) -> Array:
        """Actual class, predicted class and count, for the cells that are not empty, as most are."""
        self._lacks("confusion matrix")

    def scores(self, label: str | None) -> tuple[str, Flags, Floats]:
        """A class's name, the samples that have it, and their log odds of having it."""
        self._lacks("ROC or precision-recall curves")

    def residuals(self, column: str | None, ahead: int, points: int) -> Json:
        self._lacks("residuals")

    def forecasts(self, column: str | None, series: int, ahead: int, offset: int, limit: int) -> Json:
        self._lacks("forecasts")

    def picture(self, place: int, kind: str, size: int) -> Image.Image:
        self._lacks("masks or reconstructed pictures")

    @property
    def classes(self) -> tuple[str, ...]:
        return getattr(self.target, "classes", ())

    def place_of(self, row: int) -> int:
        if not len(found := np.flatnonzero(self.samples.rows == row)):
            raise NotFound(f"Row {row} is not among those that were evaluated.")
        return int(found[0])

    def listed(self, places: Rows) -> list[Json]:
        rows = self.samples[places].rows
        cells = rows_to_json(_brief(self.samples.dataset), rows, pictures=False)
        parts = zip(
            rows.tolist(), cells, self.arrays["error"][places].tolist(), self.answers(places), strict=True
        )
        return [
            {
                "row": row,
                "origin": origin_of(self.samples.dataset, row),
                "cells": own,
                "error": error,
                **answer,
            }
            for row, own, error, answer in parts
        ]

    def _with(self, target: TargetT) -> Self:
        return replace(self, target=target)

    def _lacks(self, what: str) -> NoReturn:
        raise Refusal(f"The task of this output is {self.target.task}, which has no {what}.")


def position(name: str, names: tuple[str, ...] | list[str], what: str) -> int:
    if name not in names and (name := clean(name)) not in names:
        raise Refusal(f"This output has no {what} `{name}`. {suggest(name, names)}")
    return names.index(name)


def _brief(dataset: Dataset) -> Dataset:
    """With its long arrays cut short."""
    columns = [
        replace(each, values=each.values.reshape(len(dataset), -1)[:, :MAX_ARRAY_VALUES])
        if each.type == "array" and each.values[0].size > MAX_ARRAY_VALUES
        else each
        for each in dataset.columns
    ]
    return replace(dataset, columns=columns)
