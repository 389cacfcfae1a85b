"""Binds a dataset to a model: chooses the columns, and fits preprocessing on the training rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from app.common.memo import Memo
from app.data.dataset import MISSING, Column, Dataset, Rows
from app.errors import Refusal, listing
from app.learning.feature_fitting import FeatureFitter
from app.learning.features.categories import classes_of, holds_classes
from app.learning.forecasts.layout import FUTURE, forecast_columns, has_future
from app.learning.horizon import skip_warnings
from app.learning.input_encoder import InputEncoder
from app.learning.input_kinds import columns_by_type, in_earlier_order, takes_columns_by_type
from app.learning.labelled_data import LabelledData
from app.learning.lineage import Lineage, input_columns
from app.learning.order_cache import keeping_orders
from app.learning.preprocessing import Preprocessing
from app.learning.spec import JobData, listed
from app.learning.splits import Holdout
from app.learning.target_encoding import with_target_encoding
from app.learning.task_inference import columns_of, target_of, task_of, task_specs_by_output
from app.learning.tasks import Target
from app.learning.timeline import Timeline
from app.learning.timeline_inference import timeline_of
from app.learning.validation_split import ValidationSplit, split_for_comparison, split_validation
from engine.document.signature import ModelSignature
from engine.errors import suggest


@dataclass(frozen=True)
class FitResult(ValidationSplit):
    preprocessing: Preprocessing


@dataclass(frozen=True)
class _FittedInputs:
    """Holds the result of the part of fitting that reads every input column, and takes most of the time."""

    split: ValidationSplit
    encoders: dict[str, InputEncoder]
    row_warnings: list[str]
    column_warnings: list[str]


@keeping_orders()
def fit(
    dataset: Dataset,
    spec: JobData,
    signature: ModelSignature,
    seed: int,
    earlier: Preprocessing | None,
    lineage: Lineage = (),
    memo: Memo | None = None,
    *,
    members: int = 1,
    earlier_holdout: Holdout | None = None,
    rival: Lineage = (),
) -> FitResult:
    """Fits preprocessing and a split. `earlier` and `lineage` are those of the job's starting checkpoint.

    With a `memo`, the rows are divided and the inputs fitted once for all jobs that would do so alike.
    """
    task_specs = task_specs_by_output(spec, signature)
    tasks = {name: task_of(dataset, task_spec, spec) for name, task_spec in task_specs.items()}
    timeline = timeline_of(
        dataset, spec, signature, set(tasks.values()), earlier.timeline if earlier else None
    )
    targets = {name: target_of(dataset, task_specs[name], task, timeline) for name, task in tasks.items()}
    if any(task.continues_text for task in tasks.values()):
        columns = _column_to_continue(dataset, spec, signature, targets, members)
    elif spec.characters:
        raise Refusal("`data.characters` is for the task `language`. Leave it out.")
    else:
        columns = _columns_by_input(dataset, spec, signature, targets, timeline)
    if earlier:
        columns = in_earlier_order(columns, earlier, signature)
    labelled = LabelledData(dataset, targets.values(), timeline)
    holdout = Holdout(
        spec.dataset_id,
        spec.validation,
        seed,
        spec.group,
        spec.time,
        members=members,
        characters=spec.characters,
    )

    def fit_inputs(inputs: list[Column]) -> _FittedInputs:
        split = split_validation(holdout, labelled, inputs, lineage, earlier_holdout)
        if rival and members == 1:  # With folds, each row is held out by some member anyway.
            split = split_for_comparison(split, holdout, labelled, inputs, lineage, rival)
        training = split.training
        rows, has_gaps = training.rows, False
        warnings = labelled.warnings() + _group_warnings(dataset, spec.group) + split.warnings
        if timeline:
            rows = training.history_rows(timeline.window)
            has_gaps = len(rows) < len(training.history(timeline.window))
            warnings += skip_warnings(timeline, dataset)
        grown, notes = _with_new_categories(earlier, columns, rows, signature) if earlier else (None, [])
        fitter = FeatureFitter(
            spec, signature, columns, rows, set(tasks.values()), grown, timeline, dataset, has_gaps
        )
        return _FittedInputs(split, fitter.encoders(), warnings, notes + fitter.warnings)

    def fitted_to(inputs: list[Column]) -> FitResult:
        if memo is None or earlier or lineage or rival:
            found = fit_inputs(inputs)
        else:
            # A suggestion settles these two after it has fitted, and they bear on the targets alone.
            data = spec.model_dump_json(exclude={"positive", "threshold"})
            found = memo.get(
                (data, signature, seed, members, *(each.name for each in inputs)), lambda: fit_inputs(inputs)
            )
        split, encoders, training = found.split, found.encoders, found.split.training
        encoded = [dataset[each.column] for encoder in encoders.values() for each in encoder.features]
        olds = earlier.targets.values() if earlier else ()
        fitted = {
            name: targets[name].placed(encoders).fitted(training, spec.normalize, encoded).inheriting(olds)
            for name in tasks
        }
        outliers = [each for target in fitted.values() for each in target.outlier_warnings()]
        preprocessing = Preprocessing(encoders, fitted, timeline, has_heads=spec.targets is not None)
        preprocessing = with_target_encoding(preprocessing, training)
        warnings = [*found.row_warnings, *outliers, *found.column_warnings]
        training, validation = (
            preprocessing.cut(training, for_training=True),
            preprocessing.cut(split.validation),
        )
        return FitResult(split.holdout, training, validation, split.lineage, warnings, preprocessing)

    inputs = list({column.name: column for each in columns.values() for column in each}.values())
    result = fitted_to(inputs)
    # A column that turns out to feed nothing, such as an id, must not tell copies of a row apart.
    if len(used := input_columns(result.preprocessing, dataset)) < len(inputs):
        result = fitted_to(used)
    return result


def _with_new_categories(
    earlier: Preprocessing, columns: Mapping[str, Sequence[Column]], rows: Rows, signature: ModelSignature
) -> tuple[Preprocessing, list[str]]:
    """Returns the preprocessing with the categories that only the new rows have, and notes on those."""
    by_name = {each.name: each for some in columns.values() for each in some if holds_classes(each)}
    encoders, notes = {}, {}
    for name, encoder in earlier.inputs.items():
        features, shift = [], 0
        for old in encoder.features:
            labels = classes_of(by_name[old.column], rows) if old.column in by_name else ()
            feature, new = old.grown(labels, shift)
            if new:
                shift += len(new)
                notes[old.column] = (
                    f"`{old.column}` has new categories, which start afresh: {listing(new, 5)}."
                )
            features.append(feature)
        width = sum(math.prod(each.shape) for each in features)
        is_wider = width > sum(math.prod(each.shape) for each in encoder.features)
        if is_wider and signature.inputs.get(name) == encoder.shape:
            raise Refusal(
                f"{' '.join(notes.values())} Each needs a slot of its own, but the Input `{name}` has a "
                "fixed `shape`. Clear that, so that it takes the data's."
            )
        shape = (*encoder.shape[: encoder.windowed], width) if is_wider else encoder.shape
        encoders[name] = replace(encoder, features=tuple(features), shape=shape)
    return replace(earlier, inputs=encoders), list(notes.values())


def _check_input_names(spec: JobData, signature: ModelSignature) -> None:
    for key, given in (("inputs", spec.inputs or {}), ("preprocess", spec.preprocess)):
        for name in given.keys() - signature.inputs.keys():
            raise Refusal(
                f"`data.{key}` names `{name}`, which is no Input. {suggest(name, signature.inputs)}"
            )


def _column_to_continue(
    dataset: Dataset, spec: JobData, signature: ModelSignature, targets: Mapping[str, Target], members: int
) -> dict[str, list[Column]]:
    """Returns the target's own column for the only Input, or refuses what a language model cannot have."""
    _check_input_names(spec, signature)
    if len(signature.inputs) != 1 or not signature.integers or spec.targets is not None:
        raise Refusal(
            "A language model has one Input, of int64, and one output, whose column `data.target` names. "
            "Start from the `gpt` template."
        )
    if members > 1:
        raise Refusal("A language model writes with one network, so it takes no `folds`. Leave that out.")
    (name,), ((column,),) = signature.inputs, (each.columns for each in targets.values())
    if listed((spec.inputs or {}).get(name, column)) != [column]:
        raise Refusal(f"A language model reads the `{column}` that it predicts. Leave `data.inputs` out.")
    return {name: [dataset[column]]}


