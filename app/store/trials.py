"""Reads a sweep's trials, picks the winner, and prunes trials that lag behind."""

import math
import statistics
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from sqlalchemy import bindparam, select, update
from sqlalchemy.orm import Session

from app.store.tables import JobRow, Json, Status, SweepRow, TrialRow
from app.store.training_logs import log

MIN_TRIALS_TO_COMPARE = 3
WARMUP_SHARE_OF_EPOCHS = 0.2
MAX_JUDGED_EPOCHS = 20  # Each must be saved at once, which can take longer than a short epoch.

_OF_JOB = select(TrialRow, SweepRow).join(SweepRow).where(TrialRow.job_id == bindparam("job"))
_CURVES = (
    select(TrialRow.curve)
    .filter_by(sweep_id=bindparam("sweep"))
    .join(JobRow, JobRow.id == TrialRow.job_id)
    .where(JobRow.status == Status.SUCCEEDED)
)
_TRIALS = (
    select(
        *(column for column in TrialRow.__table__.columns if column.name != "curve"),
        JobRow.status,
        JobRow.error,
        JobRow.best_checkpoint_id,
    )
    .outerjoin(JobRow, JobRow.id == TrialRow.job_id)
    .where(TrialRow.sweep_id.in_(bindparam("ids", expanding=True)))
    .order_by(TrialRow.sweep_id, TrialRow.number)
)


class TrialStatus(StrEnum):
    """A trial has one of these statuses, or else its job's."""

    STOPPED = "stopped"
    SKIPPED = "skipped"
    DELETED = "deleted"


@dataclass(frozen=True)
class Trial:
    number: int
    values: Json
    status: Status | TrialStatus
    reason: str | None
    job_id: int | None
    checkpoint_id: int | None
    score: float | None
    epoch: int
    epochs: int | None
    epochs_saved: int
    parameter_count: int | None
    multiply_adds: int | None

    @property
    def is_scored(self) -> bool:
        """Returns whether its score says how good its values are."""
        ended_well = self.status in (Status.SUCCEEDED, TrialStatus.STOPPED, TrialStatus.DELETED)
        return ended_well and self.score is not None


def trials_of(session: Session, sweep_ids: Collection[int]) -> dict[int, list[Trial]]:
    found: dict[int, list[Trial]] = {sweep_id: [] for sweep_id in sweep_ids}
    for row in session.connection().execute(_TRIALS, {"ids": list(sweep_ids)}):
        found[row.sweep_id].append(_trial(row._mapping))
    return found


def winner(sweep: SweepRow, trials: Iterable[Trial]) -> Trial | None:
    """Returns the best trial that has a checkpoint, and of equal ones the earliest."""
    candidates = [trial for trial in trials if trial.is_scored and trial.checkpoint_id is not None]
    return min(candidates, key=lambda trial: cost(sweep, trial.score or 0), default=None)


def judging_interval(epochs: int) -> int:
    """Returns after every how many epochs a trial may be stopped."""
    return math.ceil(epochs / MAX_JUDGED_EPOCHS)


def score_epochs(session: Session, job: JobRow, gains: Mapping[int, Json], *, ends_epoch: bool) -> bool:
    """Scores a trial in the transaction that records its epochs, and returns whether that prunes it.

    `gains` has the metrics of those epochs that were each the best so far.

    Unlike in Optuna's MedianPruner, stopped trials count toward the median. Without them it rises with each
    trial that finishes, until only fast starters do, and those are seldom the best in the end.
    """
    trial, sweep = session.execute(_OF_JOB, {"job": job.id}).one()
    trial.epoch, trial.epochs = job.epoch, job.epochs
    for epoch, metrics in gains.items():
        if sweep.metric in metrics:
            trial.score = metrics[sweep.metric]
            trial.curve = [*trial.curve, {"epoch": epoch, "score": trial.score}]
    if not ends_epoch or job.epoch % judging_interval(job.epochs):
        return False
    # One that was stopped before has been resumed on purpose.
    may_stop = sweep.stop_poor_trials and trial.stopped_at is None and job.status == Status.RUNNING
    if not may_stop or trial.score is None or job.epoch < math.ceil(trial.epochs * WARMUP_SHARE_OF_EPOCHS):
        return False
    curves = session.connection().scalars(_CURVES, {"sweep": sweep.id})
    reached = [[point["score"] for point in curve if point["epoch"] <= job.epoch] for curve in curves]
    others = [scores[-1] for scores in reached if scores]
    if len(others) < MIN_TRIALS_TO_COMPARE:
        return False
    if cost(sweep, trial.score) <= cost(sweep, median := statistics.median(others)):
        return False
    trial.stopped_at = job.epoch
    trial.verdict = (
        f"After epoch {job.epoch:,} its {sweep.metric} was {trial.score:.4g}, "
        f"where the median of the trials before it was {median:.4g}."
    )
    job.status, job.stopped_early, job.worker_pid = Status.SUCCEEDED, True, None
    log(session, job, f"Stopped early by sweep {sweep.id}. {trial.verdict}")
    return True


def forget_score(session: Session, job: JobRow) -> None:
    """Clears an unfinished trial's score, which would pass for a final one once its job is deleted."""
    session.execute(update(TrialRow).filter_by(job_id=job.id).values(score=None))


def cost(sweep: SweepRow, score: float) -> float:
    """Returns the score with a sign that makes lower better."""
    return -score if sweep.higher_is_better else score


def _trial(row: Any) -> Trial:
    was_stopped = row["stopped_at"] == row["epoch"]
    status: Status | TrialStatus
    if row["skipped"] is not None:
        status, reason = TrialStatus.SKIPPED, row["skipped"]
    elif row["status"] == Status.SUCCEEDED and was_stopped:
        status, reason = TrialStatus.STOPPED, row["verdict"]
    else:
        status, reason = Status(row["status"]) if row["status"] else TrialStatus.DELETED, row["error"]
    kept = ("number", "values", "job_id", "score", "epoch", "epochs", "parameter_count", "multiply_adds")
    return Trial(
        status=status,
        reason=reason,
        checkpoint_id=row["best_checkpoint_id"],
        epochs_saved=row["epochs"] - row["epoch"] if was_stopped else 0,
        **{key: row[key] for key in kept},
    )
