"""Binds a model to its data, which settles each head's shape and loss, unless the two do not fit."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from app.data.dataset import Dataset
from app.errors import Refusal
from app.jobs.spec import Config
from app.learning.preprocessing import Preprocessing
from app.learning.recipe import Recipe, invalid_model_refusal
from app.learning.spec import JobData
from app.learning.tasks import Target
from engine.document import setup
from engine.document.report import Report
from engine.errors import check_row_numbers
from engine.layers.network import Network
from engine.train import make_loss
from engine.train.generation import check_causal

LossConfigs = Mapping[str, Mapping[str, Any]]


def bind(graph: Any, args: dict[str, Any], preprocessing: Preprocessing, losses: LossConfigs) -> Recipe:
    """Returns the bound recipe. Where a target has two shapes, the loss or else the model picks one."""
    recipe, targets = Recipe.bound(args, preprocessing), preprocessing.targets
    if not any(target.has_several_shapes for target in targets.values()):
        return recipe
    report = setup(graph, args, recipe.binding).report
    resolved = {
        name: target.shaped(_shape(report, name), losses[name].get("type"))
        if target.has_several_shapes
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
    if recipe.preprocessing.continues_text:
        check_causal(result.network)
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
        sides = (side for each in preprocessing.features() if each.is_image for side in each.shape[-2:])
        if any(side % target.side_multiple for side in sides):
            return f"Resize the images so that their sides are multiples of {target.side_multiple}."
        if target.boxed_column and len(_shape(bound, name)) == 1:
            return "To find boxes, it must end in a grid of cells, as the template Detector does."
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


def asked_losses(data: JobData, loss: Config | None, outputs: Iterable[str]) -> dict[str, Config]:
    """Returns the losses by output, empty where the choice is left to the task."""
    if data.targets is None:
        return dict.fromkeys(outputs, loss or {})
    if loss is not None:
        raise Refusal("With `data.targets`, each head has its own `loss`. Leave the job's out.")
    return {
        name: {"type": head.loss} if isinstance(head.loss, str) else head.loss or {}
        for name, head in data.targets.items()
    }


def resolve_loss(asked: Config, target: Target) -> tuple[Config, Config]:
    """Returns the loss as the job shows it, and as the engine takes it, with weights for "balanced"."""
    config: Config = {"type": target.suited_losses[0], **asked}
    is_balanced = config.get("weight") == "balanced"
    shown = make_loss(config | ({"weight": None} if is_balanced else {})).config()
    target.check_loss(shown["type"])
    if not is_balanced:
        return shown, shown
    if shown.get("pos_weight") is not None:
        raise Refusal('A `weight` of "balanced" sets `pos_weight`. Give only one of the two.')
    return shown | {"weight": "balanced"}, shown | target.balancing()


def with_losses(preprocessing: Preprocessing, losses: Mapping[str, Config]) -> Preprocessing:
    """Returns the preprocessing with targets that take class weights out of their probabilities again."""
    targets = {
        name: target.trained_with(resolve_loss(losses[name], target)[1])
        for name, target in preprocessing.targets.items()
    }
    return replace(preprocessing, targets=targets)
