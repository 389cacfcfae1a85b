"""From what a job asks for to its tasks, before anything is fitted."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from app.data.dataset import Column, Dataset, number_label
from app.data.spelling import clean
from app.data.targets import read_numbers
from app.errors import Refusal, listing
from app.learning.spec import JobData, TaskName, TaskSpec, listed
from app.learning.tasks import Classification, Forecasting, Multilabel, Regression, Segmentation, Target
from app.learning.tasks.multilabel import is_flag, lists_labels
from app.learning.tasks.segmentation import is_mask
from app.learning.timeline import Timeline
from engine.document.signature import ModelSignature
from engine.errors import suggest


def columns_of(dataset: Dataset, names: str | list[str] | None) -> list[Column]:
    if repeated := [name for name, count in Counter(listed(names)).items() if count > 1]:
        raise Refusal(f"{listing(repeated)} is listed twice.")
    return [dataset[name] for name in listed(names)]


def aims_by_output(spec: JobData, ends: ModelSignature) -> dict[str, TaskSpec]:
    if spec.targets is None:
        if len(ends.outputs) != 1:
            raise Refusal(
                f"The model has the outputs {listing(ends.outputs)}. "
                "Say in `data.targets` what each predicts."
            )
        return {ends.outputs[0]: spec}
    for name in spec.targets.keys() - ends.outputs:
        raise Refusal(f"`data.targets` names `{name}`, which is no output. {suggest(name, ends.outputs)}")
    return {name: spec.targets[name] for name in ends.outputs if name in spec.targets}


def task_of(dataset: Dataset, aim: TaskSpec, spec: JobData) -> TaskName:
    if aim.task == "reconstruction" and aim.target is not None:
        raise Refusal("Reconstruction compares the output with the input, so it takes no `target`.")
    if aim.task != "reconstruction" and aim.target is None:
        raise Refusal(
            "`data.target` is required: name the column to predict. For a model that learns to give its "
            "input back, set the `task` to `reconstruction`."
        )
    is_timed = spec.window or spec.horizon or spec.series
    task = aim.task or (
        "forecasting" if is_timed else implied_task(dataset, columns_of(dataset, aim.target)).task
    )
    if aim.threshold is not None and task not in ("classification", "multilabel"):
        raise Refusal(f"`threshold` is for classification and multilabel, but the task is {task}.")
    return task


@dataclass(frozen=True)
class ImpliedTask:
    task: TaskName
    other_task: TaskName | None = None
    """What it may be instead, where that is in doubt."""
    reason: str | None = None
    """For one column of numbers, it completes a sentence whose subject is the column."""


def implied_task(dataset: Dataset, columns: list[Column]) -> ImpliedTask:
    """Names are classes, and numbers may be. Several columns of yes and no are labels."""
    column = columns[0]
    if len(columns) == 1 and is_mask(column):
        return ImpliedTask("segmentation")
    if len(columns) > 1 or np.prod(column.shape) > 1:
        return ImpliedTask("multilabel" if all(map(is_flag, columns)) else "regression")
    if column.type in ("category", "text"):
        return ImpliedTask("classification", "multilabel" if lists_labels(column) else None)
    reading = read_numbers(column, dataset)
    if reading.are_classes:
        return ImpliedTask("classification", "regression" if reading.is_in_doubt else None, reading.reason)
    return ImpliedTask("regression", "classification" if reading.is_in_doubt else None, reading.reason)


def target_of(dataset: Dataset, aim: TaskSpec, task: TaskName, timeline: Timeline | None) -> Target:
    """For any task that has a column to predict."""
    columns, one_name = columns_of(dataset, aim.target), isinstance(aim.target, str)
    if task in ("classification", "segmentation") and len(columns) > 1:
        raise Refusal(
            f"{task.capitalize()} predicts one column, but the target is {listing(listed(aim.target))}."
        )
    if task == "classification":
        return Classification.of(columns[0], _label(aim.positive), aim.threshold)
    if task == "segmentation":
        return Segmentation.of(columns[0], _label(aim.positive))
    if aim.positive is not None:
        raise Refusal(f"`positive` picks one of two classes, but the task is {task}.")
    if timeline is not None:
        return replace(
            Forecasting.of(columns, one_name=one_name), window=timeline.window, horizon=timeline.horizon
        )
    if task == "multilabel":
        return Multilabel.of(columns, aim.threshold)
    return Regression.of(columns, one_name=one_name)


def _label(given: str | bool | float | None) -> str | None:
    if given is None:
        return None
    return clean(str(given)) if isinstance(given, str | bool) else number_label(given)
