"""Reads what a reply shows of a job in one statement, since clients ask for it more than for all else."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Label, bindparam, select

from app.errors import NotFound
from app.store.database import Database, RowPage, page
from app.store.tables import CheckpointRow, DatasetRow, JobRow, Json, MetricsRow, ModelRow

_COLUMNS = [column for column in JobRow.__table__.columns if column.name != "recipe"]
_REFERENCES = ("model_id", "dataset_id", "best_checkpoint_id", "last_checkpoint_id")


def _context(model_id: Any, dataset_id: Any, best_id: Any, last_id: Any) -> list[Label[Any]]:
    """Returns the subqueries for a job's names, and for the epochs of its best and last checkpoints."""
    # The epoch's own metrics, as without validation the best is the last, which may be within the next epoch.
    same_epoch = (MetricsRow.job_id == CheckpointRow.job_id) & (MetricsRow.epoch == CheckpointRow.epoch)
    return [
        select(ModelRow.name).where(ModelRow.id == model_id).label("model_name"),
        select(DatasetRow.name).where(DatasetRow.id == dataset_id).label("dataset_name"),
        *(
            select(column).where(same_epoch, CheckpointRow.id == checkpoint_id).label(f"{which}_{column.key}")
            for which, checkpoint_id in (("best", best_id), ("last", last_id))
            for column in (MetricsRow.epoch, MetricsRow.metrics)
        ),
    ]


_VIEWS = select(*_COLUMNS, *_context(*(getattr(JobRow, name) for name in _REFERENCES)))
_ONE = _VIEWS.where(JobRow.id == bindparam("id"))
_SOME = _VIEWS.where(JobRow.id.in_(bindparam("ids", expanding=True))).order_by(JobRow.id.desc())
_CONTEXT = select(*_context(*map(bindparam, _REFERENCES)))


class JobViews:
    """A view has a job's columns, `model_name`, `dataset_name`, `best_metrics` and `last_metrics`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, job_id: int) -> Json:
        if (found := self._database.first(_ONE, {"id": job_id})) is None:
            raise NotFound(f"There is no job {job_id}.")
        return _view(found._asdict())

    def of(self, job: JobRow) -> Json:
        """Returns the view of a job as it was when this row was read."""
        own = {column.name: getattr(job, column.name) for column in _COLUMNS}
        context = self._database.first(_CONTEXT, {name: own[name] for name in _REFERENCES})
        assert context is not None
        return _view(own | context._asdict())

    def page(self, filters: Mapping[str, object], limit: int, offset: int) -> RowPage[Json]:
        with self._database.read() as session:
            ids = page(
                session, select(JobRow.id).filter_by(**filters).order_by(JobRow.id.desc()), limit, offset
            )
            rows = session.connection().execute(_SOME, {"ids": ids.items}).all()
        return RowPage([_view(row._asdict()) for row in rows], ids.total)


def _view(found: Json) -> Json:
    for which in ("best", "last"):
        epoch, metrics = found.pop(f"{which}_epoch"), found[f"{which}_metrics"]
        found[f"{which}_metrics"] = {} if epoch is None else {"epoch": epoch, **metrics}
    return found | {name: found[name] or "" for name in ("model_name", "dataset_name")}
