"""Stores the index of datasets. Their values are files, which `app.data.library` keeps."""

from sqlalchemy import select

from app.errors import Conflict, listing
from app.store.database import Database, RowPage, page, require, urgent
from app.store.queues import TaskRows
from app.store.tables import DatasetRow, EvaluationRow, ImportStatus, JobRow, ModelRow, SweepRow


class Datasets(TaskRows[DatasetRow]):
    def __init__(self, database: Database) -> None:
        super().__init__(database, DatasetRow, [ImportStatus.IMPORTING])

    def begin(self, name: str, folder: str, parent_id: int | None = None) -> DatasetRow:
        """Adds and returns the row of an import that has yet to read anything."""
        dataset = DatasetRow(name=name, folder=folder, rows=0, splits={}, columns=[], warnings=[])
        dataset.status, dataset.progress, dataset.parent_id = ImportStatus.IMPORTING, 0.0, parent_id
        with self._database.write() as session:
            session.add(dataset)
        return dataset

    def page(self, limit: int, offset: int) -> RowPage[DatasetRow]:
        with self._database.read() as session:
            return page(session, select(DatasetRow).order_by(DatasetRow.id.desc()), limit, offset)

    def with_folder_prefix(self, prefix: str) -> DatasetRow | None:
        with self._database.read() as session:
            return session.scalar(select(DatasetRow).where(DatasetRow.folder.startswith(prefix)))

    def ready_folders(self) -> set[str]:
        with self._database.read() as session:
            return set(
                session.scalars(select(DatasetRow.folder).where(DatasetRow.status == ImportStatus.READY))
            )

    @urgent
    def delete(self, dataset_id: int) -> DatasetRow:
        with self._database.write() as session:
            dataset = require(session, DatasetRow, dataset_id)
            if sweeps := session.scalars(select(SweepRow.id).filter_by(dataset_id=dataset_id)).all():
                raise Conflict(f"`{dataset.name}` is needed by sweeps {listing(sweeps)}. Delete those first.")
            users = select(JobRow.id, ModelRow.name).join(ModelRow, ModelRow.id == JobRow.model_id)
            if jobs := session.execute(users.where(JobRow.dataset_id == dataset_id)).all():
                raise Conflict(
                    f"`{dataset.name}` is needed by the training runs of "
                    f"{listing(sorted({job.name for job in jobs}))} (ids {listing(job.id for job in jobs)}). "
                    "Delete those first."
                )
            if evaluations := session.scalars(
                select(EvaluationRow.id).filter_by(dataset_id=dataset_id)
            ).all():
                raise Conflict(
                    f"`{dataset.name}` is needed by evaluations {listing(evaluations)}, which show its rows. "
                    "Delete those first."
                )
            session.delete(dataset)
        self._database.shrink()
        return dataset
