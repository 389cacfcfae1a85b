"""What comes of a sweep: which settings matter, and its winner as a model."""

import threading
from collections.abc import Sequence

from app.errors import Conflict, Refusal
from app.store import Store
from app.store.models import SavedModel
from app.store.tables import CheckpointRow, Part, SweepRow
from app.store.trials import Trial, winner
from app.sweeps.space import Space
from app.sweeps.study import MIN_FOR_IMPORTANCE, importances

_SWEEPS_REMEMBERED = 32
_NOW_THE_MODELS = ("model_id", "model_version", "args")


class Importances:
    """Computed when asked for, and again only once another trial has a score."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[list[tuple[int, float | None]], dict[str, float]]] = {}
        self._lock = threading.Lock()

    def of(self, sweep: SweepRow, scored: Sequence[Trial]) -> dict[str, float]:
        scores = [(trial.number, trial.score) for trial in scored]
        if len(scored) < MIN_FOR_IMPORTANCE or len({score for _, score in scores}) == 1:
            return {}
        with self._lock:
            before, found = self._known.pop(sweep.id, ([], {}))
            if before != scores:
                found = importances(sweep, scored)
            self._known[sweep.id] = scores, found
            if len(self._known) > _SWEEPS_REMEMBERED:
                del self._known[next(iter(self._known))]
        return found


def make_model(
    store: Store, sweep_id: int, job_id: int | None, name: str | None
) -> tuple[SavedModel, CheckpointRow]:
    """The checkpoint shares the trial's chunks, so it takes no room, and it outlives the sweep."""
    sweep, trials = store.sweeps.get(sweep_id), store.sweeps.trials(sweep_id)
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
    job = {key: value for key, value in asked.items() if key not in _NOW_THE_MODELS}
    with store.checkpoints.open(trial.checkpoint_id) as lease:
        lease.tensors = [tensor for tensor in lease.tensors if tensor.part == Part.WEIGHTS]
        title = name or f"{sweep.name[:180]}, trial {trial.number}"
        return store.checkpoints.add_with_model(
            title, graph, recipe | {"args": {}}, lease, source.metrics, job
        )
