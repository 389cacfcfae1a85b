"""Checking a job completely before it is queued, so that a queued job can train."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from app.checkpoints.codec import dump_recipe, load_recipe
from app.checkpoints.recipe import Recipe
from app.data.dataset import Dataset
from app.data.ends import Ends
from app.data.fitting import Fitted, fit
from app.data.library import Library
from app.data.targets import BINARY_LOSS, Classification, Target
from app.errors import Refusal, listing
from app.jobs.binding import bind, checked_network
from app.jobs.controls import settled_controls
from app.jobs.metrics import watched
from app.jobs.spec import JobRequest
from app.store import Store
from app.store.tables import JobRow
from engine.backends import backend_for
from engine.errors import suggest
from engine.layers.network import Network
from engine.train import check_trainable, make_loss

Json = dict[str, Any]


def submit(store: Store, library: Library, spec: JobRequest) -> JobRow:
    model = store.models.get(spec.model_id, spec.model_version)
    dataset = library.open(spec.data.dataset_id)
    start = store.checkpoints.get(spec.init_from.checkpoint) if spec.init_from else None
    ends = Ends.of(model.graph, spec.args)
    if not ends.inputs or not ends.outputs:
        Recipe(spec.args).network(model.graph)
    fitted = fit(
        dataset, spec.data, ends, spec.seed, load_recipe(start.recipe).preprocessing if start else None
    )
    recipe = bind(model.graph, spec.args, fitted.preprocessing, (spec.loss or {}).get("type"))
    fitted = replace(fitted, preprocessing=recipe.preprocessing or fitted.preprocessing)
    loss, weighted_loss = _loss(spec.loss, dataset, fitted)
    network, model_warnings = checked_network(model.graph, recipe, dataset)
    check_trainable(
        network,
        make_loss(weighted_loss),
        rows=len(fitted.train_rows),
        batch_size=spec.batch_size,
        freeze=spec.freeze,
    )
    steps_per_epoch = math.ceil(len(fitted.train_rows) / spec.batch_size)
    settled: Json = _with_defaults(spec, fitted) | {"model_version": model.version, "loss": loss}
    settled |= settled_controls(settled, steps_per_epoch)
    init_report = None
    if start and spec.init_from:
        settled["init_from"]["checkpoint"] = start.id
        init_report = _check_start(store, start.id, network, spec.init_from.strict)
    job = JobRow(
        model_id=model.id,
        model_version=model.version,
        dataset_id=spec.data.dataset_id,
        spec=settled,
        recipe=dump_recipe(replace(recipe, loss=weighted_loss, holdout=fitted.holdout)),
        warnings=[*fitted.warnings, *model_warnings, *_unvalidated_warnings(settled, dataset, fitted)],
        init_report=init_report,
        init_checkpoint_id=start.id if start else None,
        steps_per_epoch=steps_per_epoch,
        backend=backend_for(spec.device),
    )
    return store.jobs.add(job)


def _with_defaults(spec: JobRequest, fitted: Fitted) -> Json:
    target = fitted.preprocessing.target
    if spec.monitor not in target.monitors:
        raise Refusal(
            f"`monitor` is `{spec.monitor}`, which {target.task} does not measure. "
            f"{suggest(spec.monitor, target.monitors)}"
        )
    feeds = fitted.preprocessing.inputs
    settled = spec.model_dump()
    settled["data"]["task"] = target.task
    settled["data"]["inputs"] = {
        name: [each.column for each in feed.features] for name, feed in feeds.items()
    }
    return settled


def _unvalidated_warnings(settled: Json, dataset: Dataset, fitted: Fitted) -> list[str]:
    is_watched = settled["early_stopping"] or (settled["schedule"] or {}).get("type") == "ReduceLROnPlateau"
    if not is_watched or len(fitted.holdout.split(dataset, fitted.preprocessing.target)[1]):
        return []
    name = watched(settled["monitor"], validated=False)
    return [f"There are no validation rows, so progress is judged by the training `{name}`."]


def _loss(given: Json | None, dataset: Dataset, fitted: Fitted) -> tuple[Json, Json]:
    """The loss as the job shows it, and as the engine takes it: "balanced" becomes a list of weights."""
    target = fitted.preprocessing.target
    config: Json = {"type": target.losses[0], **(given or {})}
    is_balanced = config.get("weight") == "balanced"
    shown = make_loss(config | ({"weight": None} if is_balanced else {})).config()
    _check_suits(shown["type"], target)
    if not is_balanced or not isinstance(target, Classification):
        return shown, shown
    counts = np.bincount(target.positions(dataset, fitted.train_rows), minlength=len(target.classes))
    weights = counts.sum() / (len(counts) * np.maximum(counts, 1))
    if shown.get("pos_weight") is not None:
        raise Refusal('A `weight` of "balanced" sets `pos_weight`. Give only one of the two.')
    key, values = ("pos_weight", weights[1:] / weights[0]) if target.one_logit else ("weight", weights)
    return shown | {"weight": "balanced"}, shown | {key: values.tolist()}


def _check_suits(loss_type: str, target: Target) -> None:
    if loss_type == BINARY_LOSS and isinstance(target, Classification) and not target.one_logit:
        raise Refusal(
            f"`{loss_type}` tells two classes apart, but `{target.column}` has {len(target.classes)}. "
            "Use `CrossEntropyLoss`."
        )
    if loss_type not in target.losses:
        raise Refusal(
            f"`{loss_type}` does not suit {target.task}, which takes {listing(target.losses)}. "
            "Leave `loss` out, or set `data.task`."
        )


def _check_start(store: Store, checkpoint_id: int, network: Network, strict: bool) -> Json:
    report = network.check_states(
        {each.name: each.shape for each in store.checkpoints.weights(checkpoint_id)}
    )
    if not report.loaded:
        raise Refusal(f"No tensor of checkpoint {checkpoint_id} fits the model. {report.describe()}")
    if strict and not report.exact:
        raise Refusal(
            f"Checkpoint {checkpoint_id} does not fit the model exactly. {report.describe()} "
            "Set `init_from.strict` to false to load what fits and start the rest afresh."
        )
    return {key: list(getattr(report, key)) for key in ("loaded", "missing", "unused", "misshapen")}
