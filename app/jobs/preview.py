"""Reports on a graph as a job would set it up, before there is a job."""

from functools import lru_cache, reduce
from typing import Any

from app.data.library import Library
from app.errors import Refusal, listing, problem
from app.jobs.binding import asked_losses, bind
from app.learning.fitting import fit
from app.learning.input_kinds import UnfedInputs
from app.learning.preprocessing import Preprocessing
from app.learning.recipe import Recipe
from app.learning.spec import JobData
from app.models.editing import remove_branch
from engine.document import setup
from engine.document.signature import ModelSignature


def report_with_data(
    graph: Any,
    args: dict[str, Any],
    batch_size: int,
    library: Library,
    data: JobData,
    loss: dict[str, Any] | None,
) -> dict[str, Any]:
    library.folder(data.dataset_id)  # A dataset that does not exist is the request's fault, not the graph's.
    try:
        recipe = recipe_with_data(graph, args, library, data, loss)
    except Refusal as refusal:
        report = setup(graph, args, batch_size=batch_size).report.to_json()
        fault = problem("bad_data", str(refusal))
        if isinstance(refusal, UnfedInputs) and report["valid"]:
            fault["fixes"] = _branch_fixes(graph, args, refusal.names)
        return report | {"valid": False, "problems": [fault, *report["problems"]]}
    return setup(graph, args, recipe.binding, batch_size).report.to_json()


def _branch_fixes(graph: Any, args: dict[str, Any], inputs: list[str]) -> list[dict[str, Any]]:
    """Returns the fix that deletes the branches of these Inputs, if it leaves a sound network."""
    pruned = reduce(remove_branch, inputs, graph)
    stand_ins = {f"{name}_shape" for name in inputs}
    pruned["args"] = {key: value for key, value in graph.get("args", {}).items() if key not in stand_ins}
    if not setup(pruned, args).report.valid:
        return []
    patch = [
        {"op": "add", "path": f"/{key}", "value": new} for key, new in pruned.items() if new != graph.get(key)
    ]
    return [{"label": f"Delete the branch of {listing(inputs)}", "patch": patch}]


def recipe_with_data(
    graph: Any, args: dict[str, Any], library: Library, data: JobData, loss: dict[str, Any] | None
) -> Recipe:
    signature = ModelSignature.of(graph, args)
    if not signature.inputs or not signature.outputs:
        return Recipe(args)
    preprocessing = _fitted(library, data.model_dump_json(), signature)
    return bind(graph, args, preprocessing, asked_losses(data, loss, preprocessing.targets))


@lru_cache(maxsize=16)
def _fitted(library: Library, data: str, signature: ModelSignature) -> Preprocessing:
    """Returns the fitted preprocessing. It is cached because an editor asks at every keystroke."""
    spec = JobData.model_validate_json(data)
    return fit(library.open(spec.dataset_id), spec, signature, 0, None, memo=library.memo).preprocessing
