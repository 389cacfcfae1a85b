"""A model with its data: the size of its head, and why the two may not go together."""

from dataclasses import replace
from typing import Any

from app.checkpoints.recipe import Recipe, faulty_model
from app.data.dataset import Dataset
from app.data.features import CategoryFeature, NumberFeature, TokenFeature
from app.data.preprocessing import Preprocessing
from app.data.targets import BINARY_LOSS, Classification
from app.errors import Refusal
from engine.core.graph import Graph
from engine.core.tensor import BATCH
from engine.document import setup
from engine.document.report import Report
from engine.document.setup import Setup
from engine.layers.layer import as_outputs
from engine.layers.network import Network
from engine.ops.indexing import check_row_numbers


def bind(graph: Any, args: dict[str, Any], preprocessing: Preprocessing, loss_type: Any = None) -> Recipe:
    """Two classes get one logit if the loss asks for it or, with no loss named, the model gives one."""
    recipe, target = Recipe.bound(args, preprocessing), preprocessing.target
    if not isinstance(target, Classification) or len(target.classes) != 2:
        return recipe
    if loss_type == BINARY_LOSS or (
        loss_type is None and _shape(setup(graph, args, recipe.binding).report, preprocessing.output) == (1,)
    ):
        targets = {preprocessing.output: replace(target, one_logit=True)}
        return Recipe.bound(args, Preprocessing(preprocessing.inputs, {**targets}))
    return recipe


def bound_setup(graph: Any, recipe: Recipe, batch_size: int = 64) -> Setup:
    """An Input of float32 has no `$vocabulary`. If it feeds an Embedding, the fault is its `dtype`."""
    result = setup(graph, recipe.args, recipe.binding, batch_size)
    if all(problem.code != "needs_data" for problem in result.report.problems):
        return result
    stand_ins = dict.fromkeys(recipe.input_shapes, 1) | recipe.vocabularies
    other = setup(graph, recipe.args, replace(recipe.binding, vocabularies=stand_ins), batch_size)
    return other if any(problem.code == "dtype" for problem in other.report.problems) else result


def checked_network(graph: Any, recipe: Recipe, dataset: Dataset) -> tuple[Network, list[str]]:
    """The network of a bound recipe, and its warnings. Refuses one that could not train on the dataset."""
    assert recipe.preprocessing is not None
    result = bound_setup(graph, recipe)
    if result.network is None:
        refusal = faulty_model(result.report.to_json())
        hint = _missing_task(setup(graph, recipe.args).report, result.report, recipe.preprocessing)
        raise Refusal(f"{refusal} {hint}".strip(), refusal.problems)
    _check_tokens(result.network, recipe.preprocessing, dataset)
    _check_output_type(result.network, recipe.preprocessing.output)
    return result.network, [problem.message for problem in result.report.problems]


def _shape(report: Report, link: str) -> tuple[int, ...]:
    """Empty where it is not known."""
    path, _, index = link.partition(":")
    shapes = next((layer.output_shapes for layer in report.layers if layer.path == path), None) or []
    return dict(enumerate(shapes)).get(int(index or 0), ())


def _missing_task(drawn: Report, bound: Report, preprocessing: Preprocessing) -> str:
    """For a model that is sound as drawn, but seems made for a task that cannot be trained yet."""
    if not drawn.valid:
        return ""
    for name, feed in preprocessing.inputs.items():
        is_table = all(isinstance(feature, NumberFeature | CategoryFeature) for feature in feed.features)
        if is_table and len(_shape(drawn, name)) == 2:
            return (
                f"`{name}` takes sequences, and forecasting from a table is not supported yet. "
                "Upload the windows as an NPZ array of rows × steps × features."
            )
    if len(_shape(bound, preprocessing.output)) == 3:
        return "If it should give a class for each pixel: segmentation is not supported yet."
    return ""


def _check_tokens(network: Network, preprocessing: Preprocessing, dataset: Dataset) -> None:
    """In every row, as an Embedding may have a size of its own in place of `$vocabulary`."""
    for name, count in network.token_counts.items():
        for feature in preprocessing.inputs[name].features:
            if isinstance(feature, TokenFeature):
                check_row_numbers(f"The tokens in `{feature.column}`", dataset[feature.column].values, count)


def _check_output_type(network: Network, name: str) -> None:
    with Graph().as_default():
        (output,) = as_outputs(network(*network.placeholders(BATCH)))
    if output.dtype != "float32":
        raise Refusal(f"`{name}` gives {output.dtype}, but a loss takes float32. End with a Cast to float32.")
