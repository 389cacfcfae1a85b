"""Finds the task that a target implies, where a job names none."""

from dataclasses import dataclass

import numpy as np

from app.data.dataset import Column, Dataset
from app.data.targets import infer_target_kind
from app.learning.tasks.base import TASKS, TargetRequest
from app.learning.tasks.classification import Classification
from app.learning.tasks.multilabel import lists_labels


@dataclass(frozen=True)
class ImpliedTask:
    task: str
    other_task: str | None = None
    """Names what the task may be instead, where that is in doubt."""
    reason: str | None = None
    """Says why numbers are in doubt, as the rest of a sentence whose subject is the column."""


def implied_task(dataset: Dataset, columns: list[Column], *, is_timed: bool = False) -> ImpliedTask:
    """Returns the task that recognizes the columns. Otherwise names are classes, and numbers may be."""
    if is_timed:
        return ImpliedTask("forecasting")
    for name, task in TASKS.items():
        if task.recognizes(columns):
            return ImpliedTask(name)
    column = columns[0]
    if is_lone_text(dataset):
        return ImpliedTask("language")
    if len(columns) > 1 or np.prod(column.shape) > 1:
        return ImpliedTask("regression")
    if column.type in ("category", "text"):
        return ImpliedTask("classification", "multilabel" if lists_labels(column) else None)
    reading = infer_target_kind(column, dataset)
    task_name, other, taken = (
        ("classification", "regression", "classes")
        if reading.are_classes
        else ("regression", "classification", "a quantity")
    )
    if not reading.is_in_doubt:
        return ImpliedTask(task_name)
    return ImpliedTask(task_name, other, reading.reason and f"{reading.reason}, so it is taken for {taken}")


def is_lone_text(dataset: Dataset) -> bool:
    """Returns whether a dataset is one column of text, from which only writing more can be learnt."""
    return [each.type for each in dataset.columns] == ["text"]


def usual_positive(column: Column) -> str | None:
    """Returns the class that is positive by default, if the column has two."""
    return Classification.of(TargetRequest([column])).settings().get("positive")
