"""The report on a graph as a job would set it up, before there is a job."""

from functools import lru_cache
from typing import Any

from app.checkpoints.recipe import Recipe
from app.data.fitting import JobData, fit
from app.data.library import Library
from app.errors import Refusal, problem
from engine.document import Binding, ports, setup
from engine.document.binding import Ports


def report_with_data(
    graph: Any, args: dict[str, Any], batch_size: int, library: Library, data: JobData
) -> dict[str, Any]:
    def report_for(binding: Binding | None) -> dict[str, Any]:
        return setup(graph, args, binding, batch_size).report.to_json()

    library.folder(data.dataset_id)  # A dataset that does not exist is the request's fault, not the graph's.
    ends = ports(graph, args)
    if not ends.inputs or not ends.outputs:
        return report_for(None)
    try:
        binding = _binding(library, data.model_dump_json(), (*ends.inputs.items(),), (*ends.outputs,))
    except Refusal as refusal:
        report = report_for(None)
        return report | {"valid": False, "problems": [problem("bad_data", str(refusal)), *report["problems"]]}
    return report_for(binding)


@lru_cache(maxsize=64)
def _binding(
    library: Library,
    data: str,
    inputs: tuple[tuple[str, tuple[int, ...] | None], ...],
    outputs: tuple[str, ...],
) -> Binding | None:
    """Cached, because an editor asks at every keystroke. Shapes do not depend on scaling, so it is off."""
    spec = JobData.model_validate_json(data).model_copy(update={"normalize": False})
    fitted = fit(library.open(spec.dataset_id), spec, Ports(dict(inputs), list(outputs)), 0, None)
    return Recipe.bound({}, fitted.preprocessing).binding
