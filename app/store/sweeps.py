"""Stores sweeps, and changes their status together with that of their trials' jobs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.errors import Conflict
from app.store.chunks import Chunks
from app.store.database import Database, RowPage, names, newest_first, require, urgent
from app.store.jobs import add_job, check_resumable, mark_stopped, remove_job, require_sources
from app.store.tables import (
    ACTIVE,
    UNFINISHED,
    CheckpointRow,
    DatasetRow,
    JobRow,
    ModelRow,
    Status,
    SweepRow,
    TrialRow,
)
from app.store.training_logs import announce, log
from app.store.trials import Trial, trials_of


class SweepState(NamedTuple):
    """Holds a sweep and its trials, as of one moment."""

    sweep: SweepRow
    trials: list[Trial]
    model_name: str
    dataset_name: str


class Sweeps:
    def __init__(self, database: Database, chunks: Chunks) -> None:
        self._database, self._chunks = database, chunks

    def add(self, sweep: SweepRow) -> SweepRow:
        with self._database.write() as session:
            require_sources(session, sweep)
            session.add(sweep)
            session.flush()
            _announce(session, sweep, f"Queued, for {sweep.trials:,} trials.")
        return sweep

    def state(self, sweep_id: int) -> SweepState:
        with self._database.read() as session:
            return _states(session, [require(session, SweepRow, sweep_id)])[0]

    def page(self, filters: Mapping[str, object], limit: int, offset: int) -> RowPage[SweepState]:
        with self._database.read() as session:
            found = newest_first(session, SweepRow, select(SweepRow).filter_by(**filters), limit, offset)
            return RowPage(_states(session, found.items), found.total)

    def active(self) -> Sequence[SweepRow]:
        with self._database.read() as session:
            return session.scalars(
                select(SweepRow).where(SweepRow.status.in_(ACTIVE)).order_by(SweepRow.id)
            ).all()

    def add_trial(self, trial: TrialRow, job: JobRow | None) -> None:
        """Adds a trial with its job, or neither if the sweep was stopped while they were prepared."""
        with self._database.write() as session:
            if require(session, SweepRow, trial.sweep_id).status not in ACTIVE:
                return
            if job is not None:
                job.sweep_id = trial.sweep_id
                add_job(session, job, f"Queued, as trial {trial.number:,} of sweep {trial.sweep_id}.")
                trial.job_id, trial.epochs = job.id, job.epochs
            session.add(trial)

    def begin(self, sweep_id: int) -> None:
        with self._database.write() as session:
            if (sweep := require(session, SweepRow, sweep_id)).status == Status.QUEUED:
                sweep.status = Status.RUNNING

    @urgent
    def end(self, seen: SweepRow, error: str | None) -> None:
        """Ends a sweep, unless it was stopped or extended since it was seen."""
        with self._database.write() as session:
            sweep = session.get(SweepRow, seen.id)
            if sweep is not None and sweep.status in ACTIVE and sweep.trials == seen.trials:
                sweep.status, sweep.error = Status.FAILED if error else Status.SUCCEEDED, error
                _announce(session, sweep, error or "Finished.", "error" if error else "info")

    @urgent
    def stop(self, sweep_id: int, status: Status) -> list[int]:
        """Pauses or cancels a sweep with its trials, and returns their jobs. Asking twice is harmless."""
        with self._database.write() as session:
            sweep = require(session, SweepRow, sweep_id)
            if mark_stopped(sweep, status, "Sweep"):
                _announce(session, sweep, f"{status.capitalize()}.")
            held = [(trial, job) for trial, job in _jobs(session, sweep) if job.status in UNFINISHED]
            for trial, job in held:
                if job.status != status:
                    trial.is_held, job.status = True, status
                    log(session, job, f"{status.capitalize()} with its sweep.")
            return [job.id for _, job in held]

    def resume(self, sweep_id: int) -> None:
        with self._database.write() as session:
            sweep = require(session, SweepRow, sweep_id)
            if sweep.status == Status.SUCCEEDED:
                raise Conflict(f"Sweep {sweep_id} has run all its trials. Extend it to go on.")
            if sweep.status in ACTIVE:
                raise Conflict(f"Sweep {sweep_id} is already {sweep.status}.")
            _requeue(session, sweep)

    def extend(self, sweep_id: int, trials: int) -> None:
        with self._database.write() as session:
            sweep = require(session, SweepRow, sweep_id)
            if trials <= sweep.trials:
                raise Conflict(
                    f"`trials` is the new total, and sweep {sweep_id} already has {sweep.trials:,}."
                )
            sweep.trials = trials
            if sweep.status not in UNFINISHED:
                _requeue(session, sweep)

    @urgent
    def delete(self, sweep_id: int) -> None:
        """Deletes a sweep with its trials' jobs, or nothing."""
        with self._database.write() as session:
            sweep = require(session, SweepRow, sweep_id)
            if sweep.status in ACTIVE:
                raise Conflict(f"Sweep {sweep_id} is {sweep.status}. Cancel it first.")
            hashes = [digest for _, job in _jobs(session, sweep) for digest in remove_job(session, job)]
            session.flush()
            session.delete(sweep)
            _announce(session, sweep, "Deleted.")
        self._chunks.discard(hashes)


def _states(session: Session, sweeps: Sequence[SweepRow]) -> list[SweepState]:
    trials = trials_of(session, [sweep.id for sweep in sweeps])
    models = names(session, ModelRow, [sweep.model_id for sweep in sweeps])
    datasets = names(session, DatasetRow, [sweep.dataset_id for sweep in sweeps])
    return [
        SweepState(each, trials[each.id], models[each.model_id], datasets[each.dataset_id]) for each in sweeps
    ]


def _jobs(session: Session, sweep: SweepRow) -> list[tuple[TrialRow, JobRow]]:
    query = select(TrialRow, JobRow).join(JobRow).where(TrialRow.sweep_id == sweep.id)
    return [(trial, job) for trial, job in session.execute(query)]


def _requeue(session: Session, sweep: SweepRow) -> None:
    """Queues a sweep and its held trials again. A trial that was cancelled by itself stays so."""
    start = sweep.init_checkpoint_id
    if start is not None and session.get(CheckpointRow, start) is None:
        raise Conflict(f"Sweep {sweep.id} starts its trials from checkpoint {start}, which was deleted.")
    for trial, job in _jobs(session, sweep):
        if job.status == Status.PAUSED or (job.status == Status.CANCELLED and trial.is_held):
            with suppress(Conflict):  # Its checkpoint was deleted.
                check_resumable(session, job, job.epochs)
                job.status = Status.QUEUED
                log(session, job, "Queued to go on with its sweep.")
        trial.is_held = False
    sweep.status, sweep.error = Status.QUEUED, None
    sweep.resumed_at = session.scalar(select(func.count()).where(TrialRow.sweep_id == sweep.id)) or 0
    _announce(session, sweep, f"Queued to go on, up to {sweep.trials:,} trials.")


def _announce(session: Session, sweep: SweepRow, message: str, level: str = "info") -> None:
    announce(session, sweep.id, message, level, subject="Sweep")