def _columns_by_input(
    dataset: Dataset,
    spec: JobData,
    signature: ModelSignature,
    targets: Mapping[str, Target],
    timeline: Timeline | None,
) -> dict[str, list[Column]]:
    _check_input_names(spec, signature)
    predicted = [name for target in targets.values() for name in target.columns]
    barred = {column.name: "in `data.exclude`" for column in columns_of(dataset, spec.exclude)}
    barred |= dict.fromkeys(() if timeline else predicted, "the target")
    reads_future = timeline is not None and has_future(signature)
    names = [name for name in signature.inputs if not (reads_future and name == FUTURE)]
    if spec.inputs is None:
        chosen = _default_columns(dataset, spec, signature, names, barred, timeline)
    elif unfed := [name for name in names if name not in spec.inputs]:
        raise Refusal(f"`data.inputs` gives no columns for the Input {listing(unfed)}.")
    else:
        chosen = {
            name: columns_of(dataset, spec.inputs[name]) for name in signature.inputs if name in spec.inputs
        }
    used = {column.name for columns in chosen.values() for column in columns}
    for name in used & barred.keys():
        raise Refusal(f"`{name}` is {barred[name]}, so it cannot be in `data.inputs` too.")
    if timeline is None:
        return chosen
    return forecast_columns(
        dataset, timeline, chosen, reads_future=reads_future, is_default=spec.inputs is None
    )


