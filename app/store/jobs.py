"""Jobs: the queue, each change of status, and what a worker's snapshot becomes."""

import math
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from sqlalchemy import bindparam, delete, select, update
from sqlalchemy.orm import Session, load_only, undefer

from app.errors import Conflict, listing
from app.store.checkpoints import jobs_starting_from, publish, remove, sweeps_starting_from
from app.store.chunks import Chunks, Lease
from app.store.database import Database, Slice, names, newest_first, require, urgent
from app.store.evaluations import evaluations_awaiting
from app.store.models import model_at
from app.store.queues import check_room
from app.store.tables import (
    ACTIVE,
    UNFINISHED,
    CheckpointRow,
    DatasetRow,
    EvaluationRow,
    JobRow,
    Json,
    LossesRow,
    MetricsRow,
    ModelRow,
    Status,
    SweepRow,
)
from app.store.traces import announce, log
from app.store.trials import forget_score, score_epoch

_UNNAMED = (
    select(CheckpointRow).filter_by(job_id=bindparam("job"), name=None).options(load_only(CheckpointRow.id))
)
_METRICS = select(CheckpointRow.metrics).filter_by(id=bindparam("checkpoint"))
# The epoch's own metrics, as without validation the best is the last, which may be within the next epoch.
_EPOCH_OF = (
    select(CheckpointRow.id, MetricsRow.epoch, MetricsRow.metrics)
    .join(MetricsRow, (MetricsRow.job_id == CheckpointRow.job_id) & (MetricsRow.epoch == CheckpointRow.epoch))
    .where(CheckpointRow.id.in_(bindparam("ids", expanding=True)))
)


class Position(Protocol):
    """How far a job has come. `metrics` is empty within an epoch."""

    epoch: int
    step: int
    metrics: dict[str, float]
    samples_per_second: float

    def describe(self, monitor: str) -> str: ...


class DeviceRequest(NamedTuple):
    """What a waiting job asks to run on."""

    device: str
    replicas: int
    is_trial: bool = False


