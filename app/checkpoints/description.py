"""The model, its preprocessing and its classes, in the metadata of a download."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from app.checkpoints.codec import load_recipe
from app.checkpoints.recipe import Recipe
from app.errors import Refusal
from app.schema import parse_json

METADATA_KEY = "layersmith"
METADATA_FORMAT = 1

DAMAGED = "The description of the model in this file's metadata is damaged."


@dataclass(frozen=True)
class Description:
    """What our own files say about their model."""

    name: str
    graph: dict[str, Any]
    recipe: Recipe


def metadata(name: str, graph: dict[str, Any], recipe: dict[str, Any]) -> dict[str, str]:
    # The holdout names a dataset of this server.
    recipe = {key: value for key, value in recipe.items() if key != "holdout"}
    description = {"format": METADATA_FORMAT, "name": name, "graph": graph, **recipe}
    return {"format": "pt", METADATA_KEY: json.dumps(description)}


def description_in(notes: Mapping[str, str]) -> Description | None:
    if METADATA_KEY not in notes:
        return None
    try:
        found = parse_json(notes[METADATA_KEY].encode())
        if found["format"] > METADATA_FORMAT:
            raise Refusal("This file was written by a newer Layersmith. Upgrade Layersmith to read it.")
        recipe = load_recipe({**found, "holdout": None})
        _check_consistent(recipe)
        return Description(str(found["name"]), dict(found["graph"]), recipe)
    except (ValueError, TypeError, KeyError) as error:
        raise Refusal(DAMAGED) from error


def _check_consistent(recipe: Recipe) -> None:
    if recipe.preprocessing is None:
        return
    if Recipe.bound(recipe.args, recipe.preprocessing).binding != recipe.binding:
        raise ValueError("the preprocessing gives other shapes than the model takes")
    objective = recipe.objective
    for name, target in recipe.preprocessing.targets.items():
        if objective[name][0].config()["type"] not in target.losses:
            raise ValueError("the loss does not suit the task")
