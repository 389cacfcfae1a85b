"""What the scoring processes run: prediction, with recent checkpoints kept compiled."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from app.checkpoints.predicting import Model
from app.checkpoints.recipe import Recipe
from app.data.pixel_limit import check_pixels
from app.learning.runtime import warnings_for
from engine.train import Predictor

Key = tuple[int, int | None]
"""A checkpoint's id, and the threads to run it on."""

_MOST_LOADED = 4

_loaded: dict[Key, Model] = {}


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
    samples = preprocessing.to_predict(_loaded[key].reader.rows(rows, check_pixels))
    result = _loaded[key].predict(preprocessing, samples, layers)
    return result | {"warnings": warnings_for(preprocessing, samples)}


def predict_tensors(key: Key, tensors: dict[str, Any], layers: Sequence[str]) -> dict[str, Any]:
    return _loaded[key].run_tensors(tensors, layers)
