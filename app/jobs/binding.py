"""Binds a model to its data, which settles each head's shape, and refuses a pair that does not fit."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from app.data.dataset import Dataset
from app.errors import Refusal
from app.learning.preprocessing import Preprocessing
from app.learning.recipe import Recipe, invalid_model_refusal
from engine.document import setup
from engine.document.report import Report
from engine.errors import check_row_numbers
from engine.layers.network import Network

LossConfigs = Mapping[str, Mapping[str, Any]]


def bind(graph: Any, args: dict[str, Any], preprocessing: Preprocessing, losses: LossConfigs) -> Recipe:
    """Returns the bound recipe. Where a target has two shapes, the loss or else the model picks one."""
    recipe, targets = Recipe.bound(args, preprocessing), preprocessing.targets
    if not any(target.has_two_shapes for target in targets.values()):
        return recipe
    report = setup(graph, args, recipe.binding).report
    resolved = {
        name: target.shaped(_shape(report, name), losses[name].get("type"))
        if target.has_two_shapes
        else target
        for name, target in targets.items()
    }
    return Recipe.bound(args, replace(preprocessing, targets=resolved))


def checked_network(graph: Any, recipe: Recipe) -> tuple[Network, Report]:
    """Returns the network of a bound recipe and its report, or refuses one that does not suit the data."""
    assert recipe.preprocessing is not None
    result = setup(graph, recipe.args, recipe.binding)
    if result.network is None:
        refusal = invalid_model_refusal(result.report.to_json())
        hint = _likely_task(setup(graph, recipe.args).report, result.report, recipe.preprocessing)
        raise Refusal(f"{refusal} {hint}".strip(), refusal.problems)
    return result.network, result.report


def _shape(report: Report, link: str) -> tuple[int, ...]:
    """Returns the shape of an output, which is empty where it is not known."""
    path, _, index = link.partition(":")
    shapes = next((layer.output_shapes for layer in report.layers if layer.path == path), None) or []
    return dict(enumerate(shapes)).get(int(index or 0), ())


def _likely_task(drawn: Report, bound: Report, preprocessing: Preprocessing) -> str:
    """Returns advice for a model that is sound as drawn, but seems made for another task."""
    if not drawn.valid:
        return ""
    for name, encoder in preprocessing.inputs.items():
        if len(encoder.shape) == 1 and not encoder.vocabulary and len(_shape(drawn, name)) == 2:
            return f"`{name}` takes sequences: to make them from a table, set `data.task` to `forecasting`."
    for name, target in preprocessing.targets.items():
        if len(target.shape) == 1 and len(_shape(bound, name)) == 3:
            return "To give a class for each pixel, it needs a column of masks as its target."
    return ""


def check_tokens(network: Network, preprocessing: Preprocessing, dataset: Dataset) -> None:
    """Checks every row, as an Embedding may have a size of its own in place of `$vocabulary`."""
    for name, count in network.token_counts.items():
        for feature in preprocessing.inputs[name].features:
            if feature.holds_ids:
                check_row_numbers(f"The tokens in `{feature.column}`", dataset[feature.column].values, count)
            elif feature.vocabulary > count:
                raise Refusal(
                    f"`{feature.column}` has {feature.vocabulary:,} different tokens, "
                    "but the Embedding after "
                    f"`{name}` has room for {count:,}. Set its `num_embeddings` to `$vocabulary`."
                )
