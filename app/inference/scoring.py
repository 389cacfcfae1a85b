"""Predicts in a scoring process, which keeps recent checkpoints compiled."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from numpy.typing import NDArray

from app.common.json_stream import json_chunks
from app.errors import Refusal
from app.inference.predicting import Model
from app.learning.recipe import Recipe
from app.learning.runtime import warnings_for
from app.limits import PREDICTION_MEMORY
from engine.backends import open_backend
from engine.core.plan_cache import SharedPlans
from engine.core.session import Session
from engine.train import Predictor
from engine.train.ensemble_predictor import predictor_of
from engine.train.generation import Generator

ModelKey = tuple[int, int | None]
"""A key is a checkpoint's id, and the number of threads to run it on."""
T = TypeVar("T")
_Call = Callable[..., dict[str, Any]]

OVERFLOW = "The model's outputs overflow on this dataset. Is it on the scale of the training data?"
_MAX_CHUNKS_IN_MEMORY = 8
_USUAL_ARENA_BYTES = 512 << 20  # A larger batch is no quicker.

_loaded: dict[ModelKey, Model] = {}


def unload_all_but(keys: Sequence[ModelKey]) -> None:
    for key in _loaded.keys() - keys:
        del _loaded[key]


def load(key: ModelKey, graph: Any, recipe: Recipe, weights: dict[str, NDArray[Any]]) -> None:
    _loaded[key] = open_model(graph, recipe, weights, key[1])


def open_model(graph: Any, recipe: Recipe, weights: dict[str, NDArray[Any]], threads: int | None) -> Model:
    ensemble = recipe.stored_ensemble(graph)
    ensemble.set_states(weights)
    session = Session(open_backend("cpu", threads), SharedPlans() if recipe.members > 1 else None)
    members = [
        Predictor(network, session, arena_bytes=_USUAL_ARENA_BYTES, limit=PREDICTION_MEMORY)
        for network in ensemble.networks
    ]
    writes = recipe.preprocessing is not None and recipe.preprocessing.continues_text
    return Model(recipe, predictor_of(members), Generator(members[0]) if writes else None)


def call(key: ModelKey, threshold: float | None, task: Callable[..., T], *args: Any) -> T:
    """Runs a task. The checkpoint's `threshold` comes with each, as it may change while that stays loaded."""
    model = _loaded[key]
    return task(replace(model, recipe=model.recipe.with_threshold(threshold)), *args)


def as_json(model: Model, checkpoint_id: int, spill: Path, task: _Call, *args: Any) -> bytes | None:
    """Returns a task's reply as JSON. A long one is written to `spill` instead."""
    chunks = json_chunks({"checkpoint_id": checkpoint_id, **task(model, *args)})
    if len(start := list(islice(chunks, _MAX_CHUNKS_IN_MEMORY))) < _MAX_CHUNKS_IN_MEMORY:
        return b"".join(start)
    with spill.open("wb") as file:
        file.writelines(start)
        file.writelines(chunks)
    return None


def predict_rows(
    model: Model, rows: list[dict[str, Any]], layers: Sequence[str], threshold: float | None
) -> dict[str, Any]:
    preprocessing = model.preprocessing(threshold)
    samples = model.samples(rows)
    return model.reply(preprocessing, samples, layers) | {"warnings": warnings_for(preprocessing, samples)}


def check_finite(metrics: dict[str, float]) -> dict[str, float]:
    if not all(map(math.isfinite, metrics.values())):
        raise Refusal(OVERFLOW)
    return metrics
