"""Turns the arguments of `fit` into a job as the server takes it, with its dataset and its model."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from layersmith.checkpoints import Checkpoint
from layersmith.connection import Connection, Json
from layersmith.datasets import Dataset, stored_dataset, upload
from layersmith.errors import LayersmithError
from layersmith.models import Model, create_model, find_model
from layersmith.progress import View, showing
from layersmith.resources import Resource, polls
from layersmith.uploads import are_paths, are_rows
from layersmith.values import is_a, is_frame

_CHOICES = ("effort", "backbone", "tuning", "include")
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
    source, target = _with_target(source, target)
    data = {"target": target, **settings.pop("data", {})} | _taken(settings, _DATA)
    data = {key: value for key, value in data.items() if value is not None}
    choices = {key: value for key, value in _taken(settings, _CHOICES).items() if value is not None}
    if isinstance(start := settings.get("init_from"), Checkpoint | int | str):
        settings["init_from"] = {"checkpoint": start.id if isinstance(start, Checkpoint) else start}
    if model is None and settings.get("init_from"):
        model = connection.get(f"/checkpoints/{settings['init_from']['checkpoint']}")["model_id"]
    if model is not None and choices:
        raise ValueError(f"`{next(iter(choices))}` chooses a suggested network, so leave out `model`.")
    network = None if model is None else find_model(connection, model)
    made: list[Resource] = []
    try:
        if not (dataset := stored_dataset(connection, source)):
            made.append(dataset := upload(connection, source, _time_as_date(source, data.get("time"))))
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
    except LayersmithError as refusal:
        for each in reversed(made) if refusal.status else ():
            with suppress(LayersmithError):
                each.delete()
        raise


def _time_as_date(source: Any, time: str | None) -> Json:
    """Returns the import option that reads the time as dates, if it is a DataFrame's column of strings."""
    if not (time and is_frame(source)):
        return {}
    from layersmith.frames import holds_strings

    return {"types": {time: "date"}} if holds_strings(source, time) else {}


def _taken(settings: Json, keys: tuple[str, ...]) -> Json:
    return {key: settings.pop(key) for key in keys if key in settings}


def _merged(suggested: Json, settings: Json) -> Json:
    """Returns the settings over the suggested ones. An optimizer with no `type` changes only its keys."""
    job, optimizer = suggested | settings, settings.get("optimizer")
    if isinstance(optimizer, Mapping) and "type" not in optimizer:
        job["optimizer"] = suggested.get("optimizer", {}) | dict(optimizer)
    return job


def _with_target(source: Any, target: Any) -> tuple[Any, Any]:
    """Returns the data and the names of its targets, where those came as values, as in `fit(X, y)`."""
    if isinstance(source, tuple) and len(source) == 2 and target is None and not are_paths(source):
        source, target = source
    is_named = (
        is_frame(source)
        or isinstance(source, Dataset | int | Mapping)
        or are_paths(source)
        or are_rows(source)
    )
    are_names = (
        isinstance(target, list | tuple) and is_named and all(isinstance(each, str) for each in target)
    )
    if is_frame(source) and are_names and len(target) == len(source):
        are_names = set(target) <= set(source.columns)
    if target is None or isinstance(target, str) or are_names:
        return source, target
    if is_frame(source):
        return _frame_with_target(source, target)
    if is_named:
        raise TypeError(f"With this data, `target` is a column's name, but it is a {type(target).__name__}.")
    from layersmith.arrays import columns_of

    targets = columns_of(target, "y")
    return columns_of(source, "x") | targets, _one_or_all(targets)


def _frame_with_target(frame: Any, target: Any) -> tuple[Any, Any]:
    """Adds the values by position, as scikit-learn pairs them. Named ones replace the column of that name."""
    from layersmith.arrays import columns_of

    if len(target) != len(frame):
        raise ValueError(f"The DataFrame has {len(frame):,} rows, but `target` has {len(target):,} values.")
    stem = "y"
    while any(re.fullmatch(rf"{stem}\d*", str(name).strip().lower()) for name in frame.columns):
        stem = f"target_{stem}"
    if is_a(target, "pandas", "Series"):
        target = target.to_frame(target.name if isinstance(target.name, str) else stem)
    named = (
        {name: each.array for name, each in target.items()} if is_frame(target) else columns_of(target, stem)
    )
    targets = {name if isinstance(name, str) else f"{stem}{name}": each for name, each in named.items()}
    frame = frame.copy(deep=False)
    for name, values in targets.items():
        frame[name] = values
    return frame, _one_or_all(targets)


def _one_or_all(names: Iterable[str]) -> str | list[str]:
    first, *others = names
    return [first, *others] if others else first


def _suggested(
    connection: Connection, dataset: Dataset, data: Json, choices: Json, view: View
) -> tuple[Json, Json]:
    """Returns the suggested graph and job."""
    if "backbone" in choices:
        _fetch(connection, choices["backbone"], view)
    view.update("Choosing a network")
    problem = {key: data.pop(key) for key in _PROBLEM if key in data}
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
