"""Writes and reads the model, its preprocessing and its classes in a download's metadata."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from app.common.schema import parse_json
from app.errors import Refusal
from app.learning.recipe import Recipe
from app.learning.recipe_codec import load_recipe

METADATA_KEY = "layersmith"
METADATA_FORMAT = 1

DAMAGED = "The description of the model in this file's metadata is damaged."


@dataclass(frozen=True)
class ModelMetadata:
    """Holds what one of our own files says about its model."""

    name: str
    graph: dict[str, Any]
    recipe: Recipe


def dump_metadata(name: str, graph: dict[str, Any], recipe: dict[str, Any]) -> dict[str, str]:
    # The holdout names a dataset of this server, and the others are about one of its checkpoints.
    local = ("holdout", "moves", "renames", "parent_members")
    recipe = {key: value for key, value in recipe.items() if key not in local}
    if recipe.get("lineage"):
        recipe["lineage"] = [asdict(seen.for_download()) for seen in load_recipe(recipe).lineage or ()]
    description = {"format": METADATA_FORMAT, "name": name, "graph": graph, **recipe}
    return {"format": "pt", METADATA_KEY: json.dumps(description)}


def load_metadata(notes: Mapping[str, str]) -> ModelMetadata | None:
    if METADATA_KEY not in notes:
        return None
    try:
        found = parse_json(notes[METADATA_KEY].encode())
        if found["format"] > METADATA_FORMAT:
            raise Refusal("This file was written by a newer Layersmith. Upgrade Layersmith to read it.")
        recipe = load_recipe({**found, "holdout": None, "moves": (), "renames": {}})
        _check_consistent(recipe)
        if recipe.lineage:
            recipe = replace(recipe, lineage=tuple(replace(seen, dataset_id=None) for seen in recipe.lineage))
        return ModelMetadata(str(found["name"]), dict(found["graph"]), recipe)
    except (ValueError, TypeError, KeyError) as error:
        raise Refusal(DAMAGED) from error


def _check_consistent(recipe: Recipe) -> None:
    for keys in (keys for seen in recipe.lineage or () for keys in (seen.learnt, seen.held) if keys):
        keys.unpacked()
    if recipe.preprocessing is None:
        return
    if Recipe.bound(recipe.args, recipe.preprocessing).binding != recipe.binding:
        raise ValueError("the preprocessing gives other shapes than the model takes")
    objective = recipe.objective
    for name, target in recipe.preprocessing.targets.items():
        if objective[name][0].config()["type"] not in target.suited_losses:
            raise ValueError("the loss does not suit the task")
