"""Stores the checkpoint that a model's next run starts from."""

from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.store.database import Database, require
from app.store.tables import CheckpointRow, JobRow, Json, ModelRow


@dataclass(frozen=True)
class StartingWeights:
    init_from: Json | None
    has_checkpoints: bool


class Starts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, model_id: int) -> StartingWeights:
        with self._database.read() as session:
            return _start_of(session, require(session, ModelRow, model_id))

    def choose(self, model_id: int, init_from: Json | None) -> StartingWeights:
        """Keeps a choice, also that of fresh weights. The model gets no new version."""
        with self._database.write() as session:
            model = require(session, ModelRow, model_id)
            model.start = {"init_from": init_from}
            return _start_of(session, model)


def _start_of(session: Session, model: ModelRow) -> StartingWeights:
    checkpoints = select(CheckpointRow).filter_by(model_id=model.id).order_by(CheckpointRow.id).limit(1)
    first = session.scalar(checkpoints)
    jobs = select(JobRow.spec).filter_by(model_id=model.id)
    latest = jobs.order_by(JobRow.sweep_id.is_not(None), JobRow.id.desc()).limit(1)
    if settings := model.start or session.scalar(latest) or model.job:
        return StartingWeights(settings.get("init_from"), first is not None)
    # Trained weights have an epoch, and those that were uploaded later have a report.
    if first is not None and first.epoch is None and first.init_report is None:
        # Not strict, since the head takes its size from whatever data is chosen.
        return StartingWeights({"checkpoint": first.id, "strict": False}, True)
    return StartingWeights(None, first is not None)
