"""Reports on a graph as a job would set it up, before there is a job."""

from dataclasses import dataclass, field
from functools import lru_cache, reduce
from typing import Any

from app.data.library import Library
from app.errors import NotFound, Refusal, listing, problem
from app.jobs.binding import asked_losses, bind
from app.jobs.spec import InitFrom
from app.learning.fitting import fit
from app.learning.input_kinds import UnfedInputs
from app.learning.preprocessing import Preprocessing
from app.learning.recipe import Recipe
from app.learning.recipe_codec import load_recipe
from app.learning.spec import JobData
from app.learning.task_inference import with_implied_target
from app.models.editing import remove_branch
from app.store import Store
from engine.document import setup
from engine.document.signature import ModelSignature


@dataclass(frozen=True)
class Start:
    """Names the checkpoint that the job would start from."""

    checkpoint_id: int
    store: Store = field(compare=False)

    @classmethod
    def of(cls, store: Store, init_from: InitFrom | None) -> "Start | None":
        try:
            return cls(store.checkpoints.id_of(init_from.checkpoint), store) if init_from else None
        except NotFound:  # The graph is still drawn. It is the job that gets refused.
            return None

    def text_preprocessing(self) -> Preprocessing | None:
        """Returns its preprocessing if that has a tokenizer, which settles the size of an Embedding."""
        earlier = load_recipe(self.store.checkpoints.get(self.checkpoint_id).recipe).preprocessing
        return (
            earlier if earlier and any("tokenizer" in each.options for each in earlier.features()) else None
        )


def report_with_data(
    graph: Any,
    args: dict[str, Any],
    batch_size: int,
    library: Library,
    data: JobData,
    loss: dict[str, Any] | None,
    start: Start | None = None,
) -> dict[str, Any]:
    library.folder(data.dataset_id)  # A dataset that does not exist is the request's fault, not the graph's.
    try:
        recipe = recipe_with_data(graph, args, library, data, loss, start)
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
    graph: Any,
    args: dict[str, Any],
    library: Library,
    data: JobData,
    loss: dict[str, Any] | None,
    start: Start | None = None,
) -> Recipe:
    signature = ModelSignature.of(graph, args)
    if not signature.inputs or not signature.outputs:
        return Recipe(args)
    preprocessing = _fitted(library, data.model_dump_json(), signature, start)
    return bind(graph, args, preprocessing, asked_losses(data, loss, preprocessing.targets))


@lru_cache(maxsize=16)
def _fitted(library: Library, data: str, signature: ModelSignature, start: Start | None) -> Preprocessing:
    """Returns the fitted preprocessing. It is cached because an editor asks at every keystroke."""
    spec = JobData.model_validate_json(data)
    dataset = library.open(spec.dataset_id)
    spec = with_implied_target(dataset, spec)
    earlier = start.text_preprocessing() if start else None
    return fit(dataset, spec, signature, 0, earlier, memo=library.memo).preprocessing
