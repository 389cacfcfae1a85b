"""Converts recipes to and from JSON. It is apart from `recipe`, so that workers do not load pydantic."""

from dataclasses import asdict
from typing import Any

from pydantic import TypeAdapter

from app.learning.recipe import Recipe

_RECIPE = TypeAdapter(Recipe)


def dump_recipe(recipe: Recipe) -> dict[str, Any]:
    return asdict(recipe)


def dump_targets(targets: dict[str, Any]) -> dict[str, Any]:
    return {name: asdict(target) for name, target in targets.items()}


def load_recipe(stored: Any) -> Recipe:
    return _RECIPE.validate_python(stored)
