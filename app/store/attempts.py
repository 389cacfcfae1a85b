"""Records a worker's attempt at a job, from claiming it through each snapshot to its end."""

import threading
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, Protocol

from sqlalchemy import bindparam, select, update
from sqlalchemy.orm import Session, undefer

from app.errors import listing
from app.store.checkpoints import needed_by, publish, remove
from app.store.chunks import Chunks, Lease
from app.store.database import Database, require, urgent
from app.store.jobs import unnamed_checkpoints
from app.store.tables import ACTIVE, UNFINISHED, CheckpointRow, JobRow, Json, LossesRow, MetricsRow, Status
from app.store.training_logs import log, log_sample
from app.store.trials import score_epochs

_METRICS = select(CheckpointRow.metrics).filter_by(id=bindparam("checkpoint"))
_RECIPE = select(CheckpointRow.recipe).filter_by(id=bindparam("checkpoint"))


class Position(Protocol):
    """A position says how far a job has come. Its `metrics` are empty within an epoch."""

    epoch: int
    step: int
    metrics: dict[str, float]
    samples_per_second: float
    sample: str | None


class Save(NamedTuple):
    """A save records a position of a job, and with a lease on its tensors also a checkpoint."""

    at: Position
    lease: Lease | None
    summary: str
    """The summary is its line in the job's log."""
    beats: Callable[[Json], bool]
    """This says whether it is better than the best so far, given that one's metrics."""
    targets: Json
    """These targets of the recipe were calibrated for its weights."""


class DeviceRequest(NamedTuple):
    """A waiting job asks to run on this device, with this many replicas."""

    device: str
    replicas: int
    is_trial: bool = False


class Attempts:
    def __init__(self, database: Database, chunks: Chunks) -> None:
        self._database, self._chunks = database, chunks
        self.freed = threading.Event()
        """`freed` is set whenever a job's worker has ended, for sweeps to wait on."""

    def requeue_interrupted(self) -> None:
        with self._database.write() as session:
            for job in session.scalars(select(JobRow).filter_by(status=Status.RUNNING)).all():
                job.status = Status.QUEUED
                log(session, job, "The server stopped while this was running. Queued again.", "warning")
            session.execute(update(JobRow).where(JobRow.worker_pid.is_not(None)).values(worker_pid=None))

    def waiting(self, taken: Collection[int]) -> dict[int, DeviceRequest]:
        """Returns the jobs that should be training and are not among `taken`, oldest first."""
        request = JobRow.spec["device"].as_string(), JobRow.spec["replicas"].as_integer()
        query = select(JobRow.id, *request, JobRow.sweep_id.is_not(None)).where(
            JobRow.status.in_(ACTIVE), JobRow.id.not_in(taken)
        )
        with self._database.read() as session:
            rows = session.execute(query.order_by(JobRow.id))
            return {row[0]: DeviceRequest(*row[1:]) for row in rows}

    def claim(self, job_id: int, worker_pid: int) -> JobRow | None:
        """Marks a job as running, unless it was stopped or deleted since it was seen waiting."""
        with self._database.write() as session:
            job = session.get(JobRow, job_id, options=[undefer(JobRow.recipe)])
            if job is None or job.status not in ACTIVE:
                return None
            job.status, job.worker_pid = Status.RUNNING, worker_pid
        return job

    def start(self, job_id: int, backend: str, nodes: Sequence[str] = ()) -> None:
        """Records that the job's worker has its data, and is about to take its first step."""
        with self._database.write() as session:
            job = require(session, JobRow, job_id)
            job.backend = backend
            where = f"in process {job.worker_pid}" + (f" on {listing(nodes)}" if nodes else "")
            log(session, job, f"Training on {backend} from step {job.step:,}, {where}.")

    def set_baseline(self, job_id: int, baseline: Json) -> None:
        with self._database.write() as session:
            job = require(session, JobRow, job_id)
            job.baseline = (job.baseline or {}) | baseline  # A job that resumes keeps its strong one.

    def inform(self, job_id: int, message: str) -> None:
        """Adds a line to the job's log."""
        with self._database.write() as session:
            log(session, require(session, JobRow, job_id), message)

    def warn(self, job_id: int, message: str) -> None:
        with self._database.write() as session:
            job = require(session, JobRow, job_id)
            if message not in job.warnings:
                job.warnings = [*job.warnings, message]
            log(session, job, message, "warning")

    def record(self, job_id: int, saves: Sequence[Save], losses: bytes) -> bool:
        """Publishes checkpoints with their metrics and the job's position, and prunes what they replace.

        The job goes on from the last. Returns whether the job's sweep has stopped it there.
        """
        with self._database.write() as session:
            job, at = require(session, JobRow, job_id), saves[-1].at
            gains = {} if job.sweep_id is None else _gains(session, job, saves)
            for save in saves:
                log(session, job, save.summary, routine=True)
                if save.at.metrics:
                    session.add(MetricsRow(job_id=job.id, epoch=save.at.epoch, metrics=save.at.metrics))
                if save.at.sample is not None:
                    log_sample(session, job, save.at.epoch, save.at.sample)
                if save.lease:
                    _add_checkpoint(session, job, save, save.lease)
            job.epoch, job.step, job.samples_per_second = at.epoch, at.step, at.samples_per_second
            session.add(LossesRow(job_id=job.id, last_step=at.step, losses=losses))
            if job.epoch >= job.epochs and job.status in UNFINISHED:
                job.status, job.worker_pid = Status.SUCCEEDED, None
                log(session, job, "Finished.")
            is_stopped = job.sweep_id is not None and score_epochs(
                session, job, gains, ends_epoch=bool(at.metrics)
            )
            hashes = _prune(session, job)
        self._chunks.release(hashes)
        self._chunks.reclaim()
        return is_stopped

    def end_early(self, job_id: int) -> None:
        with self._database.write() as session:
            job = require(session, JobRow, job_id)
            if job.status in UNFINISHED:
                job.status, job.stopped_early, job.worker_pid = Status.SUCCEEDED, True, None
                log(session, job, "Stopped early, as it no longer improves.")

    @urgent
    def release(self, job_id: int, *, error: str | None = None, warning: str | None = None) -> None:
        """Records that a worker has ended. A job that is still meant to run fails, or waits for another."""
        with self._database.write() as session:
            if (job := session.get(JobRow, job_id)) is None:
                return
            job.worker_pid = None
            if job.status == Status.RUNNING:
                job.status, job.error = Status.FAILED if error else Status.QUEUED, error
                if warning and warning not in job.warnings:
                    job.warnings = [*job.warnings, warning]
                if message := error or warning:
                    log(session, job, message, "error" if error else "warning")
                else:
                    log(session, job, f"Its worker was told to stop. Queued to go on from step {job.step:,}.")
        self.freed.set()


