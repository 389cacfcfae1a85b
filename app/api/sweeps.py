"""These routes manage sweeps, and show their trials and results."""

from collections import Counter
from typing import Annotated, Any

from fastapi import Query
from pydantic import Field

from app.api.checkpoints import Checkpoint
from app.api.common import Bench, Name, Page, PageQuery, Paging, PathId, Reply, router_for
from app.api.models import Model, model_reply
from app.common.schema import Id, Strict
from app.store.sweeps import SweepState
from app.store.tables import Status
from app.store.trials import TrialStatus, winner
from app.sweeps.results import cached_importances, make_model
from app.sweeps.spec import SweepSettings, TrialCount
from app.sweeps.study import MIN_FOR_IMPORTANCE
from app.sweeps.submit import submit_sweep

router = router_for("sweeps")


class SweepRequest(SweepSettings):
    name: Name | None = Field(None, description="By default the model's.")


class SweepQuery(Paging):
    model_id: Id | None = None
    dataset_id: Id | None = None
    status: Status | None = None


class TrialChoice(Strict):
    name: Name | None = Field(
        None, description="Of the new model. By default the sweep's, with the trial's number."
    )
    job_id: Id | None = Field(None, description="The job of the trial to take. By default the winner's.")


class SweepRange(Reply):
    low: int | float
    high: int | float
    log: bool


class Sweep(Reply):
    """A sweep shows its settings with every default filled in, and how far it has come."""

    id: int
    name: str
    model_id: int
    model_version: int
    model_name: str
    dataset_id: int
    dataset_name: str
    job: dict[str, Any] = Field(description="What all trials have in common, as `POST /jobs` takes it.")
    space: dict[str, SweepRange | list[Any]]
    trials: int = Field(description="How many are to be trained in all.")
    sampler: str
    stop_poor_trials: bool
    seed: int
    max_parameters: int | None
    max_multiply_adds: int | None
    parallel: int | None
    metric: str = Field(description="What a score is: the job's `monitor`, if there are validation rows.")
    higher_is_better: bool
    status: str = Field(description="As a job's.")
    error: str | None
    job_ids: list[int] = Field(description="Of its trials, in order.")
    best_job_id: int | None = Field(description="The winner among the trials that have ended.")
    best_score: float | None
    counts: dict[str, int] = Field(description="How many trials have each status.")
    epochs_run: int = Field(description="By all trials together.")
    epochs_saved: int = Field(description="By stopping poor trials.")
    created_at: str


class Trial(Reply):
    number: int = Field(description="From 1, counting skipped trials too.")
    values: dict[str, Any] = Field(description="By path, as in the sweep's `space`.")
    status: str = Field(
        description="Its job's status, or `stopped` for lagging, `skipped` without a job, or `deleted` "
        "once its job is. More may come."
    )
    reason: str | None = Field(description="Why it was skipped or stopped, or failed.")
    job_id: int | None
    checkpoint_id: int | None = Field(description="Its job's best.")
    score: float | None = Field(description="The sweep's `metric` in its best epoch so far.")
    epoch: int = Field(description="The epochs finished.")
    epochs: int | None = Field(description="The epochs planned. Null if it was skipped.")
    parameter_count: int | None = Field(description="Null if it was skipped as invalid.")
    multiply_adds: int | None = Field(description="For one sample.")


class SettingImportance(Reply):
    path: str
    importance: float = Field(description="Its share of 1.")


class SweepImportance(Reply):
    trials: int = Field(description="The trials that have ended with a score.")
    items: list[SettingImportance] = Field(
        description=f"The largest first. Empty until there are {MIN_FOR_IMPORTANCE} trials, not all alike."
    )


class TrialModel(Reply):
    model: Model
    checkpoint: Checkpoint


def _reply(state: SweepState) -> Sweep:
    row, trials = state.sweep, state.trials
    best, counts = winner(row, trials), Counter(trial.status for trial in trials)
    return Sweep(
        **{name: getattr(row, name) for name in Sweep.model_fields if hasattr(row, name)},
        model_name=state.model_name,
        dataset_name=state.dataset_name,
        job_ids=[trial.job_id for trial in trials if trial.job_id is not None],
        best_job_id=best.job_id if best else None,
        best_score=best.score if best else None,
        counts={status.value: counts[status] for status in (*Status, *TrialStatus)},
        epochs_run=sum(trial.epoch for trial in trials),
        epochs_saved=sum(trial.epochs_saved for trial in trials),
    )


