"""The index of datasets. Their values are files, which `app.data.library` keeps."""

from sqlalchemy import select

from app.errors import Conflict, listing
from app.store.database import Database, Slice, page, require
from app.store.tables import DatasetRow, JobRow, ModelRow


class Datasets:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, dataset: DatasetRow) -> DatasetRow:
        with self._database.write() as session:
            session.add(dataset)
        return dataset

    def get(self, dataset_id: int) -> DatasetRow:
        with self._database.read() as session:
            return require(session, DatasetRow, dataset_id)

    def page(self, limit: int, offset: int) -> Slice[DatasetRow]:
        with self._database.read() as session:
            return page(session, select(DatasetRow).order_by(DatasetRow.id.desc()), limit, offset)

    def with_folder_prefix(self, prefix: str) -> DatasetRow | None:
        with self._database.read() as session:
            return session.scalar(select(DatasetRow).where(DatasetRow.folder.startswith(prefix)))

    def folders(self) -> set[str]:
        with self._database.read() as session:
            return set(session.scalars(select(DatasetRow.folder)))

    def delete(self, dataset_id: int) -> DatasetRow:
        with self._database.write() as session:
            dataset = require(session, DatasetRow, dataset_id)
            users = select(JobRow.id, ModelRow.name).join(ModelRow, ModelRow.id == JobRow.model_id)
            if jobs := session.execute(users.where(JobRow.dataset_id == dataset_id)).all():
                raise Conflict(
                    f"`{dataset.name}` is needed by the training runs of "
                    f"{listing(sorted({job.name for job in jobs}))} (ids {listing(job.id for job in jobs)}). "
                    "Delete those first."
                )
            session.delete(dataset)
        return dataset
