"""Binding a dataset to a model: choosing the columns, and fitting preprocessing on the training rows."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from app.data.dataset import Column, Dataset, Rows
from app.data.ends import Ends
from app.data.features import ArrayFeature, CategoryFeature, Feature, NumberFeature, TokenFeature, squeezed
from app.data.preprocessing import Feed, Preprocessing
from app.data.splits import Holdout
from app.data.targets import Classification, Regression, Target, implied_task, unlabelled_warnings
from app.errors import Refusal, listing
from app.schema import Id, Strict
from engine.errors import show_shape, suggest

ColumnNames = str | Annotated[list[str], Field(min_length=1)]

_PLANNED_TASKS = ("forecasting", "multilabel", "reconstruction", "segmentation")
_NO_RECONSTRUCTION = "Reconstruction, where a model learns to give its own input, is not supported yet."


class JobData(Strict):
    """Which data a job uses, and how."""

    planned_keys = frozenset(
        {"group", "horizon", "positive", "preprocess", "series", "targets", "time", "window"}
    )

    dataset_id: Id
    target: ColumnNames = Field(description="The column to predict; for regression, it may be several.")
    task: Literal["classification", "regression"] | None = Field(None, description="Follows from the target.")
    inputs: dict[str, ColumnNames] | None = Field(
        None, description="Columns by Input layer. By default all the others feed the only Input."
    )
    exclude: list[str] = Field([], description="Columns to leave out where `inputs` is not given.")
    validation: float = Field(0.1, ge=0, lt=1, description="The share of the training rows to hold out.")
    normalize: bool = Field(True, description="Scale numbers and targets to mean 0 and deviation 1.")

    @model_validator(mode="before")
    @classmethod
    def _refuse_planned_tasks(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("task") in _PLANNED_TASKS:
            raise ValueError(f"the task `{given['task']}` is not supported yet.")
        return given


@dataclass(frozen=True)
class Fitted:
    preprocessing: Preprocessing
    holdout: Holdout
    train_rows: Rows
    warnings: list[str]


def fit(dataset: Dataset, spec: JobData, ends: Ends, seed: int, earlier: Preprocessing | None) -> Fitted:
    """`earlier` belongs to the checkpoint that a job starts from. What still fits is kept."""
    if len(ends.outputs) != 1:
        raise Refusal(
            f"Training needs a model with one output, but this has {listing(ends.outputs)}. "
            "Training several heads is not supported yet: name one in `outputs`."
        )
    target = _target(dataset, spec)
    holdout = Holdout(spec.dataset_id, spec.validation, seed)
    rows, _ = holdout.split(dataset, target)
    if isinstance(target, Regression) and spec.normalize:
        target = _inherited_target(target, earlier) or target.scaled(dataset, rows)
    inherited = {feature.column: feature for feature in earlier.features()} if earlier else {}
    feeds = {}
    for name, columns in _columns_by_input(dataset, spec, ends).items():
        features = tuple(
            _tokens(column, inherited.get(column.name))
            if name in ends.integers
            else _feature(column, rows, spec.normalize, inherited.get(column.name))
            for column in columns
        )
        feeds[name] = Feed(features, _shape(name, features, ends.inputs[name]))
    _match_twins(feeds, ends.twins)
    preprocessing = Preprocessing(feeds, {ends.outputs[0]: target})
    return Fitted(preprocessing, holdout, rows, unlabelled_warnings(dataset, target, dataset.rows()))


def _columns(dataset: Dataset, names: str | list[str]) -> list[Column]:
    listed = [names] if isinstance(names, str) else names
    if repeated := [name for name, count in Counter(listed).items() if count > 1]:
        raise Refusal(f"{listing(repeated)} is listed twice.")
    return [dataset[name] for name in listed]


def _target(dataset: Dataset, spec: JobData) -> Target:
    columns = _columns(dataset, spec.target)
    if (spec.task or implied_task(columns)) == "regression":
        return Regression.of(columns, one_name=isinstance(spec.target, str))
    if len(columns) > 1:
        raise Refusal(f"Classification predicts one column, but `data.target` is {listing(spec.target)}.")
    return Classification.of(columns[0])


def _inherited_target(target: Regression, earlier: Preprocessing | None) -> Regression | None:
    old = earlier.target if earlier else None
    if (
        isinstance(old, Regression)
        and old.scaling
        and (old.columns, old.size) == (target.columns, target.size)
    ):
        return replace(target, scaling=old.scaling)
    return None


def _columns_by_input(dataset: Dataset, spec: JobData, ends: Ends) -> dict[str, list[Column]]:
    barred = {column.name: "in `data.exclude`" for column in _columns(dataset, spec.exclude)}
    barred |= {column.name: "the target" for column in _columns(dataset, spec.target)}
    if spec.inputs is None:
        if len(ends.inputs) != 1:
            raise Refusal(f"Say in `data.inputs` which columns feed each of {listing(ends.inputs)}.")
        if not (others := [column for column in dataset.columns if column.name not in barred]):
            raise Refusal(f"No column is left to learn from besides the target. {_NO_RECONSTRUCTION}")
        return dict.fromkeys(ends.inputs, others)
    for name in spec.inputs.keys() - ends.inputs.keys():
        raise Refusal(f"`data.inputs` names `{name}`, which is no Input. {suggest(name, ends.inputs)}")
    if unfed := [name for name in ends.inputs if name not in spec.inputs]:
        raise Refusal(f"`data.inputs` gives no columns for the Input {listing(unfed)}.")
    chosen = {name: _columns(dataset, spec.inputs[name]) for name in ends.inputs}
    for column in (column for columns in chosen.values() for column in columns if column.name in barred):
        why = barred[column.name]
        hint = f" {_NO_RECONSTRUCTION}" if why == "the target" else ""
        raise Refusal(f"`{column.name}` is {why}, so it cannot be in `data.inputs` too.{hint}")
    return chosen


def _feature(column: Column, rows: Rows, normalize: bool, old: Feature | None) -> Feature:
    if column.type == "text":
        raise Refusal(
            f"`{column.name}` has {len(column.categorical().labels):,} different values, so it is text or an identifier, "
            "which cannot feed a network yet. Leave it out (`data.exclude`)."
        )
    if old and _still_fits(old, column, normalize):
        return old
    if column.type == "category":
        return CategoryFeature.fit(column, rows)
    return (NumberFeature if column.type == "number" else ArrayFeature).fit(column, rows, normalize)


def _tokens(column: Column, old: Feature | None) -> TokenFeature:
    new = TokenFeature.fit(column)
    return (
        replace(new, vocabulary=max(new.vocabulary, old.vocabulary)) if isinstance(old, TokenFeature) else new
    )


def _match_twins(feeds: dict[str, Feed], twins: tuple[tuple[str, str], ...]) -> None:
    """Shared weights must see a value alike from either side: one vocabulary, and the owner's scaling."""
    # Twice, so that the largest vocabulary reaches every twin of one owner.
    for owner, twin in twins * 2:
        if len(feeds[owner].features) == len(feeds[twin].features):
            pairs = map(_matched, feeds[owner].features, feeds[twin].features)
            for name, features in zip((owner, twin), zip(*pairs, strict=True), strict=True):
                feeds[name] = replace(feeds[name], features=features)


