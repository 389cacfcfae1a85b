"""The index of datasets. Their values are files, which `app.data.library` keeps."""

from typing import Any

from sqlalchemy import select, update

from app.errors import Conflict, listing
from app.store.database import Database, Slice, page, require, urgent
from app.store.tables import DatasetRow, EvaluationRow, ImportStatus, JobRow, ModelRow, SweepRow


class Datasets:
    def __init__(self, database: Database) -> None:
        self._database = database

    def begin(self, name: str, folder: str) -> DatasetRow:
        """The row of an import that has yet to read anything."""
        dataset = DatasetRow(name=name, folder=folder, rows=0, splits={}, columns=[], warnings=[])
        dataset.status, dataset.progress = ImportStatus.IMPORTING, 0.0
        with self._database.write() as session:
            session.add(dataset)
        return dataset

    def note_progress(self, dataset_id: int, share: float) -> None:
        """It never goes back, even if a reader starts over."""
        behind = (DatasetRow.id == dataset_id) & (DatasetRow.progress < share)
        with self._database.write(durable=False) as session:
            session.execute(update(DatasetRow).where(behind).values(progress=share))

    def change(self, dataset_id: int, **values: Any) -> DatasetRow:
        with self._database.write() as session:
            dataset = require(session, DatasetRow, dataset_id)
            for key, value in values.items():
                setattr(dataset, key, value)
        return dataset

    @urgent
    def fail(self, dataset_id: int, error: str) -> None:
        self.change(dataset_id, status=ImportStatus.FAILED, error=error)

    def fail_imports(self, error: str) -> None:
        unfinished = update(DatasetRow).where(DatasetRow.status == ImportStatus.IMPORTING)
        with self._database.write() as session:
            session.execute(unfinished.values(status=ImportStatus.FAILED, error=error))

    def get(self, dataset_id: int) -> DatasetRow:
        with self._database.read() as session:
            return require(session, DatasetRow, dataset_id)

    def page(self, limit: int, offset: int) -> Slice[DatasetRow]:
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
