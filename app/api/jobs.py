"""These routes submit, list and control training jobs."""

from typing import Annotated, Any

from fastapi import Header, Query
from pydantic import Field, create_model

from app.api.common import Bench, Page, Paging, PathId, Reply, router_for
from app.api.reports import InitReport
from app.common.schema import Id, Strict
from app.jobs.disk_full import DISK_FULL_WARNING
from app.jobs.messages import FeatureProgress
from app.jobs.spec import (
    MAX_EPOCHS,
    MAX_REPLICAS,
    Config,
    JobRequest,
    JobSettings,
    ResolvedData,
    ResolvedInit,
    ResolvedSettings,
)
from app.jobs.submit import submit
from app.learning.uncertainty import unpacked
from app.store.tables import JobRow, Json, Status
from engine.kernels.dtypes import Precision
from engine.train.schedule_extension import Extension

router = router_for("jobs")

IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="Any unique text. The same key and body again give the same job, so a retry is safe.",
    ),
]

Intervals = Annotated[
    dict[str, list[float]],
    Field(description="The low and high end of each score's 95% interval. Too few rows give a score none."),
]
ValidationRows = Annotated[
    int | None,
    Field(description="How many rows or windows the `val_` scores are from; null if none, or not recorded."),
]


class JobQuery(Paging):
    model_id: Id | None = None
    dataset_id: Id | None = None
    sweep_id: Id | None = None
    status: Status | None = None


class Resume(Strict):
    epochs: int | None = Field(None, ge=1, le=MAX_EPOCHS, description="A higher total to train to.")
    device: str | None = Field(None, description="Another device to go on with.")
    precision: Precision | None = Field(None, description="By default the job's own, if the device has it.")
    replicas: int | None = Field(None, ge=1, le=MAX_REPLICAS, description="Another number to go on with.")


class Baseline(Reply):
    """A baseline has the metrics of a model that has learnt nothing."""

    name: str = Field(description="What it predicts, such as `the majority class`.")
    metrics: dict[str, float]


# A reply shows every setting with its type alone, as limits and defaults matter only in a request.
_SHOWN: dict[str, Any] = {name: (field.annotation, ...) for name, field in JobSettings.model_fields.items()}
_Settings = create_model("_Settings", __base__=Reply, **_SHOWN)


class Job(_Settings):  # type: ignore[misc, valid-type]
    """A job shows its settings with every default filled in, and how far it has come."""

    id: int
    model_id: int
    model_version: int
    model_name: str
    dataset_name: str
    sweep_id: int | None = Field(description="The sweep that it is a trial of.")
    data: ResolvedData
    precision: str
    loss: Config | None = Field(description="Null where each head has its own.")
    extensions: list[Extension] = Field(description="Each time that it was resumed to train longer.")
    monitors: list[str] = Field(description="What `monitor` may be.")
    init_from: ResolvedInit | None
    replaces: int | None = Field(description="The checkpoint that it retrains. It may have been deleted.")
    init_report: InitReport | None
    status: str = Field(description="queued, running, paused, succeeded, failed or cancelled; more may come.")
    stopped_early: bool = Field(description="Whether early stopping, or its sweep, cut it short.")
    error: str | None
    warnings: list[str]
    epoch: int = Field(description="The epochs finished.")
    step: int = Field(description="The steps taken, over all epochs.")
    steps_per_epoch: int
    samples_per_second: float | None = Field(description="In the training steps of the latest epoch.")
    feature_progress: FeatureProgress | None = Field(
        None,
        description="While the frozen layers run on the rows that the cache lacks, before the first step.",
    )
    seconds_left: float | None = Field(None, description="While it runs, if it does not stop early.")
    baseline: Baseline | None = Field(description="Null until the job has started.")
    best_metrics: dict[str, int | float] = Field(description="Of the best checkpoint, with its `epoch`.")
    best_intervals: Intervals
    best_by: str | None = Field(
        description="The metric that chose the best checkpoint. Null where the last is the best, as there "
        "are too few validation rows to tell epochs apart."
    )
    last_metrics: dict[str, int | float] = Field(description="Of the last finished epoch, with its `epoch`.")
    last_intervals: Intervals
    validation_rows: ValidationRows
    backend: str
    worker_pid: int | None = Field(description="On a cluster, it is a process of the first of `nodes`.")
    nodes: list[str] = Field(description="Where it is running.")
    waiting_for: str | None = Field(description="What keeps it queued on a cluster, in a sentence.")
    last_checkpoint_id: int | None
    best_checkpoint_id: int | None
    created_at: str


EpochMetrics = dict[str, int | float]


class Metrics(Reply):
    baseline: Baseline | None
    epochs: list[EpochMetrics] = Field(
        description="`epoch` (from 1), `seconds`, `lr`, `loss`, and each metric."
    )


