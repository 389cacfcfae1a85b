"""Stores jobs, and makes the changes that users ask for: adding, stopping, resuming and deleting."""

import math

from sqlalchemy import bindparam, delete, select, update
from sqlalchemy.orm import Session, load_only

from app.errors import Conflict
from app.store.checkpoints import WAS_NEVER_NAMED, remove
from app.store.chunks import Chunks
from app.store.database import Database, require, urgent
from app.store.models import model_at
from app.store.queues import check_queue_limit
from app.store.tables import (
    ACTIVE,
    UNFINISHED,
    CheckpointRow,
    DatasetRow,
    EvaluationRow,
    JobRow,
    Json,
    MetricsRow,
    ModelRow,
    Status,
    SweepRow,
)
from app.store.training_logs import announce, log
from app.store.trials import forget_score

_UNNAMED = (
    select(CheckpointRow)
    .filter_by(job_id=bindparam("job"))
    .where(WAS_NEVER_NAMED)
    .options(load_only(CheckpointRow.id, CheckpointRow.name))
)
_EPOCHS = (
    select(MetricsRow.epoch, MetricsRow.metrics)
    .where(MetricsRow.job_id == bindparam("job"), MetricsRow.epoch > bindparam("after"))
    .order_by(MetricsRow.epoch)
)


class Jobs:
    def __init__(self, database: Database, chunks: Chunks) -> None:
        self._database, self._chunks = database, chunks

    def add(self, job: JobRow) -> JobRow:
        """Queues a job, or returns the earlier job that has its idempotency key."""
        with self._database.write() as session:
            if job.idempotency_key and (earlier := _with_key(session, job.idempotency_key, job.request_hash)):
                return earlier
            add_job(session, job, "Queued.")
        return job

    def check_queue_limit(self) -> None:
        with self._database.read() as session:
            check_queue_limit(session)

    def with_key(self, key: str, request_hash: str) -> JobRow | None:
        with self._database.read() as session:
            return _with_key(session, key, request_hash)

    def get(self, job_id: int, *, with_recipe: bool = False) -> JobRow:
        with self._database.read() as session:
            job = require(session, JobRow, job_id)
            if with_recipe:
                session.refresh(job, ["recipe"])
            return job

    def history(self, job_id: int, after_epoch: int = 0) -> tuple[JobRow, list[Json]]:
        """Returns the job and the metrics of its epochs, as of one moment."""
        with self._database.read() as session:
            job = require(session, JobRow, job_id)
            rows = session.connection().execute(_EPOCHS, {"job": job_id, "after": after_epoch}).all()
        return job, [{"epoch": epoch, **metrics} for epoch, metrics in rows]

    @urgent
    def stop(self, job_id: int, status: Status) -> None:
        """Pauses or cancels a job. Asking twice is harmless."""
        with self._database.write() as session:
            job = require(session, JobRow, job_id)
            if mark_stopped(job, status, "Job"):
                log(session, job, f"{status.capitalize()}.")

    def resume(
        self, job_id: int, epochs: int | None, *, device: str, precision: str, replicas: int
    ) -> JobRow:
        """Queues a job again. One that stopped early loses early stopping, which would end it at once."""
        with self._database.write() as session:
            job = require(session, JobRow, job_id)
            is_extended = epochs is not None and (epochs > job.epochs or job.stopped_early)
            epochs = epochs or job.epochs
            check_resumable(session, job, epochs)
            check_queue_limit(session)
            changes: Json = {"epochs": epochs, "device": device, "precision": precision, "replicas": replicas}
            if is_extended:
                begun = math.ceil(job.step / job.steps_per_epoch)
                extension = {"epoch": begun, "old_epochs": job.epochs, "epochs": epochs}
                changes["extensions"] = [*job.spec.get("extensions", ()), extension]
            job.spec = job.spec | changes | ({"early_stopping": None} if job.stopped_early else {})
            job.status, job.error, job.stopped_early = Status.QUEUED, None, False
            log(session, job, f"Queued to go on, up to epoch {epochs:,}.")
        return job

    @urgent
    def delete(self, job_id: int) -> None:
        """Deletes a job with its metrics, and those of its checkpoints that never had a name."""
        with self._database.write() as session:
            hashes = remove_job(session, require(session, JobRow, job_id))
        self._chunks.discard(hashes)

    @urgent
    def delete_with_model(self, model_id: int) -> None:
        """Deletes a model with its sweeps, jobs, evaluations and all its checkpoints, or nothing."""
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


def require_sources(session: Session, row: JobRow | SweepRow) -> None:
    """Raises NotFound if the model, dataset or starting checkpoint was deleted since it was checked."""
    model_at(session, row.model_id, row.model_version)
    require(session, DatasetRow, row.dataset_id)
    if row.init_checkpoint_id is not None:
        require(session, CheckpointRow, row.init_checkpoint_id)


def mark_stopped(row: JobRow | SweepRow, status: Status, noun: str) -> bool:
    """Marks a job or sweep as paused or cancelled, and returns whether it was not so already."""
    if row.status not in (*UNFINISHED, status):
        raise Conflict(f"{noun} {row.id} has already ended ({row.status}), so it cannot be {status}.")
    before, row.status = row.status, status
    return before != status


def add_job(session: Session, job: JobRow, message: str) -> None:
    require_sources(session, job)
    check_queue_limit(session)
    session.add(job)
    session.flush()
    log(session, job, message)
    for warning in job.warnings:
        log(session, job, warning, "warning")


def remove_job(session: Session, job: JobRow) -> list[str]:
    """Deletes a job, and returns the chunks' hashes to discard once that is committed."""
    if job.status in ACTIVE:
        raise Conflict(f"Job {job.id} is {job.status}. Cancel it first.")
    hashes = [digest for row in unnamed_checkpoints(session, job) for digest in remove(session, row)]
    if job.status != Status.SUCCEEDED:
        forget_score(session, job)
    session.flush()
    session.execute(update(CheckpointRow).filter_by(job_id=job.id).values(settings=job.settings_to_keep))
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


def unnamed_checkpoints(session: Session, job: JobRow) -> list[CheckpointRow]:
    """Returns the job's checkpoints that never had a name. A name may move back to any other."""
    return list(session.scalars(_UNNAMED, {"job": job.id}))


def check_resumable(session: Session, job: JobRow, epochs: int) -> None:
    if job.status in ACTIVE:
        raise Conflict(f"Job {job.id} is already {job.status}. To change its `epochs`, pause it first.")
    if epochs < job.epochs:
        raise Conflict(f"`epochs` can only be raised, and job {job.id} already has {job.epochs}.")
    if epochs <= job.epoch:
        raise Conflict(f"Job {job.id} has done all its {job.epoch} epochs. Send a higher `epochs` to go on.")
    if job.last_checkpoint_id is not None:
        return
    if job.step > 0:
        raise Conflict(f"Job {job.id} cannot go on, because its last checkpoint was deleted.")
    if job.init_checkpoint_id is not None and session.get(CheckpointRow, job.init_checkpoint_id) is None:
        raise Conflict(f"Job {job.id} starts from checkpoint {job.init_checkpoint_id}, which was deleted.")
