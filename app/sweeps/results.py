"""Reports which settings of a sweep matter, and makes a model of its winner."""

from collections.abc import Sequence

from app.common.memo import Memo
from app.errors import Conflict, Refusal
from app.store import Store
from app.store.models import SavedModel
from app.store.tables import CheckpointRow, Part, SweepRow
from app.store.trials import Trial, winner
from app.sweeps.space import Space
from app.sweeps.study import MIN_FOR_IMPORTANCE, importances

_KEPT_IN_THE_MODEL = ("model_id", "model_version", "args")


def cached_importances(memo: Memo, sweep: SweepRow, scored: Sequence[Trial]) -> dict[str, float]:
    """Returns the settings' importances, which are computed again only once another trial has a score."""
    scores = tuple((trial.number, trial.score) for trial in scored)
    if len(scored) < MIN_FOR_IMPORTANCE or len({score for _, score in scores}) == 1:
        return {}
    return memo.get((sweep.id, scores), lambda: importances(sweep, scored))


def make_model(
    store: Store, sweep_id: int, job_id: int | None, name: str | None
) -> tuple[SavedModel, CheckpointRow]:
    """Makes a model of a trial, with a checkpoint that shares its chunks and outlives the sweep."""
    sweep, trials, *_ = store.sweeps.state(sweep_id)
    if job_id is None:
        if (trial := winner(sweep, trials)) is None:
            raise Conflict(f"Sweep {sweep_id} has no winner, as none of its trials has succeeded so far.")
    elif (trial := next((each for each in trials if each.job_id == job_id), None)) is None:
        raise Refusal(f"Job {job_id} is not a trial of sweep {sweep_id}.")
    if trial.checkpoint_id is None:
        raise Conflict(f"Job {trial.job_id} has no checkpoint to make a model of.")
    source = store.checkpoints.get(trial.checkpoint_id)
    recipe = source.recipe
    graph = store.models.get(sweep.model_id, sweep.model_version).graph
    if recipe["args"]:
        graph = graph | {"args": graph.get("args", {}) | recipe["args"]}
    asked = Space(sweep.job, sweep.space).job_with(trial.values)
    job = {key: value for key, value in asked.items() if key not in _KEPT_IN_THE_MODEL}
    with store.checkpoints.open(trial.checkpoint_id) as lease:
        lease.tensors = [tensor for tensor in lease.tensors if tensor.part == Part.WEIGHTS]
        title = name or f"{sweep.name[:180]}, trial {trial.number}"
        return store.checkpoints.add_with_model(
            title, graph, recipe | {"args": {}}, lease, source.metrics, job
        )