@router.post("/sweeps", status_code=201)
def create_sweep(bench: Bench, request: SweepRequest) -> Sweep:
    """Queues a sweep. One whose job could not train gets 422 with `problems`."""
    row = submit_sweep(bench.store, bench.library, bench.devices, request, request.name)
    bench.sweeper.wake()
    return get_sweep(bench, row.id)


@router.get("/sweeps")
def list_sweeps(bench: Bench, query: Annotated[SweepQuery, Query()]) -> Page[Sweep]:
    found = bench.store.sweeps.page(query.filters(), query.limit, query.offset)
    return Page[Sweep](items=[_reply(each) for each in found.items], total=found.total)


@router.get("/sweeps/{sweep_id}")
def get_sweep(bench: Bench, sweep_id: PathId) -> Sweep:
    return _reply(bench.store.sweeps.state(sweep_id))


@router.delete("/sweeps/{sweep_id}", status_code=204)
def delete_sweep(bench: Bench, sweep_id: PathId) -> None:
    """Deletes a sweep that is not queued or running, with its trials' jobs and their unnamed checkpoints."""
    bench.store.sweeps.delete(sweep_id)


@router.post("/sweeps/{sweep_id}/pause")
def pause_sweep(bench: Bench, sweep_id: PathId) -> Sweep:
    """Pauses a sweep's trials where they are, and starts no more."""
    bench.sweeper.stop(sweep_id, Status.PAUSED)
    return get_sweep(bench, sweep_id)


@router.post("/sweeps/{sweep_id}/resume")
def resume_sweep(bench: Bench, sweep_id: PathId) -> Sweep:
    """Resumes a paused, cancelled or failed sweep, and the trials that were under way."""
    bench.store.sweeps.resume(sweep_id)
    bench.sweeper.wake()
    return get_sweep(bench, sweep_id)


@router.post("/sweeps/{sweep_id}/cancel")
def cancel_sweep(bench: Bench, sweep_id: PathId) -> Sweep:
    """Stops a sweep at once. The trials so far are kept, and so is the winner among them."""
    bench.sweeper.stop(sweep_id, Status.CANCELLED)
    return get_sweep(bench, sweep_id)


@router.post("/sweeps/{sweep_id}/extend")
def extend_sweep(bench: Bench, sweep_id: PathId, change: TrialCount) -> Sweep:
    """Raises `trials` to a new total. A sweep that has ended goes on, and a paused one stays paused."""
    bench.store.sweeps.extend(sweep_id, change.trials)
    bench.sweeper.wake()
    return get_sweep(bench, sweep_id)


@router.get("/sweeps/{sweep_id}/trials")
def list_trials(bench: Bench, sweep_id: PathId, paging: PageQuery) -> Page[Trial]:
    """Lists a sweep's trials in the order in which they were drawn."""
    return Page[Trial].model_validate(paging.paginate(bench.store.sweeps.state(sweep_id).trials))


@router.get("/sweeps/{sweep_id}/importance")
def get_sweep_importance(bench: Bench, sweep_id: PathId) -> SweepImportance:
    """Returns how much each searched setting sets the best trials apart from the rest."""
    state = bench.store.sweeps.state(sweep_id)
    scored = [trial for trial in state.trials if trial.is_scored]
    shares = cached_importances(bench.importances, state.sweep, scored)
    items = [SettingImportance(path=path, importance=share) for path, share in shares.items()]
    return SweepImportance(trials=len(scored), items=items)


@router.post("/sweeps/{sweep_id}/model", status_code=201, response_model=TrialModel)
def make_sweep_model(bench: Bench, sweep_id: PathId, choice: TrialChoice | None = None) -> Any:
    """Makes a model with the winner's args, and a checkpoint of it with the winner's best weights."""
    choice = choice or TrialChoice.model_validate({})
    model, checkpoint = make_model(bench.store, sweep_id, choice.job_id, choice.name)
    return {"model": model_reply(model), "checkpoint": checkpoint}
