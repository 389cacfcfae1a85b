"""Estimates how much memory to reserve for a job."""

import math
from dataclasses import dataclass

from app.data.library import Library
from app.errors import Refusal
from app.jobs.spec import ResolvedSettings
from app.learning.recipe_codec import load_recipe
from app.store import Store
from engine.document import setup
from engine.limits import limits_lifted

_PROCESS_BYTES = 200 << 20  # Python, the compiler and the actor


@dataclass(frozen=True)
class Requirements:
    """Each replica of a job needs this precision and this much memory."""

    precision: str
    memory_on_cpu: int
    memory_beside_gpu: int


def requirements_of(store: Store, library: Library, job_id: int) -> Requirements:
    """Returns a job's requirements. Beside a GPU, the host holds only the weights and optimizer state."""
    try:
        job = store.jobs.get(job_id, with_recipe=True)
        graph, recipe = store.models.get(job.model_id, job.model_version).graph, load_recipe(job.recipe)
        settings = ResolvedSettings.load(job.spec)
        batch = min(settings.batch_size, len(library.open(job.dataset_id)))
    except Refusal:  # Its worker will meet the same, and fail the job with it.
        return Requirements("fp32", _PROCESS_BYTES, _PROCESS_BYTES)
    with limits_lifted():
        step, state = (
            setup(graph, recipe.args, recipe.binding, batch_size=rows).report.training_bytes
            for rows in (math.ceil(batch / settings.replicas), 1)
        )
    return Requirements(settings.precision, _PROCESS_BYTES + step, _PROCESS_BYTES + state)
