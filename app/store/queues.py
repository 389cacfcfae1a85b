"""The limit on how many jobs, or evaluations, may wait."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.errors import Busy
from app.limits import QUEUE
from app.store.tables import EvaluationRow, JobRow, Status


def check_room(session: Session, table: type[JobRow | EvaluationRow]) -> None:
    waiting = session.scalar(select(func.count()).select_from(table).filter_by(status=Status.QUEUED))
    if (waiting or 0) >= QUEUE.most:
        kind = "job" if table is JobRow else "evaluation"
        raise Busy(QUEUE.passed(f"Another {kind} would take the queue", "Wait for some, or cancel them."))
