"""The queue and index of evaluations. What they found for each row is in files, which the evaluator keeps."""

from collections.abc import Mapping, Sequence

from sqlalchemy import select

from app.store.database import Database, RowPage, names, newest_first, require, urgent
from app.store.queues import TaskRows
from app.store.tables import ACTIVE, CheckpointRow, DatasetRow, EvaluationRow, Json, ModelRow, Status


class Evaluations(TaskRows[EvaluationRow]):
    def __init__(self, database: Database) -> None:
        super().__init__(database, EvaluationRow, ACTIVE)

    def add(self, evaluation: EvaluationRow, checkpoint_id: int) -> EvaluationRow:
        """Adds an evaluation. Until it ends, its checkpoint is neither pruned nor deleted."""
        with self._database.write() as session:
            checkpoint = require(session, CheckpointRow, checkpoint_id)
            require(session, DatasetRow, evaluation.dataset_id)
            evaluation.checkpoint_id, evaluation.model_id = checkpoint.id, checkpoint.model_id
            evaluation.job_id, evaluation.epoch = checkpoint.job_id, checkpoint.epoch
            evaluation.recipe = checkpoint.recipe
            session.add(evaluation)
        return evaluation

    def recipe(self, evaluation_id: int) -> Json:
        with self._database.read() as session:
            return require(session, EvaluationRow, evaluation_id).recipe

    def page(self, filters: Mapping[str, object], limit: int, offset: int) -> RowPage[EvaluationRow]:
        query = select(EvaluationRow).filter_by(**filters)
        with self._database.read() as session:
            return newest_first(session, EvaluationRow, query, limit, offset)

    def contexts(self, evaluations: Sequence[EvaluationRow]) -> list[Json]:
        """Returns the names of what each refers to."""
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
        """Returns the ids of the evaluations that have files, or will have."""
        with self._database.read() as session:
            return set(session.scalars(select(EvaluationRow.id).where(EvaluationRow.status != Status.FAILED)))

    @urgent
    def delete(self, evaluation_id: int) -> None:
        with self._database.write() as session:
            session.delete(require(session, EvaluationRow, evaluation_id))
        self._database.shrink()
