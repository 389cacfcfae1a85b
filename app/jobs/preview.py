"""The report on a graph as a job would set it up, before there is a job."""

from functools import lru_cache
from typing import Any

from app.data.ends import Ends
from app.data.fitting import JobData, fit
from app.data.library import Library
from app.data.preprocessing import Preprocessing
from app.errors import Refusal, problem
from app.jobs.binding import bind, bound_setup
from engine.document import setup


def report_with_data(
    graph: Any, args: dict[str, Any], batch_size: int, library: Library, data: JobData
) -> dict[str, Any]:
    library.folder(data.dataset_id)  # A dataset that does not exist is the request's fault, not the graph's.
    ends = Ends.of(graph, args)
    if not ends.inputs or not ends.outputs:
        return setup(graph, args, batch_size=batch_size).report.to_json()
    try:
        preprocessing = _unscaled(library, data.model_dump_json(), ends)
    except Refusal as refusal:
        report = setup(graph, args, batch_size=batch_size).report.to_json()
        return report | {"valid": False, "problems": [problem("bad_data", str(refusal)), *report["problems"]]}
    return bound_setup(graph, bind(graph, args, preprocessing), batch_size).report.to_json()


@lru_cache(maxsize=64)
def _unscaled(library: Library, data: str, ends: Ends) -> Preprocessing:
    """Cached, because an editor asks at every keystroke. Shapes do not depend on scaling, so it is off."""
    spec = JobData.model_validate_json(data).model_copy(update={"normalize": False})
    return fit(library.open(spec.dataset_id), spec, ends, 0, None).preprocessing