def _gains(session: Session, job: JobRow, saves: Sequence[Save]) -> dict[int, Json]:
    """Returns by epoch the metrics of those saves that each beat all before them."""
    best, gains = session.connection().scalar(_METRICS, {"checkpoint": job.best_checkpoint_id}) or {}, {}
    for save in saves:
        if save.at.metrics and save.beats(best):
            best = gains[save.at.epoch] = save.at.metrics
    return gains


def _add_checkpoint(session: Session, job: JobRow, save: Save, lease: Lease) -> None:
    checkpoint = CheckpointRow(
        model_id=job.model_id,
        model_version=job.model_version,
        job_id=job.id,
        epoch=save.at.epoch,
        step=save.at.step,
        metrics=save.at.metrics,
        recipe=_recipe(session, job, save.targets),
    )
    publish(session, checkpoint, lease.tensors)
    job.last_checkpoint_id = checkpoint.id
    if save.beats(session.connection().scalar(_METRICS, {"checkpoint": job.best_checkpoint_id}) or {}):
        job.best_checkpoint_id = checkpoint.id


def _recipe(session: Session, job: JobRow, targets: Json | None) -> Json:
    """Returns a new checkpoint's recipe. One that was not calibrated keeps the calibration of the last."""
    if not targets:
        return session.connection().scalar(_RECIPE, {"checkpoint": job.last_checkpoint_id}) or job.recipe
    preprocessing = job.recipe["preprocessing"]
    return job.recipe | {"preprocessing": preprocessing | {"targets": preprocessing["targets"] | targets}}


def _prune(session: Session, job: JobRow) -> list[str]:
    hashes, kept = [], (job.last_checkpoint_id, job.best_checkpoint_id)
    for checkpoint in unnamed_checkpoints(session, job):
        if checkpoint.id not in kept and not needed_by(session, checkpoint.id):
            hashes += remove(session, checkpoint)
    return hashes
