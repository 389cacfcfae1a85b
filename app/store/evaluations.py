"""The queue and index of evaluations. What they found for each row is in files, which the evaluator keeps."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import bindparam, select, update
from sqlalchemy.orm import Session, undefer

from app.store.database import Database, Slice, names, newest_first, require, urgent
from app.store.queues import check_room
from app.store.tables import ACTIVE, CheckpointRow, DatasetRow, EvaluationRow, Json, ModelRow, Status

_UNFINISHED = select(EvaluationRow.id).where(EvaluationRow.status.in_(ACTIVE)).order_by(EvaluationRow.id)
_AWAITING = _UNFINISHED.filter_by(checkpoint_id=bindparam("key"))


class Evaluations:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, evaluation: EvaluationRow, checkpoint_id: int) -> EvaluationRow:
        """From here until it ends, its checkpoint is neither pruned nor deleted."""
        with self._database.write() as session:
            checkpoint = require(session, CheckpointRow, checkpoint_id)
            require(session, DatasetRow, evaluation.dataset_id)
            evaluation.checkpoint_id, evaluation.model_id = checkpoint.id, checkpoint.model_id
            evaluation.job_id, evaluation.epoch = checkpoint.job_id, checkpoint.epoch
            evaluation.recipe = checkpoint.recipe
            check_room(session, EvaluationRow)
            session.add(evaluation)
        return evaluation

    def get(self, evaluation_id: int) -> EvaluationRow:
        with self._database.read() as session:
            return require(session, EvaluationRow, evaluation_id)

    def recipe(self, evaluation_id: int) -> Json:
        with self._database.read() as session:
            return require(session, EvaluationRow, evaluation_id).recipe

    def page(self, filters: Mapping[str, object], limit: int, offset: int) -> Slice[EvaluationRow]:
        query = select(EvaluationRow).filter_by(**filters)
        with self._database.read() as session:
            return newest_first(session, EvaluationRow, query, limit, offset)

    def contexts(self, evaluations: Sequence[EvaluationRow]) -> list[Json]:
        """The names of what each refers to."""
        with self._database.read() as session:
            models = names(session, ModelRow, [each.model_id for each in evaluations])
            datasets = names(session, DatasetRow, [each.dataset_id for each in evaluations])
            checkpoints = names(session, CheckpointRow, [each.checkpoint_id for each in evaluations])
        return [
            {
                "model_name": models.get(each.model_id, ""),
                "dataset_name": datasets.get(each.dataset_id, ""),
                "checkpoint_name": checkpoints.get(each.checkpoint_id),
            }
            for each in evaluations
        ]

    def unfailed(self) -> set[int]:
        """Those that have files, or will."""
        with self._database.read() as session:
            return set(session.scalars(select(EvaluationRow.id).where(EvaluationRow.status != Status.FAILED)))

    def requeue(self) -> Sequence[int]:
        """Those that the server left unfinished, oldest first. They start over."""
        with self._database.write() as session:
            running = update(EvaluationRow).filter_by(status=Status.RUNNING)
            session.execute(running.values(status=Status.QUEUED, progress=0.0))
            return session.scalars(_UNFINISHED).all()

    def claim(self, evaluation_id: int) -> EvaluationRow | None:
        """Mark it as running, unless it was deleted while it waited."""
        with self._database.write() as session:
            evaluation = session.get(EvaluationRow, evaluation_id, options=[undefer(EvaluationRow.recipe)])
            if evaluation is not None:
                evaluation.status = Status.RUNNING
        return evaluation

    def change(self, evaluation_id: int, *, durable: bool = True, **values: Any) -> bool:
        """Gives whether it still exists."""
        changing = update(EvaluationRow).filter_by(id=evaluation_id).values(**values)
        with self._database.write(durable=durable) as session:
            return bool(session.connection().execute(changing).rowcount)

    @urgent
    def fail(self, evaluation_id: int, error: str) -> None:
        self.change(evaluation_id, status=Status.FAILED, error=error)

    @urgent
    def delete(self, evaluation_id: int) -> None:
        with self._database.write() as session:
            session.delete(require(session, EvaluationRow, evaluation_id))
        self._database.shrink()


def evaluations_awaiting(session: Session, checkpoint_id: int) -> Sequence[int]:
    return session.scalars(_AWAITING, {"key": checkpoint_id}).all()
