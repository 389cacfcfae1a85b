"""What the scoring processes run: prediction and evaluation, with recent checkpoints kept compiled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.checkpoints.recipe import Recipe
from app.data.cells import rows_from_json, to_array
from app.data.dataset import Dataset, Rows
from app.data.features import to_integers
from app.data.preprocessing import Preprocessing
from app.data.targets import labelled, unlabelled_warnings
from app.errors import Refusal, listing
from app.jobs.metrics import BATCH_SIZE, measure
from engine.errors import show_shape, suggest
from engine.layers.network import Network
from engine.train import Examples, Predictor, make_loss

Key = tuple[int, int | None]
"""A checkpoint's id, and the threads to run it on."""

_MOST_LOADED = 4


@dataclass(frozen=True)
class _Loaded:
    recipe: Recipe
    network: Network
    predictor: Predictor

    @property
    def preprocessing(self) -> Preprocessing:
        if self.recipe.preprocessing is None:
            raise Refusal(
                "These weights were uploaded without preprocessing or class names, so they can only predict "
                "from `tensors`. To use them on rows or datasets, train a job with `init_from` them."
            )
        return self.recipe.preprocessing


_loaded: dict[Key, _Loaded] = {}


def is_loaded(key: Key) -> bool:
    if key in _loaded:
        _loaded[key] = _loaded.pop(key)  # The most recently used goes last.
    return key in _loaded


def load(key: Key, graph: Any, recipe: Recipe, weights: dict[str, NDArray[Any]]) -> None:
    if len(_loaded) >= _MOST_LOADED:
        del _loaded[next(iter(_loaded))]
    network = recipe.network(graph)
    network.set_states(weights)
    _loaded[key] = _Loaded(recipe, network, Predictor(network, device="cpu", threads=key[1]))


def predict_rows(key: Key, rows: list[dict[str, Any]], layers: Sequence[str]) -> dict[str, Any]:
    preprocessing = _loaded[key].preprocessing
    dataset = rows_from_json(rows, preprocessing.features())
    with np.errstate(over="ignore"):  # What overflows shows in the results, and is refused there.
        results = _run(key, preprocessing.encode(dataset, dataset.rows()), layers)
    predictions = preprocessing.target.decode(results[preprocessing.output])
    return {"predictions": predictions, "warnings": dataset.warnings, **_activations(results, layers)}


def predict_tensors(key: Key, tensors: dict[str, Any], layers: Sequence[str]) -> dict[str, Any]:
    network = _loaded[key].network
    results = _run(key, _batches(tensors, network), layers)
    outputs = {name: results[name].tolist() for name in network.output_shapes}
    return {"outputs": outputs, "warnings": [], **_activations(results, layers)}


def evaluate(key: Key, dataset_id: int, folder: Path, split: str | None, batch_size: int) -> dict[str, Any]:
    model, dataset = _loaded[key], Dataset.load(folder)
    preprocessing = model.preprocessing
    split = split or ("test" if "test" in dataset.splits else None)
    chosen = _split_rows(model, dataset_id, dataset, split)
    if not len(rows := labelled(dataset, preprocessing.target, chosen)):
        raise Refusal(f"None of these rows has a value for {listing(preprocessing.target.columns)}.")
    loss = make_loss(model.recipe.loss or {})
    metrics = measure(model.predictor, preprocessing, loss, dataset, rows, batch_size)
    if not all(map(math.isfinite, metrics.values())):
        raise Refusal(
            "The model's outputs overflow on this dataset. Is it on the scale of the training data?"
        )
    warnings = unlabelled_warnings(dataset, preprocessing.target, chosen)
    return {"split": split, "rows": len(rows), "metrics": metrics, "warnings": warnings}


def _split_rows(model: _Loaded, dataset_id: int, dataset: Dataset, split: str | None) -> Rows:
    holdout = model.recipe.holdout
    if holdout and holdout.dataset_id == dataset_id and split in ("train", "validation"):
        train, validation = holdout.split(dataset, model.preprocessing.target)
        if len(rows := train if split == "train" else validation):
            return rows
        if split not in dataset.splits:
            raise Refusal("This checkpoint's job held out no rows, so there is no `validation` split.")
    return dataset.rows(split)


def _batches(tensors: dict[str, Any], network: Network) -> dict[str, NDArray[Any]]:
    shapes = network.input_shapes
    for name in tensors.keys() - shapes.keys():
        raise Refusal(f"`tensors` names `{name}`, which is no Input. {suggest(name, shapes)}")
    if missing := [name for name in shapes if name not in tensors]:
        raise Refusal(f"`tensors` has no batch for the Input {listing(missing)}.")
    batches = {name: _batch(tensors[name], name, port.dtype) for name, port in network.inputs.items()}
    for name, batch in batches.items():
        if batch.shape[1:] != shapes[name] or not batch.size:
            raise Refusal(
                f"`tensors.{name}` must be a list of samples, each {show_shape(shapes[name])}, but it is "
                f"{show_shape(batch.shape)}."
            )
    if len({len(batch) for batch in batches.values()}) > 1:
        raise Refusal("Every batch in `tensors` must have the same number of samples.")
    return batches


def _batch(nested: Any, name: str, dtype: str) -> NDArray[Any]:
    values = to_array(nested, where := f"`tensors.{name}`")
    return to_integers(values, where) if dtype == "int64" else values.astype(np.float32)


def _run(key: Key, inputs: dict[str, NDArray[Any]], layers: Sequence[str]) -> dict[str, NDArray[Any]]:
    results = _loaded[key].predictor.run(Examples(inputs), batch_size=BATCH_SIZE, layers=tuple(layers))
    if not all(np.isfinite(values).all() for values in (*inputs.values(), *results.values())):
        raise Refusal("The model's outputs overflow on this input. Is it on the scale of the training data?")
    return results


def _activations(results: dict[str, NDArray[Any]], layers: Sequence[str]) -> dict[str, Any]:
    return {"activations": {path: results[path].tolist() for path in layers}} if layers else {}
