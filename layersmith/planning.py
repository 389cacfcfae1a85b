"""Turns the arguments of `fit` into a job as the server takes it, with its dataset and its model."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from layersmith.checkpoints import Checkpoint
from layersmith.connection import Connection, Json
from layersmith.datasets import Dataset, import_options, stored_dataset, upload
from layersmith.errors import LayersmithError
from layersmith.models import Model, create_model, find_model
from layersmith.progress import View, showing
from layersmith.resources import Collection, deleted_if_refused, polls
from layersmith.targets import with_target
from layersmith.values import is_frame, taken

_CHOICES = ("effort", "backbone", "tuning", "include")
_LISTS = ("exclude", "include")
# A suggestion must know these keys of a job's `data`. It has no use for the others.
_PROBLEM = (
    "target",
    "task",
    "positive",
    "threshold",
    "exclude",
    "group",
    "time",
    "series",
    "horizon",
    "season",
    "known",
)
_DATA = (*_PROBLEM, "targets", "inputs", "validation", "window", "characters", "normalize", "preprocess")


@contextmanager
def planned_job(
    connection: Connection, source: Any, target: Any, model: Any, settings: Json
) -> Iterator[Json]:
    """Yields a job to submit. If anything is refused, what was stored only for this job is deleted."""
    settings = dict(settings)
    source, target = with_target(source, target)
    options = import_options(settings, source)
    settings |= {key: [settings[key]] for key in _LISTS if isinstance(settings.get(key), str)}
    data = {"target": target, **settings.pop("data", {})} | taken(settings, _DATA)
    data = {key: value for key, value in data.items() if value is not None}
    data = _implied_task(source, data.get("target")) | data
    choices = {key: value for key, value in taken(settings, _CHOICES).items() if value is not None}
    if isinstance(start := settings.get("init_from"), Checkpoint | int | str):
        settings["init_from"] = {"checkpoint": start.id if isinstance(start, Checkpoint) else start}
    if model is None and settings.get("init_from"):
        model = Collection(connection, Checkpoint)[settings["init_from"]["checkpoint"]].model_id
    if model is not None and choices:
        raise ValueError(f"`{next(iter(choices))}` chooses a suggested network, so leave out `model`.")
    network = None if model is None else find_model(connection, model)
    with deleted_if_refused() as made:
        if not (dataset := stored_dataset(connection, source)):
            options["types"] = _time_as_date(source, data.get("time")) | (options.get("types") or {})
            made.append(dataset := upload(connection, source, options))
        job: Json = {"data": {}}
        with showing(connection) as view:
            if network is None:
                network, job = _suggested(connection, dataset, data, choices, view)
            if not isinstance(network, Model):
                name = (
                    " ".join(f"{dataset.name}: {target}".split()) if isinstance(target, str) else dataset.name
                )
                made.append(network := create_model(connection, name, network))
            elif "init_from" not in settings:
                job |= _page_start(connection, network, view)
        data = job["data"] | data | {"dataset_id": dataset.id}
        yield _merged(job, settings) | {"model_id": network.id, "data": data}


def _time_as_date(source: Any, time: str | None) -> Json:
    """Returns the `types` that read the time as dates, if it is a DataFrame's column of strings."""
    if not (time and is_frame(source)):
        return {}
    from layersmith.frames import holds_strings

    return {time: "date"} if holds_strings(source, time) else {}


def _implied_task(source: Any, target: Any) -> Json:
    """Returns the task of a target that holds lists. The server would take each list for one class."""
    if not (isinstance(target, str) and is_frame(source)):
        return {}
    from layersmith.frames import holds_label_lists

    return {"task": "multilabel"} if holds_label_lists(source, target) else {}


def _merged(suggested: Json, settings: Json) -> Json:
    """Returns the settings over the suggested ones. An optimizer with no `type` changes only its keys."""
    job, optimizer = suggested | settings, settings.get("optimizer")
    if isinstance(optimizer, Mapping) and "type" not in optimizer:
        job["optimizer"] = suggested.get("optimizer", {}) | dict(optimizer)
    return job


def _suggested(
    connection: Connection, dataset: Dataset, data: Json, choices: Json, view: View
) -> tuple[Json, Json]:
    """Returns the suggested graph and job."""
    if "backbone" in choices:
        _fetch(connection, choices["backbone"], view)
    view.update("Choosing a network")
    problem = taken(data, _PROBLEM)
    suggestion = connection.post("/suggestions", {"dataset_id": dataset.id, **problem, **choices})
    view.tell(*suggestion["reasons"])
    if better := suggestion["recommended"]:
        view.tell(
            f'`backbone="{better["backbone"]}"` would probably do better, '
            f"and needs a download of {better['download_bytes'] / 1e6:,.0f} MB. {better['reason']}"
        )
    return suggestion["graph"], suggestion["job"]


def _fetch(connection: Connection, name: str, view: View) -> None:
    connection.post(f"/backbones/{name}/fetch")
    for _ in polls():
        if (backbone := connection.get(f"/backbones/{name}"))["status"] != "fetching":
            break
        view.update(f"Downloading {backbone['title']}", backbone["progress"])
    if backbone["status"] != "ready":
        raise LayersmithError(backbone["error"] or f"The download of {backbone['title']} was cancelled.")


def _page_start(connection: Connection, model: Model, view: View) -> Json:
    """Returns the weights that the page would start from, without which a frozen backbone would be random."""
    if not (start := connection.get(f"/models/{model.id}/start")["init_from"]):
        return {}
    view.tell(
        f"It starts from checkpoint {start['checkpoint']}, as in the page. `init_from=None` starts afresh."
    )
    return {"init_from": start}
