"""What the scoring processes run: prediction and evaluation, with recent checkpoints kept compiled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from app.checkpoints.predicting import Model
from app.checkpoints.recipe import Recipe
from app.data.dataset import Dataset
from app.data.pixel_limit import check_pixels
from app.errors import Refusal
from app.jobs.metrics import Exam
from app.learning.novelty import novelty_warnings
from app.learning.raw import rows_from_json
from app.learning.samples import Samples
from app.learning.splits import Holdout, Pool
from engine.train import Predictor

Key = tuple[int, int | None]
"""A checkpoint's id, and the threads to run it on."""

OVERFLOW = "The model's outputs overflow on this dataset. Is it on the scale of the training data?"

_MOST_LOADED = 4

_loaded: dict[Key, Model] = {}


@dataclass(frozen=True)
class Evaluating:
    dataset_id: int
    split: str | None
    batch_size: int | None
    threshold: float | None


def is_loaded(key: Key) -> bool:
    if key in _loaded:
        _loaded[key] = _loaded.pop(key)  # The most recently used goes last.
    return key in _loaded


def load(key: Key, graph: Any, recipe: Recipe, weights: dict[str, NDArray[Any]]) -> None:
    if len(_loaded) >= _MOST_LOADED:
        del _loaded[next(iter(_loaded))]
    network = recipe.stored_network(graph)
    network.set_states(weights)
    _loaded[key] = Model(recipe, Predictor(network, device="cpu", threads=key[1]))


def loaded(key: Key) -> Model:
    return _loaded[key]


def predict_rows(
    key: Key, rows: list[dict[str, Any]], layers: Sequence[str], threshold: float | None
) -> dict[str, Any]:
    preprocessing = _loaded[key].preprocessing(threshold)
    samples = preprocessing.to_predict(rows_from_json(rows, preprocessing.cells(), check_pixels))
    result = _loaded[key].predict(preprocessing, samples, layers)
    return result | {"warnings": novelty_warnings(samples.dataset, preprocessing.features())}


def predict_tensors(key: Key, tensors: dict[str, Any], layers: Sequence[str]) -> dict[str, Any]:
    return _loaded[key].run_tensors(tensors, layers)


def evaluate(key: Key, asked: Evaluating, folder: Path, scratch: Path) -> dict[str, Any]:
    model, preprocessing = _loaded[key], _loaded[key].preprocessing(asked.threshold)
    split, samples, warnings = samples_to_score(
        model.recipe, Dataset.load(folder), asked.dataset_id, asked.split
    )
    exam = Exam(preprocessing, model.recipe.objective, samples, scratch)
    return {
        "split": split,
        "rows": len(samples),
        "metrics": finite(exam.measure(model.predictor, asked.batch_size)),
        "baseline": exam.baseline(),
        "warnings": warnings,
    }


def samples_to_score(
    recipe: Recipe, dataset: Dataset, dataset_id: int, split: str | None
) -> tuple[str | None, Samples, list[str]]:
    """The split that is meant, its samples, and warnings of rows that are left out."""
    preprocessing, holdout = recipe.for_rows(None), recipe.holdout
    pool = Pool(dataset, preprocessing.targets.values(), preprocessing.timeline)
    split = split or ("test" if "test" in dataset.splits else None)
    if holdout and holdout.dataset_id == dataset_id and split in ("train", "validation"):
        return split, _as_in_its_job(holdout, pool, split), []
    return split, pool.require(split), pool.warnings(split)


def finite(metrics: dict[str, float]) -> dict[str, float]:
    if not all(map(math.isfinite, metrics.values())):
        raise Refusal(OVERFLOW)
    return metrics


def _as_in_its_job(holdout: Holdout, pool: Pool, split: str) -> Samples:
    training, validation = holdout.split(pool)
    if len(samples := training if split == "train" else validation):
        return samples
    if split not in pool.dataset.splits:
        raise Refusal("This checkpoint's job held out no rows, so there is no `validation` split.")
    return pool.require(split)
