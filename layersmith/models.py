"""Finds or stores the network that a job trains."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from layersmith.connection import Connection, Json
from layersmith.resources import Collection, Resource

_MAX_NAME_LENGTH = 200


class Model(Resource):
    """A network as it is drawn on the canvas. Its trained weights are a `Checkpoint`."""

    _ROUTE = _PAGE_ROUTE = "/models"
    _SHOWN = ("name", "version")

    name: str
    version: int
    graph: Json
    report: Json


def create_model(connection: Connection, name: str, graph: Mapping[str, Any]) -> Model:
    return Model(connection, connection.post("/models", {"name": name[:_MAX_NAME_LENGTH], "graph": graph}))


def find_model(connection: Connection, model: Any) -> Model | Mapping[str, Any]:
    """Returns the stored model that is meant, or else the document of one that is not stored yet."""
    models = Collection(connection, Model)
    if isinstance(model, Model | Mapping):
        return model
    if isinstance(model, int):
        return models[model]
    if isinstance(model, Resource):
        raise TypeError(
            f"`model` takes a network, but this is a {type(model).__name__}. "
            "To train on from a checkpoint, give it as `init_from`."
        )
    if isinstance(model, str) and (stored := models.named(model)):
        return stored
    templates: dict[str, Json] = {
        each["name"]: each["graph"] for each in connection.get("/templates")["items"]
    }
    if model in templates:
        return templates[model]
    if (path := Path(model).expanduser()).suffix.lower() == ".json":
        return dict(json.loads(path.read_bytes()))
    raise ValueError(
        f"`{model}` is not a stored model, a `.json` document or a template. "
        f"The templates are {', '.join(templates)}."
    )
