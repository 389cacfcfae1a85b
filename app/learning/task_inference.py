"""Infers a job's tasks from what it asks for, before anything is fitted."""

from collections import Counter
from typing import TypeVar

from app.data.dataset import Column, Dataset, number_label
from app.data.spelling import clean
from app.errors import Refusal, listing
from app.learning.spec import JobData, TaskSpec, listed
from app.learning.tasks import TASKS, Task
from app.learning.tasks.base import TargetRequest
from app.learning.tasks.implied import implied_task, is_lone_text
from app.learning.timeline import Timeline
from engine.document.signature import ModelSignature
from engine.errors import suggest

_Spec = TypeVar("_Spec", bound=TaskSpec)


def columns_of(dataset: Dataset, names: str | list[str] | None) -> list[Column]:
    if repeated := [name for name, count in Counter(listed(names)).items() if count > 1]:
        raise Refusal(f"{listing(repeated)} is listed twice.")
    return [dataset[name] for name in listed(names)]


def with_implied_target(dataset: Dataset, spec: _Spec) -> _Spec:
    """Returns the spec with a dataset's only column as its target, if that is text and it names none."""
    column, task = dataset.columns[0], TASKS.get(spec.task or "")
    is_named = spec.target is not None or getattr(spec, "targets", None) or (task and not task.continues_text)
    return spec.model_copy(update={"target": column.name}) if is_lone_text(dataset) and not is_named else spec


def task_specs_by_output(spec: JobData, signature: ModelSignature) -> dict[str, TaskSpec]:
    if spec.targets is None:
        if len(signature.outputs) != 1:
            raise Refusal(
                f"The model has the outputs {listing(signature.outputs)}. "
                "Say in `data.targets` what each predicts."
            )
        return {signature.outputs[0]: spec}
    for name in spec.targets.keys() - signature.outputs:
        raise Refusal(
            f"`data.targets` names `{name}`, which is no output. {suggest(name, signature.outputs)}"
        )
    return {name: spec.targets[name] for name in signature.outputs if name in spec.targets}


def task_of(dataset: Dataset, task_spec: TaskSpec, spec: JobData) -> type[Task]:
    named = TASKS[task_spec.task] if task_spec.task else None
    if named and not named.takes_target:
        if task_spec.target is not None:
            raise Refusal(
                f"{named.task.capitalize()} compares the output with the input, so it takes no `target`."
            )
    elif task_spec.target is None:
        raise Refusal(
            "`data.target` is required: name the column to predict. For a model that learns to give its "
            "input back, set the `task` to `reconstruction`."
        )
    is_timed = bool(spec.window or spec.horizon or spec.series or spec.season or spec.known)
    task = (
        named or TASKS[implied_task(dataset, columns_of(dataset, task_spec.target), is_timed=is_timed).task]
    )
    if task_spec.threshold is not None and not task.takes_threshold:
        takers = " and ".join(sorted(name for name, each in TASKS.items() if each.takes_threshold))
        raise Refusal(f"`threshold` is for {takers}, but the task is {task.task}.")
    return task


def target_of(dataset: Dataset, task_spec: TaskSpec, task: type[Task], timeline: Timeline | None) -> Task:
    columns = columns_of(dataset, task_spec.target)
    if len(columns) > 1 and not task.takes_several:
        names = listing(listed(task_spec.target))
        raise Refusal(f"{task.task.capitalize()} predicts one column, but the target is {names}.")
    for column in (each for each in columns if each.type == "boxes" and not task.recognizes([each])):
        raise Refusal(f"`{column.name}` holds boxes, which {task.task} does not predict. Leave `task` out.")
    if task_spec.positive is not None and not task.takes_positive:
        raise Refusal(f"`positive` picks one of two classes, but the task is {task.task}.")
    is_one_name = isinstance(task_spec.target, str)
    return task.of(
        TargetRequest(columns, is_one_name, _label(task_spec.positive), task_spec.threshold, timeline)
    )


def _label(given: str | bool | float | None) -> str | None:
    if given is None:
        return None
    return clean(str(given)) if isinstance(given, str | bool) else number_label(given)