class Jobs:
    def __init__(self, database: Database, chunks: Chunks) -> None:
        self._database = database
        self._chunks = chunks
        self.freed = threading.Event()
        """Set whenever a job's worker has ended, for sweeps to wait on."""

    def add(self, job: JobRow) -> JobRow:
        """Gives the earlier job instead, if one has its idempotency key."""
        with self._database.write() as session:
            if job.idempotency_key and (earlier := _with_key(session, job.idempotency_key, job.request_hash)):
                return earlier
            add_job(session, job, "Queued.")
        return job

    def check_room(self) -> None:
        with self._database.read() as session:
            check_room(session)

    def with_key(self, key: str, request_hash: str) -> JobRow | None:
        with self._database.read() as session:
            return _with_key(session, key, request_hash)

    def get(self, job_id: int) -> JobRow:
        with self._database.read() as session:
            return require(session, JobRow, job_id)

    def with_recipe(self, job_id: int) -> JobRow:
        with self._database.read() as session:
            job = require(session, JobRow, job_id)
            session.refresh(job, ["recipe"])
            return job

    def page(self, filters: Mapping[str, object], limit: int, offset: int) -> Slice[JobRow]:
        with self._database.read() as session:
            return newest_first(session, JobRow, select(JobRow).filter_by(**filters), limit, offset)

    def contexts(self, jobs: Sequence[JobRow]) -> list[Json]:
        """What a list of jobs shows beside each."""
        with self._database.read() as session:
            models = names(session, ModelRow, [job.model_id for job in jobs])
            datasets = names(session, DatasetRow, [job.dataset_id for job in jobs])
            ids = [each for job in jobs for each in (job.best_checkpoint_id, job.last_checkpoint_id)]
            found = session.connection().execute(_EPOCH_OF, {"ids": ids})
            epochs: dict[int | None, Json] = {key: {"epoch": epoch, **row} for key, epoch, row in found}
        return [
            {
                "model_name": models.get(job.model_id, ""),
                "dataset_name": datasets.get(job.dataset_id, ""),
                "best_metrics": epochs.get(job.best_checkpoint_id, {}),
                "last_metrics": epochs.get(job.last_checkpoint_id, {}),
            }
            for job in jobs
        ]

    def history(self, job_id: int, after_epoch: int = 0) -> tuple[JobRow, list[Json]]:
        """The job and the metrics of its epochs, as of one moment."""
        query = select(MetricsRow).filter_by(job_id=job_id).where(MetricsRow.epoch > after_epoch)
        with self._database.read() as session:
            rows = session.scalars(query.order_by(MetricsRow.epoch))
            return require(session, JobRow, job_id), [{"epoch": row.epoch, **row.metrics} for row in rows]

    def requeue_interrupted(self) -> None:
        with self._database.write() as session:
            for job in session.scalars(select(JobRow).filter_by(status=Status.RUNNING)).all():
                job.status = Status.QUEUED
                log(session, job, "The server stopped while this was running. Queued again.", "warning")
            session.execute(update(JobRow).where(JobRow.worker_pid.is_not(None)).values(worker_pid=None))

    def waiting(self, taken: Collection[int]) -> dict[int, DeviceRequest]:
        """The jobs that should be training and are not among `taken`, oldest first."""
        request = JobRow.spec["device"].as_string(), JobRow.spec["replicas"].as_integer()
        query = select(JobRow.id, *request, JobRow.sweep_id.is_not(None)).where(
            JobRow.status.in_(ACTIVE), JobRow.id.not_in(taken)
        )
        with self._database.read() as session:
            rows = session.execute(query.order_by(JobRow.id))
            return {
                job_id: DeviceRequest(device, replicas, is_trial)
                for job_id, device, replicas, is_trial in rows
            }

    def claim(self, job_id: int, worker_pid: int) -> JobRow | None:
        """Mark a job as running, unless it was stopped or deleted since it was seen waiting."""
        with self._database.write() as session:
            job = session.get(JobRow, job_id, options=[undefer(JobRow.recipe)])
            if job is None or job.status not in ACTIVE:
                return None
            job.status, job.worker_pid = Status.RUNNING, worker_pid
        return job

    def start(self, job_id: int, backend: str, nodes: Sequence[str] = ()) -> None:
        """The job's worker has its data, and is about to take its first step."""
        with self._database.write() as session:
            job = require(session, JobRow, job_id)
            job.backend = backend
            where = f"in process {job.worker_pid}" + (f" on {listing(nodes)}" if nodes else "")
            log(session, job, f"Training on {backend} from step {job.step:,}, {where}.")

    def set_baseline(self, job_id: int, baseline: Json) -> None:
        with self._database.write() as session:
            require(session, JobRow, job_id).baseline = baseline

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

    def record(
        self, job_id: int, at: Position, lease: Lease, losses: bytes, beats: Callable[[Json], bool]
    ) -> bool:
        """Publish a checkpoint with its metrics and the job's position, and prune what it replaces.

        `beats(metrics)` says whether it is better than the best so far, which has those metrics.
        Gives whether the job's sweep has stopped it at this epoch.
        """
        with self._database.write() as session:
            job = require(session, JobRow, job_id)
            checkpoint = CheckpointRow(
                model_id=job.model_id,
                model_version=job.model_version,
                job_id=job.id,
                epoch=at.epoch,
                step=at.step,
                metrics=at.metrics,
                recipe=job.recipe,
            )
            publish(session, checkpoint, lease.tensors)
            job.epoch, job.step, job.last_checkpoint_id = at.epoch, at.step, checkpoint.id
            job.samples_per_second = at.samples_per_second
            session.add(LossesRow(job_id=job.id, last_step=at.step, losses=losses))
            log(session, job, at.describe(job.spec["monitor"]), routine=True)
            if at.metrics:
                session.add(MetricsRow(job_id=job.id, epoch=at.epoch, metrics=at.metrics))
            if beats(session.connection().scalar(_METRICS, {"checkpoint": job.best_checkpoint_id}) or {}):
                job.best_checkpoint_id = checkpoint.id
            if job.epoch >= job.spec["epochs"] and job.status in UNFINISHED:
                job.status, job.worker_pid = Status.SUCCEEDED, None
                log(session, job, "Finished.")
            is_stopped = False
            if job.sweep_id is not None and at.metrics:
                is_best = job.best_checkpoint_id == checkpoint.id
                is_stopped = score_epoch(session, job, at.metrics, is_best=is_best)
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
        """The job's worker has ended. If the job is still meant to run, it fails or waits for another."""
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

    @urgent
    def stop(self, job_id: int, status: Status) -> None:
        """Pause or cancel. Asking twice is harmless."""
        with self._database.write() as session:
            job = require(session, JobRow, job_id)
            if job.status not in (*UNFINISHED, status):
                raise Conflict(f"Job {job_id} has already ended ({job.status}), so it cannot be {status}.")
            if job.status != status:
                job.status = status
                log(session, job, f"{status.capitalize()}.")

    def resume(
        self, job_id: int, epochs: int | None, *, device: str, precision: str, replicas: int
    ) -> JobRow:
        """Resuming a job that stopped early overrules early stopping, which would end it again at once."""
        with self._database.write() as session:
            job = require(session, JobRow, job_id)
            is_extended = epochs is not None and (epochs > job.spec["epochs"] or job.stopped_early)
            epochs = epochs or job.spec["epochs"]
            check_resumable(session, job, epochs)
            check_room(session)
            changes: Json = {"device": device, "precision": precision, "replicas": replicas}
            if is_extended:
                begun = math.ceil(job.step / job.steps_per_epoch)
                extension = {"epoch": begun, "old_epochs": job.spec["epochs"], "epochs": epochs}
                changes = changes | {"extensions": [*job.spec.get("extensions", ()), extension]}
            job.spec = {**job.spec, **changes, "epochs": epochs} | (
                {"early_stopping": None} if job.stopped_early else {}
            )
            job.status, job.error, job.stopped_early = Status.QUEUED, None, False
            log(session, job, f"Queued to go on, up to epoch {epochs:,}.")
        return job

    @urgent
    def delete(self, job_id: int) -> None:
        """Delete a job with its metrics and unnamed checkpoints."""
        with self._database.write() as session:
            hashes = remove_job(session, require(session, JobRow, job_id))
        self._chunks.discard(hashes)

    @urgent
    def delete_with_model(self, model_id: int) -> None:
        """Delete a model with its sweeps, jobs, evaluations and all its checkpoints, or nothing."""
        with self._database.write() as session:
            model = require(session, ModelRow, model_id)
            for sweep in session.scalars(select(SweepRow).filter_by(model_id=model_id)).all():
                if sweep.status in ACTIVE:
                    raise Conflict(
                        f"`{model.name}` has a {sweep.status} sweep (id {sweep.id}). Cancel it first."
                    )
                session.delete(sweep)
            for job in session.scalars(select(JobRow).filter_by(model_id=model_id)).all():
                if job.status in ACTIVE:
                    raise Conflict(f"`{model.name}` has a {job.status} run (id {job.id}). Cancel it first.")
                session.delete(job)
                announce(session, job.id, "Deleted with its model.")
            session.execute(delete(EvaluationRow).filter_by(model_id=model_id))
            session.flush()
            checkpoints = session.scalars(select(CheckpointRow).filter_by(model_id=model_id)).all()
            hashes = [digest for row in checkpoints for digest in remove(session, row)]
            session.flush()
            session.delete(model)
        self._chunks.discard(hashes)


