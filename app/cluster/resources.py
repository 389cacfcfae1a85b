"""Works out what a job asks of Ray, given the nodes that there are."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from app.cluster.messages import Demand, RayNode
from app.data.library import Library
from app.errors import Refusal
from app.jobs.spec import ResolvedSettings
from app.learning.recipe_codec import load_recipe
from app.store import Store
from engine.document import setup
from engine.limits import limits_lifted, show_size

_CHECKING = "Waiting for the nodes to be checked."
_MEMORY_GRAIN = 256 << 20  # Jobs that ask for the same start in their order, so like ones are made equal.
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
    others = (recipe.members - 1) * state  # Members that are large take turns in one arena.
    return Requirements(settings.precision, _PROCESS_BYTES + step + others, _PROCESS_BYTES + state + others)


def demand_for(
    device: str, replicas: int, needs: Requirements, nodes: Sequence[RayNode], workers: int
) -> Demand | str:
    """Returns a job's demand or, if even an idle cluster could not hold it, a sentence that says why."""
    if not (usable := [node for node in nodes if node.devices]):
        return _why_none(nodes)
    if device == "auto" and any(
        node.gpus and node.cores and not (node.devices or node.problem) for node in nodes
    ):
        return _CHECKING
    with_gpus = [node for node in usable if node.gpus]
    on_gpu = device.startswith("cuda") or (device == "auto" and bool(with_gpus))
    if on_gpu:
        # Without any that has its precision, the worker goes on in fp32 and says so.
        precise = [n for n in with_gpus if all(needs.precision in gpu["precisions"] for gpu in n.devices[1:])]
        usable = precise or with_gpus
    memory = -(-(needs.memory_beside_gpu if on_gpu else needs.memory_on_cpu) // _MEMORY_GRAIN) * _MEMORY_GRAIN
    if roomy := [node for node in usable if node.memory_bytes >= memory]:
        for cores in range(1 if on_gpu else cores_per_job(roomy, workers), 0, -1):
            demand = Demand(replicas, cores, int(on_gpu), memory, tuple(sorted(node.id for node in roomy)))
            if _replicas_held(demand, roomy) >= replicas:
                return demand
    each = f"{'a GPU' if on_gpu else 'a core'} and {show_size(memory)} of memory"
    if roomy:
        held = _replicas_held(demand, roomy)
        return f"Waiting for room for {replicas} replicas, each with {each}. The nodes hold {held}."
    largest = max((node.memory_bytes for node in usable), default=0)
    most = f"The largest has {show_size(largest)}." if usable else "None has a GPU."
    return f"Waiting for a node with {each}. {most}"


def cores_per_job(nodes: Sequence[RayNode], workers: int) -> int:
    """Returns as many cores as let the smallest node run `workers` jobs and keep a core for each GPU."""
    return max(1, min(node.cores - node.gpus for node in nodes) // workers)


def capacity(nodes: Sequence[RayNode], workers: int) -> int:
    """Returns how many jobs on the device `auto` run at once."""
    if not (usable := [node for node in nodes if node.devices]):
        return 1
    cores = cores_per_job(usable, workers)
    return sum(node.gpus for node in usable) or sum(node.cores // cores for node in usable)


def still_suits(granted: Demand, now: Demand) -> bool:
    """Returns whether a granted demand still serves. A node that joins is no reason to give it up."""
    is_alike = (granted.replicas, granted.gpus) == (now.replicas, now.gpus)
    return is_alike and {*granted.node_ids} <= {*now.node_ids}


def why_waiting(demand: Demand) -> str:
    unit = "a GPU" if demand.gpus else "a core" if demand.cores == 1 else f"{demand.cores} cores"
    each = f" for each of {demand.replicas} replicas" if demand.replicas > 1 else ""
    return f"Waiting for {unit} and {show_size(demand.memory_bytes)} of memory to be free{each}."


def _replicas_held(demand: Demand, nodes: Sequence[RayNode]) -> int:
    return sum(
        min(
            node.cores // demand.cores,
            node.memory_bytes // demand.memory_bytes,
            node.gpus if demand.gpus else node.cores,
        )
        for node in nodes
    )


def _why_none(nodes: Sequence[RayNode]) -> str:
    if faulty := next((node for node in nodes if node.problem), None):
        return f"No node can take jobs. `{faulty.name}`: {faulty.problem}"
    if any(node.cores for node in nodes):
        return _CHECKING
    return "Waiting for a node with a core to join the cluster."