def _matched(first: Feature, second: Feature) -> tuple[Feature, Feature]:
    if isinstance(first, TokenFeature) and isinstance(second, TokenFeature):
        vocabulary = max(first.vocabulary, second.vocabulary)
        return replace(first, vocabulary=vocabulary), replace(second, vocabulary=vocabulary)
    is_alike = (first.kind, first.shape) == (second.kind, second.shape)
    if is_alike and isinstance(first, ArrayFeature | NumberFeature):
        return first, replace(first, column=second.column)
    return first, second


def _still_fits(old: Feature, column: Column, normalize: bool) -> bool:
    if isinstance(old, TokenFeature) or old.kind != column.type:
        return False
    if isinstance(old, ArrayFeature) and old.shape != column.shape:
        return False
    return isinstance(old, CategoryFeature) or normalize == (old.scaling is not None)


def _shape(name: str, features: tuple[Feature, ...], declared: tuple[int, ...] | None) -> tuple[int, ...]:
    """The data's own shape, or the declared one where that only flattens it or differs by axes of 1."""
    size = sum(math.prod(feature.shape) for feature in features)
    if declared == (size,):
        return (size,)
    for feature in features:
        if len(features) > 1 and len(feature.shape) > 1:
            others = (other.column for other in features if other is not feature)
            raise Refusal(
                f"`{feature.column}` is {show_shape(feature.shape)}, so it cannot be joined with "
                f"{listing(others)} to feed `{name}`. Choose columns with `data.inputs` or `data.exclude`."
            )
    own = features[0].shape if len(features) == 1 else (size,)
    return declared if declared is not None and squeezed(declared) == squeezed(own) else own
