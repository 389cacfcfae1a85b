"""Scoring a loaded checkpoint on a dataset, in a scoring process."""

import math
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from app.data.dataset import Dataset
from app.data.importing import Retyped
from app.data.readers.options import ImportOptions
from app.data.uploads import no_progress
from app.errors import Refusal
from app.inference.held_out import samples_to_score
from app.inference.predicting import reader_for
from app.inference.scoring import Key, loaded
from app.learning.lineage import Lineage
from app.learning.metrics import EvalSet
from app.learning.recipe import Recipe
from app.learning.runtime import warnings_for
from app.learning.samples import Samples
from app.learning.uncertainty import unpacked

OVERFLOW = "The model's outputs overflow on this dataset. Is it on the scale of the training data?"


@dataclass(frozen=True)
class Evaluating:
    dataset_id: int
    split: str | None
    batch_size: int | None
    threshold: float | None
    copies: Lineage = ()


def open_dataset(recipe: Recipe, folder: Path) -> Dataset:
    """Returns a stored dataset as the checkpoint with this recipe reads it."""
    dataset, reader = Dataset.load(folder), reader_for(recipe)
    if mark := reader.mark_to_import_with(dataset):
        with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            again = Retyped(folder, ImportOptions.model_validate({"decimal": mark}))
            dataset = again.read(Path(scratch), Path(scratch), no_progress)
    return reader.stored(dataset)


def rows_to_evaluate(
    recipe: Recipe, folder: Path, asked: Evaluating
) -> tuple[str | None, Samples, list[str]]:
    """Returns the split that is meant, its samples, and what to know of them and of the rows left out."""
    dataset = open_dataset(recipe, folder)
    split, samples, warnings = samples_to_score(recipe, dataset, asked.dataset_id, asked.split, asked.copies)
    return split, samples, [*warnings, *warnings_for(recipe.for_rows(None), samples)]


def evaluate(key: Key, asked: Evaluating, folder: Path, scratch: Path) -> dict[str, Any]:
    model, preprocessing = loaded(key), loaded(key).preprocessing(asked.threshold)
    split, samples, warnings = rows_to_evaluate(model.recipe, folder, asked)
    eval_set = EvalSet(preprocessing, model.recipe.objective, samples, scratch, model.recipe.holdout)
    scores = unpacked(finite(eval_set.measure_with_intervals(model.predictor, asked.batch_size)))
    return {
        "split": split,
        "rows": len(samples),
        "metrics": scores.metrics,
        "intervals": scores.intervals,
        "baseline": eval_set.baseline(),
        "warnings": warnings,
    }


def finite(metrics: dict[str, float]) -> dict[str, float]:
    if not all(map(math.isfinite, metrics.values())):
        raise Refusal(OVERFLOW)
    return metrics
