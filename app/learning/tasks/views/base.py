"""Defines what an evaluation keeps of one output, and the questions that can be asked of it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Generic, NoReturn, Self, TypeVar

import numpy as np
from PIL import Image

from app.data.browsing import abridged, rows_to_json
from app.data.dataset import Rows
from app.data.scanning import release_pages
from app.data.spelling import clean
from app.errors import NotFound, Refusal
from app.learning.row_origins import origin_of
from app.learning.samples import Flags, Samples
from app.learning.scaling import Floats, blocks
from app.learning.tasks.base import Array, OutputColumns, Task
from app.learning.timeline import Timeline
from engine.errors import suggest

Json = dict[str, Any]
TargetT = TypeVar("TargetT", bound=Task)

MAX_ARRAY_VALUES = 64
VIEWS: dict[str, type["EvaluationView[Any]"]] = {}
"""Holds each task's view, by the name that the view gives as `task` in its class statement."""


@dataclass(frozen=True)
class SampleFilter:
    """Says which samples to list. A class is given by its name."""

    actual: str | None = None
    predicted: str | None = None
    not_actual: str | None = None
    not_predicted: str | None = None
    wrong: bool | None = None


@dataclass(frozen=True)
class EvaluationView(ABC, Generic[TargetT]):
    """Answers queries on one output. A place is a sample's index; `worst` orders the places by `error`."""

    target: TargetT
    timeline: Timeline | None
    samples: Samples
    arrays: dict[str, Array]

    def __init_subclass__(cls, task: str | None = None) -> None:
        super().__init_subclass__()
        if task:
            VIEWS[task] = cls

    @classmethod
    @abstractmethod
    def keep(cls, target: TargetT, outputs: Floats, encoded: Array, summary: Array) -> dict[str, Array]:
        """Returns what is stored of some samples beside the task's `summary`. It includes their `error`."""

    @classmethod
    def describe(cls, target: TargetT, timeline: Timeline | None) -> Json:
        return target.choice()

    @abstractmethod
    def answers(self, places: Rows) -> list[Json]:
        """Returns for each place what was `actual` and what was `predicted`."""

    @abstractmethod
    def tabulate(self, places: Rows) -> OutputColumns:
        """Returns the answers as columns of a CSV file."""

    def at(self, threshold: float) -> Self:
        raise Refusal(
            "`threshold` is for rows of two classes, for multilabel or for boxes, and this output has none."
        )

    def ranked(self, row_filter: SampleFilter) -> Rows:
        """Returns the places that are chosen, the worst first."""
        worst = self.arrays["worst"]
        return worst if row_filter == SampleFilter() else worst[self.matches(row_filter)[worst]]

    def matches(self, row_filter: SampleFilter) -> Flags:
        self._lacks("classes to choose rows by")

    def counts(self) -> Array:
        """Returns for each class how often it was rightly predicted, was true, and was predicted."""
        self._lacks("classes")

    def class_details(self) -> list[Json]:
        """Returns for each class the scores that do not follow from `counts`."""
        return [{} for _ in self.classes]

    def confusion(self) -> Array:
        """Returns the actual class, the predicted class and the count of each cell that is not empty."""
        self._lacks("confusion matrix")

    def scores(self, label: str | None) -> tuple[str, Flags, Floats]:
        """Returns a class's name, the samples that have it, and their log odds of having it."""
        self._lacks("ROC or precision-recall curves")

    def probabilities(self, label: str | None) -> tuple[str | None, Iterator[tuple[Flags, Floats]]]:
        """Returns a class's name and, part by part, whether each sample has it and how likely that was."""
        self._lacks("reliability plot")

    def residuals(self, column: str | None, ahead: int, points: int) -> Json:
        self._lacks("residuals")

    def forecasts(self, column: str | None, series: int, ahead: int, offset: int, limit: int) -> Json:
        self._lacks("forecasts")

    def series_scores(self, column: str | None, offset: int, limit: int) -> Json:
        self._lacks("series")

    def actual_of(self, samples: Samples) -> list[Any]:
        """Returns the `actual` answer of any labelled samples, such as training's, as `answers` gives it."""
        self._lacks("map or nearest rows")

    def image(self, place: int, kind: str, size: int) -> Image.Image:
        self._lacks("masks or reconstructed images")

    @property
    def classes(self) -> tuple[str, ...]:
        return self.target.class_names

    def place_of(self, row: int) -> int:
        if not len(found := np.flatnonzero(self.samples.rows == row)):
            raise NotFound(f"Row {row} is not among those that were evaluated.")
        return int(found[0])

    def listed(self, places: Rows) -> list[Json]:
        errors = self.arrays["error"][places].tolist()
        parts = zip(describe_rows(self.samples[places]), errors, self.answers(places), strict=True)
        return [{**row, "error": error, **answer} for row, error, answer in parts]

    def _with(self, target: TargetT) -> Self:
        return replace(self, target=target)

    def _lacks(self, what: str) -> NoReturn:
        raise Refusal(f"The task of this output is {self.target.task}, which has no {what}.")


def describe_rows(samples: Samples) -> list[Json]:
    """Returns each sample's row number, its place in the uploaded files, and its cells."""
    dataset, rows = samples.dataset, samples.rows.tolist()
    cells = rows_to_json(abridged(dataset, MAX_ARRAY_VALUES), rows, images=False)
    return [
        {"row": row, "origin": origin_of(dataset, row), "cells": own}
        for row, own in zip(rows, cells, strict=True)
    ]


def position(name: str, names: tuple[str, ...] | list[str], what: str) -> int:
    if name not in names and (name := clean(name)) not in names:
        raise Refusal(f"This output has no {what} `{name}`. {suggest(name, names)}")
    return names.index(name)


def scan(*arrays: Array) -> Iterator[tuple[Array, ...]]:
    """Yields the same runs of rows of each. What has been read is released from memory."""
    for block in blocks(len(arrays[0]), max(math.prod(each.shape[1:]) for each in arrays)):
        yield tuple(each[block] for each in arrays)
        for each in arrays:
            release_pages(each)
