"""Stores a job's log, the loss of each step, and its layers' health and timing."""

import json
import logging

from sqlalchemy import Select, event, func, select
from sqlalchemy.orm import Session

from app.store.database import Database, RowPage, page, require
from app.store.tables import HealthRow, JobRow, Json, LogRow, LossesRow, TimingRow

logger = logging.getLogger(__name__)

_SAMPLE = "sample"  # A line of this level is JSON, and is read apart from the others.


def log(session: Session, job: JobRow, message: str, level: str = "info", *, routine: bool = False) -> None:
    """Adds a line to a job's log in this transaction and, unless it is routine, to the server's log."""
    session.add(LogRow(job_id=job.id, level=level, message=message))
    if not routine:
        announce(session, job.id, message, level)


def log_sample(session: Session, job: JobRow, epoch: int, text: str) -> None:
    log(session, job, json.dumps({"epoch": epoch, "text": text}), _SAMPLE, routine=True)


def announce(session: Session, row_id: int, message: str, level: str = "info", subject: str = "Job") -> None:
    """Logs a line for the server once the transaction commits, with control characters blanked out."""
    line = "".join(each if each.isprintable() else " " for each in message)
    severity = logging.getLevelNamesMapping()[level.upper()]
    event.listen(session, "after_commit", lambda _: logger.log(severity, "%s %d: %s", subject, row_id, line))


class TrainingLogs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def losses(self, job_id: int) -> bytes:
        """Returns the loss of each step up to the job's last checkpoint."""
        query = select(LossesRow.losses).filter_by(job_id=job_id).order_by(LossesRow.last_step)
        with self._database.read() as session:
            require(session, JobRow, job_id)
            return b"".join(session.scalars(query))

    def log(self, job_id: int, limit: int, offset: int) -> RowPage[LogRow]:
        return self._lines(
            job_id, select(LogRow).where(LogRow.level != _SAMPLE).order_by(LogRow.id), limit, offset
        )

    def samples(self, job_id: int, epoch: int | None, limit: int, offset: int) -> RowPage[Json]:
        """Returns what a language model wrote after each epoch, the latest first."""
        query = select(LogRow).filter_by(level=_SAMPLE).order_by(LogRow.id.desc())
        if epoch is not None:
            query = query.where(func.json_extract(LogRow.message, "$.epoch") == epoch)
        found = self._lines(job_id, query, limit, offset)
        return RowPage([json.loads(each.message) for each in found.items], found.total)

    def _lines(self, job_id: int, query: Select[LogRow], limit: int, offset: int) -> RowPage[LogRow]:
        with self._database.read() as session:
            require(session, JobRow, job_id)
            return page(session, query.filter_by(job_id=job_id), limit, offset)

    def health(self, job_id: int) -> HealthRow | None:
        with self._database.read() as session:
            return session.get(HealthRow, job_id)

    def set_health(self, job_id: int, step: int, layers: list[Json]) -> None:
        with self._database.write() as session:
            if session.get(JobRow, job_id) is not None:
                session.merge(HealthRow(job_id=job_id, step=step, layers=layers))

    def timing(self, job_id: int) -> TimingRow | None:
        with self._database.read() as session:
            require(session, JobRow, job_id)
            return session.get(TimingRow, job_id)

    def set_timing(self, job_id: int, steps: int, layers: list[Json]) -> None:
        with self._database.write(durable=False) as session:
            if session.get(JobRow, job_id) is not None:
                session.merge(TimingRow(job_id=job_id, steps=steps, layers=layers))
