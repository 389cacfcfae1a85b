"""Makes the job that trains a checkpoint's model again, with the same settings, on another dataset."""

from contextlib import suppress
from typing import Any

from pydantic import Field, ValidationError

from app.common.schema import Id, Strict
from app.data.dataset import Dataset
from app.errors import NotFound, Refusal
from app.jobs.spec import MAX_EPOCHS, JobRequest, JobSettings, ResolvedSettings
from app.learning.recipe import Recipe
from app.learning.recipe_codec import load_recipe
from app.store import Store
from app.store.tables import CheckpointRow, Json


class RetrainRequest(Strict):
    dataset_id: Id
    from_weights: bool = Field(
        False, description="Go on from the checkpoint's weights, in place of starting as its job did."
    )
    keep_threshold: bool = Field(True, description="Carry over a threshold that was chosen for it.")
    epochs: int | None = Field(None, ge=1, le=MAX_EPOCHS, description="By default as many as before.")
    device: str | None = Field(None, description="By default the one that its job asked for.")


def retraining_job(
    store: Store, checkpoint: CheckpointRow, dataset: Dataset, asked: RetrainRequest
) -> tuple[JobRequest, list[str]]:
    """Returns the job's request, and warnings of what could not be kept."""
    recipe, warnings = load_recipe(checkpoint.recipe), []
    if (settings := _settings(store, checkpoint)) is None:
        settings = _from_recipe(recipe, store.models.get(checkpoint.model_id).job)
        warnings.append(
            "The checkpoint's job is not known here. Its columns, task and loss were kept, and settings that "
            "its model does not record are the defaults."
        )
    data = settings["data"] = settings["data"] | {"dataset_id": asked.dataset_id}
    for output, target in recipe.for_rows(None).targets.items():
        head = data["targets"][output] if data.get("targets") else data
        if asked.keep_threshold and (kept := checkpoint.threshold) and target.with_threshold(kept):
            head["threshold"] = kept
        if head.get("positive") is not None and len(dataset[target.columns[0]].categorical().labels) > 2:
            head |= {"positive": None} | ({} if head.get("threshold") == "balanced" else {"threshold": None})
            warnings.append(f"`{target.columns[0]}` now has more than two classes, so no threshold applies.")
    if asked.from_weights:
        start: Json | None = {"checkpoint": checkpoint.id, "strict": True}
    else:
        start, notes = _first_start(store, checkpoint.model_id, settings.get("init_from"))
        warnings += notes
    if asked.device:
        settings |= {"device": asked.device, "precision": None}
    request = settings | {
        "model_id": checkpoint.model_id,
        "model_version": checkpoint.model_version,
        "init_from": start,
        "replaces": checkpoint.id,
        # Layers that were frozen on a start that is now gone would never learn.
        "frozen_must_load": start is None and settings.get("init_from") is not None,
        **({"epochs": asked.epochs} if asked.epochs else {}),
    }
    try:
        return JobRequest.model_validate(request, strict=False), warnings
    except ValidationError as error:
        raise Refusal(f"The checkpoint's settings make no job: {error.errors()[0]['msg']}") from error


def _settings(store: Store, checkpoint: CheckpointRow) -> Json | None:
    """Returns the settings of a checkpoint's job, less what was worked out from its number of steps."""
    stored = store.jobs.get(checkpoint.job_id).settings_to_keep if checkpoint.job_id else checkpoint.settings
    if stored is None:
        return None
    resolved = ResolvedSettings.load(stored["spec"])
    settings = resolved.model_dump(include={*JobSettings.model_fields, "init_from"})
    epochs = resolved.extensions[0].old_epochs if resolved.extensions else resolved.epochs
    if schedule := settings["schedule"]:
        whole = epochs * (1 if schedule.get("interval") == "epoch" else stored["steps_per_epoch"])
        spans = {key for key in ("T_max", "total_steps") if schedule.get(key) == whole}
        settings["schedule"] = {key: value for key, value in schedule.items() if key not in spans}
    return settings


def _from_recipe(recipe: Recipe, model_job: Json | None) -> Json:
    """Returns the settings of the search that made the model, or else those that a recipe shows."""
    if model_job:
        return {key: value for key, value in model_job.items() if key != "frozen_must_load"}
    preprocessing, heads = recipe.for_rows(None), dict[str, Json]()
    for name, target in preprocessing.targets.items():
        columns = list(target.columns)
        heads[name] = {"target": columns if columns[1:] else next(iter(columns), None), "task": target.task}
        heads[name] |= {key: value for key, value in target.choice().items() if value not in (None, 0.5)}
    inputs = {name: [each.column for each in one.features] for name, one in preprocessing.inputs.items()}
    data: dict[str, Any] = {"inputs": inputs}
    if timeline := preprocessing.timeline:
        data |= {"window": timeline.window, "horizon": timeline.horizon, "known": list(timeline.known)}
        data |= {"time": timeline.time and timeline.time.column, "series": list(timeline.series) or None}
    elif recipe.holdout:
        data |= {"group": recipe.holdout.group, "time": recipe.holdout.time}
    losses = {name: {"type": loss.config["type"]} for name, loss in recipe.losses.items()}
    shared = {"args": recipe.args, "folds": recipe.members if recipe.members > 1 else None}
    if preprocessing.has_heads:
        for name, head in heads.items():
            head |= {"loss": losses[name], "weight": recipe.losses[name].weight}
        return shared | {"data": data | {"targets": heads}}
    ((name, head),) = heads.items()
    return shared | {"data": data | head, "loss": losses.get(name)}


def _first_start(store: Store, model_id: int, start: Json | None) -> tuple[Json | None, list[str]]:
    """Returns the weights that the model's first training began with, such as a backbone's."""
    while start is not None:
        parent = None
        with suppress(NotFound):
            parent = store.checkpoints.get(start["checkpoint"])
        if parent is None:
            lost = f"Checkpoint {start['checkpoint']}, which the earlier job started from, was deleted"
            return None, [f"{lost}, so this one starts from random weights."]
        if parent.model_id != model_id or (earlier := _settings(store, parent)) is None:
            break
        start = earlier["init_from"]
    return start, []
