"""Limits the queue of jobs, and stores the status of background tasks."""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from app.errors import Busy
from app.limits import QUEUE
from app.store.database import Database, require, urgent
from app.store.tables import DatasetRow, EvaluationRow, JobRow, Status, VariantRow

Row = TypeVar("Row", DatasetRow, EvaluationRow, VariantRow)


def check_queue_limit(session: Session) -> None:
    """Refuses another job if the queue of jobs is full."""
    waiting = session.scalar(select(func.count()).select_from(JobRow).filter_by(status=Status.QUEUED))
    if (waiting or 0) >= QUEUE.maximum:
        raise Busy(QUEUE.passed("Another job would take the queue", "Wait for some, or cancel them."))


class TaskRows(Generic[Row]):
    """A table in which each row has the status, progress and error of the background task that fills it."""

    def __init__(self, database: Database, table: type[Row], unfinished: Sequence[str]) -> None:
        self._database, self._unfinished = database, unfinished
        self._table: type[Row] = table

    def get(self, row_id: int) -> Row:
        with self._database.read() as session:
            return require(session, self._table, row_id)

    def change(self, row_id: int, **values: Any) -> Row:
        with self._database.write() as session:
            row = require(session, self._table, row_id)
            for key, value in values.items():
                setattr(row, key, value)
        return row

    def unfinished(self) -> Sequence[int]:
        query = select(self._table.id).where(self._table.status.in_(self._unfinished))
        with self._database.read() as session:
            return session.scalars(query.order_by(self._table.id)).all()

    def note_progress(self, row_id: int, share: float) -> None:
        """Records a share unless it is less than before, as when a reader starts over."""
        behind = update(self._table).filter_by(id=row_id).where(self._table.progress < share)
        with self._database.write(durable=False) as session:
            session.execute(behind.values(progress=share))

    @urgent
    def fail(self, row_id: int, error: str) -> None:
        """Marks a row as failed, unless it has been deleted."""
        with self._database.write() as session:
            session.execute(
                update(self._table).filter_by(id=row_id).values(status=Status.FAILED, error=error)
            )
