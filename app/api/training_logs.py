"""These routes show a job's log, the loss of each step, and its layers' health and timing."""

from typing import Annotated, Any

import numpy as np
from fastapi import Query
from pydantic import Field

from app.api.common import Bench, Page, PageQuery, Paging, PathId, Reply, router_for
from app.jobs.diagnosis import diagnose
from app.jobs.messages import LOSS_DTYPE
from app.jobs.spec import MAX_EPOCHS, ResolvedSettings
from app.store.tables import ACTIVE
from engine.train.timing import PHASES

router = router_for("jobs")


class Steps(Reply):
    """Each point stands for the steps since the one before it."""

    total: int
    step: list[int]
    loss: list[float] = Field(description="Their mean.")
    low: list[float]
    high: list[float]


class LogLine(Reply):
    time: str
    level: str = Field(description="info, warning or error.")
    message: str


class SampleQuery(Paging):
    epoch: int | None = Field(None, ge=1, le=MAX_EPOCHS, description="Only this epoch's.")


class TextSample(Reply):
    epoch: int
    text: str


class LayerHealth(Reply):
    """Holds one layer's statistics. Each is null where it does not apply, or overflows."""

    path: str
    mean: float | None
    spread: float | None = Field(description="The standard deviation of its output.")
    dead_share: float | None = Field(description="Of an activation's units, those that never vary.")
    gradient_norm: float | None
    update_ratio: float | None = Field(description="The norm of one step's change, over that of the weights.")
    overflows: bool


class HealthFinding(Reply):
    code: str
    layer: str | None
    message: str


class JobHealth(Reply):
    step: int | None = Field(description="Of the latest sample; null before the first.")
    layers: list[LayerHealth]
    findings: list[HealthFinding]


class LayerTime(Reply):
    """Holds the seconds that one layer takes in each step."""

    path: str = Field(description="A layer's, or `(batch)`, `(loss)`, `(clipping)` or `(other)`.")
    forward: float
    backward: float
    update: float
    share: float = Field(description="Of the whole step.")


class JobTiming(Reply):
    steps: int = Field(description="How many the figures are the mean of.")
    seconds: float | None = Field(description="Of one step. Null where none has been timed, as on a GPU.")
    layers: list[LayerTime]


@router.get("/jobs/{job_id}/steps", response_model=Steps)
def get_steps(bench: Bench, job_id: PathId, points: Annotated[int, Query(ge=1, le=1_000_000)] = 2000) -> Any:
    """Returns the training loss of every step so far, thinned to at most `points`."""
    saved_steps, unsaved = attempt.unsaved if (attempt := bench.supervisor.attempt(job_id)) else (0, [])
    losses = np.frombuffer(bench.store.training_logs.losses(job_id), LOSS_DTYPE)
    if len(losses) == saved_steps:  # Otherwise they have just been saved.
        losses = np.concatenate([losses, *unsaved], dtype=LOSS_DTYPE)
    starts = np.arange(0, len(losses), max(1, -(-len(losses) // points)))
    sizes = np.diff(starts, append=len(losses))
    return {
        "total": len(losses),
        "step": (starts + sizes).tolist(),
        "loss": (np.add.reduceat(losses, starts, dtype=np.float64) / sizes).tolist(),
        "low": np.minimum.reduceat(losses, starts).tolist(),
        "high": np.maximum.reduceat(losses, starts).tolist(),
    }


@router.get("/jobs/{job_id}/log", response_model=Page[LogLine])
def get_log(bench: Bench, job_id: PathId, paging: PageQuery) -> Any:
    """Returns a job's log, the oldest line first."""
    return bench.store.training_logs.log(job_id, paging.limit, paging.offset)


@router.get("/jobs/{job_id}/samples", response_model=Page[TextSample])
def get_samples(bench: Bench, job_id: PathId, query: Annotated[SampleQuery, Query()]) -> Any:
    """Returns what a language model wrote after each epoch, the latest first."""
    return bench.store.training_logs.samples(job_id, query.epoch, query.limit, query.offset)


@router.get("/jobs/{job_id}/health", response_model=JobHealth)
def get_job_health(bench: Bench, job_id: PathId) -> Any:
    """Returns a job's layer statistics and findings. An active job then takes its first sample at once."""
    job, epochs = bench.store.jobs.history(job_id)
    if job.status in ACTIVE:
        bench.supervisor.want_health(job_id)
    sample = bench.store.training_logs.health(job_id)
    layers = sample.layers if sample else []
    stops_early = ResolvedSettings.load(job.spec).early_stopping is not None
    findings = diagnose(layers, epochs, job.baseline, job.error, stops_early=stops_early)
    return {"step": sample.step if sample else None, "layers": layers, "findings": findings}


@router.get("/jobs/{job_id}/timing", response_model=JobTiming)
def get_job_timing(bench: Bench, job_id: PathId) -> Any:
    """Returns where a step's time goes, by layer."""
    if (timing := bench.store.training_logs.timing(job_id)) is None:
        return {"steps": 0, "seconds": None, "layers": []}
    own = [sum(layer[phase] for phase in PHASES) for layer in timing.layers]
    whole = sum(own)
    layers = [{**layer, "share": seconds / whole} for layer, seconds in zip(timing.layers, own, strict=True)]
    return {"steps": timing.steps, "seconds": whole, "layers": layers}
