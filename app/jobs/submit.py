"""Checking a job completely before it is queued, so that a queued job can train."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from app.checkpoints.codec import dump_recipe, load_recipe
from app.checkpoints.recipe import Recipe
from app.data.dataset import Dataset
from app.data.fitting import Fitted, fit
from app.data.library import Library
from app.data.targets import Classification, Target
from app.errors import Refusal
from app.jobs.controls import settled_controls
from app.jobs.spec import JobRequest
from app.store import Store
from app.store.tables import JobRow
from engine.backends import backend_for
from engine.document import ports
from engine.errors import suggest
from engine.layers.network import Network
from engine.train import Examples, check_trainable, make_loss

Json = dict[str, Any]


def submit(store: Store, library: Library, spec: JobRequest) -> JobRow:
    model = store.models.get(spec.model_id, spec.model_version)
    dataset = library.open(spec.data.dataset_id)
    start = store.checkpoints.get(spec.init_from.checkpoint) if spec.init_from else None
    ends = ports(model.graph, spec.args)
    if not ends.inputs or not ends.outputs:
        Recipe(spec.args).network(model.graph)
    fitted = fit(
        dataset, spec.data, ends, spec.seed, load_recipe(start.recipe).preprocessing if start else None
    )
    recipe = Recipe.bound(spec.args, fitted.preprocessing)
    network = recipe.network(model.graph)
    Examples(fitted.preprocessing.encode(dataset, fitted.train_rows[:1])).check_inputs(network)
    loss, weighted_loss = _loss(spec.loss, dataset, fitted)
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
        warnings=fitted.warnings,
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


def _loss(given: Json | None, dataset: Dataset, fitted: Fitted) -> tuple[Json, Json]:
    """The loss as the job shows it, and as the engine takes it: "balanced" becomes a list of weights."""
    target = fitted.preprocessing.target
    config: Json = {"type": target.loss, **(given or {})}
    balanced = config.get("weight") == "balanced" and isinstance(target, Classification)
    if balanced:
        counts = np.bincount(target.encode(dataset, fitted.train_rows), minlength=target.size)
        config["weight"] = (counts.sum() / (target.size * np.maximum(counts, 1))).tolist()
    config = make_loss(config).config()
    _check_suits(config["type"], target)
    return config | ({"weight": "balanced"} if balanced else {}), config


def _check_suits(loss_type: str, target: Target) -> None:
    if loss_type != target.loss:
        raise Refusal(
            f"`{loss_type}` does not suit {target.task}, which takes `{target.loss}`. "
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