def add_job(session: Session, job: JobRow, message: str) -> None:
    model_at(session, job.model_id, job.model_version)
    require(session, DatasetRow, job.dataset_id)
    if job.init_checkpoint_id is not None:
        require(session, CheckpointRow, job.init_checkpoint_id)
    check_room(session)
    session.add(job)
    session.flush()
    log(session, job, message)
    for warning in job.warnings:
        log(session, job, warning, "warning")


def remove_job(session: Session, job: JobRow) -> list[str]:
    """Gives the hashes to discard once that is committed."""
    if job.status in ACTIVE:
        raise Conflict(f"Job {job.id} is {job.status}. Cancel it first.")
    hashes = [digest for row in _unnamed(session, job) for digest in remove(session, row)]
    if job.status != Status.SUCCEEDED:
        forget_score(session, job)
    session.flush()
    session.delete(job)
    announce(session, job.id, "Deleted.")
    return hashes


def _with_key(session: Session, key: str, request_hash: str | None) -> JobRow | None:
    job = session.scalar(select(JobRow).filter_by(idempotency_key=key))
    if job is not None and job.request_hash != request_hash:
        raise Conflict(
            f"This `Idempotency-Key` was used for job {job.id}, with another body. A new job needs a new key."
        )
    return job


def _unnamed(session: Session, job: JobRow) -> list[CheckpointRow]:
    return list(session.scalars(_UNNAMED, {"job": job.id}))


def _prune(session: Session, job: JobRow) -> list[str]:
    hashes = []
    for checkpoint in _unnamed(session, job):
        kept = checkpoint.id in (job.last_checkpoint_id, job.best_checkpoint_id)
        users = (jobs_starting_from, sweeps_starting_from, evaluations_awaiting)
        if not (kept or any(using(session, checkpoint.id) for using in users)):
            hashes += remove(session, checkpoint)
    return hashes


def check_resumable(session: Session, job: JobRow, epochs: int) -> None:
    if job.status in ACTIVE:
        raise Conflict(f"Job {job.id} is already {job.status}. To change its `epochs`, pause it first.")
    if epochs < job.spec["epochs"]:
        raise Conflict(f"`epochs` can only be raised, and job {job.id} already has {job.spec['epochs']}.")
    if epochs <= job.epoch:
        raise Conflict(f"Job {job.id} has done all its {job.epoch} epochs. Send a higher `epochs` to go on.")
    if job.last_checkpoint_id is not None:
        return
    if job.step > 0:
        raise Conflict(f"Job {job.id} cannot go on, because its last checkpoint was deleted.")
    if job.init_checkpoint_id is not None and session.get(CheckpointRow, job.init_checkpoint_id) is None:
        raise Conflict(f"Job {job.id} starts from checkpoint {job.init_checkpoint_id}, which was deleted.")