def job_reply(bench: Bench, row: JobRow) -> Job:
    return _reply(bench, bench.store.job_views.of(row))


def placement_of(bench: Bench, job_id: int, status: str) -> dict[str, Any]:
    attempt = bench.supervisor.attempt(job_id)
    return {
        "nodes": attempt.nodes if attempt and status == Status.RUNNING else (),
        "waiting_for": bench.supervisor.executor.waits_for(job_id) if status == Status.QUEUED else None,
    }


def _reply(bench: Bench, view: Json) -> Job:
    settings = ResolvedSettings.load(view["spec"])
    best, last = unpacked(view["best_metrics"]), unpacked(view["last_metrics"])
    scores = {
        "best_metrics": best.metrics,
        "best_intervals": best.intervals,
        "best_by": settings.monitor if settings.selection.trusts(view["best_metrics"]) else None,
        "last_metrics": last.metrics,
        "last_intervals": last.intervals,
        "validation_rows": last.validation_rows or best.validation_rows,
    }
    job: Job = Job.model_validate(
        view | vars(settings) | scores | placement_of(bench, view["id"], view["status"])
    )
    if attempt := bench.supervisor.attempt(job.id):
        if (progress := attempt.progress) and progress.step > job.step:
            job.step, job.samples_per_second = progress.step, progress.samples_per_second
        if job.status == Status.RUNNING:
            job.feature_progress = attempt.feature_progress
        if attempt.disk.is_full:
            job.warnings = [*job.warnings, DISK_FULL_WARNING]
        elif job.status == Status.RUNNING and attempt.seconds_per_step:
            job.seconds_left = (job.epochs * job.steps_per_epoch - job.step) * attempt.seconds_per_step
    return job


@router.post("/jobs", status_code=201)
def create_job(bench: Bench, request: JobRequest, key: IdempotencyKey = None) -> Job:
    """Queues a job. One that could not train gets 422 with `problems`."""
    row = submit(bench.store, bench.library, bench.devices, request, key)
    bench.supervisor.wake()
    return job_reply(bench, row)


@router.get("/jobs")
def list_jobs(bench: Bench, query: Annotated[JobQuery, Query()]) -> Page[Job]:
    found = bench.store.job_views.page(query.filters(), query.limit, query.offset)
    return Page[Job](items=[_reply(bench, view) for view in found.items], total=found.total)


@router.get("/jobs/{job_id}")
async def get_job(bench: Bench, job_id: PathId) -> Job:
    # On the event loop: a reader never waits for a writer, and this takes less than a change of thread does.
    return _reply(bench, bench.store.job_views.get(job_id))


@router.delete("/jobs/{job_id}", status_code=204)
def delete_job(bench: Bench, job_id: PathId) -> None:
    """Deletes a job that is not queued or running, and its checkpoints that never had a name."""
    bench.store.jobs.delete(job_id)


@router.post("/jobs/{job_id}/pause")
def pause_job(bench: Bench, job_id: PathId) -> Job:
    """Saves a job where it is, within an epoch too, and frees its worker."""
    bench.supervisor.stop(job_id, Status.PAUSED)
    return _reply(bench, bench.store.job_views.get(job_id))


@router.post("/jobs/{job_id}/resume")
def resume_job(bench: Bench, job_id: PathId, change: Resume | None = None) -> Job:
    """Queues a job to go on from its last checkpoint. One that stopped early loses `early_stopping`.

    With higher `epochs`, a schedule that has run its course or decayed to nothing starts over.
    """
    change = change or Resume.model_validate({})
    settings = ResolvedSettings.load(bench.store.jobs.get(job_id).spec)
    device, replicas = change.device or settings.device, change.replicas or settings.replicas
    precision = change.precision or (
        settings.precision if settings.precision in bench.devices.precisions_of(device) else "fp32"
    )
    bench.devices.backend_for(device)
    bench.devices.check_precision(device, precision)
    bench.devices.check_replicas(device, replicas)
    row = bench.store.jobs.resume(
        job_id, change.epochs, device=device, precision=precision, replicas=replicas
    )
    bench.supervisor.wake()
    return job_reply(bench, row)


@router.post("/jobs/{job_id}/cancel")
def cancel_job(bench: Bench, job_id: PathId) -> Job:
    """Stops a job at once. The checkpoints and metrics so far are kept."""
    bench.supervisor.stop(job_id, Status.CANCELLED)
    return _reply(bench, bench.store.job_views.get(job_id))


@router.get("/jobs/{job_id}/metrics")
def get_metrics(bench: Bench, job_id: PathId) -> Metrics:
    job, epochs = bench.store.jobs.history(job_id)
    return Metrics.model_validate(
        {"baseline": job.baseline, "epochs": [unpacked(each).metrics for each in epochs]}
    )