def _default_columns(
    dataset: Dataset,
    spec: JobData,
    signature: ModelSignature,
    inputs: list[str],
    barred: Mapping[str, str],
    timeline: Timeline | None,
) -> dict[str, list[Column]]:
    is_by_type = timeline is None and takes_columns_by_type(signature)
    if len(inputs) != 1 and not is_by_type:
        raise Refusal(f"Say in `data.inputs` which columns feed each of {listing(inputs)}.")
    # Held-out rows have no group and no counted time that training saw, so neither can teach anything.
    counter = timeline.time.column if timeline and timeline.time and timeline.time.type != "date" else None
    others = [column for column in dataset.columns if column.name not in (*barred, spec.group, counter)]
    unusable = _in_one_split_only(dataset, barred, is_forecast=timeline is not None)
    others = [
        each for each in others if each.type not in ("mask", "boxes") and each.name not in unusable
    ] or others
    if not others and timeline is None:
        raise Refusal(
            "No column is left to learn from besides the target. For a model that learns to give its input "
            "back, set the `task` to `reconstruction`, with no `target`."
        )
    return columns_by_type(others, signature) if is_by_type else dict.fromkeys(inputs, others)


def _in_one_split_only(dataset: Dataset, barred: Mapping[str, str], *, is_forecast: bool) -> set[str]:
    """Returns the columns that a contest gives for training alone, or for its unlabelled test rows alone."""
    if not {"train", "test"} <= dataset.splits.keys():
        return set()
    in_train, in_test = (
        {each.name for each in dataset.columns if each.present(slice(span.start, span.stop)).any()}
        for span in map(dataset.span, ("train", "test"))
    )
    if is_forecast:  # It looks back, so it can use what the future lacks.
        return in_test - in_train
    is_unlabelled = any(why == "the target" and name not in in_test for name, why in barred.items())
    return in_train ^ in_test if is_unlabelled else set()


def _group_warnings(dataset: Dataset, group: str | None) -> list[str]:
    """Returns a warning if a group lies in several of the files' own splits, which are never changed."""
    if group is None:
        return []
    codes = dataset[group].categorical().values
    seen = [np.setdiff1d(codes[dataset.rows(split)], [MISSING]) for split in dataset.splits]
    shared = int((np.bincount(np.concatenate(seen)) > 1).sum()) if seen else 0
    warning = f"{shared:,} values of `{group}` are in more than one of the dataset's own splits."
    return [warning] if shared else []
