"""Stores models and their versions. A version is never changed, but old ones are thinned out."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from app.errors import Conflict, NotFound, listing
from app.store.database import Database, RowPage, page, require, urgent
from app.store.tables import CheckpointRow, EvaluationRow, JobRow, Json, ModelRow, SweepRow, VersionRow
from app.store.version_retention import NEWEST_KEPT, superseded


@dataclass(frozen=True)
class SavedModel:
    """Holds a model at one of its versions."""

    id: int
    name: str
    version: int
    graph: Json
    job: Json | None
    created_at: str
    updated_at: str


class Models:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, name: str, graph: Json) -> SavedModel:
        with self._database.write() as session:
            return add_model(session, name, graph)

    def get(self, model_id: int, version: int | None = None) -> SavedModel:
        with self._database.read() as session:
            return model_at(session, model_id, version)

    def page(self, limit: int, offset: int) -> RowPage[SavedModel]:
        with self._database.read() as session:
            found = page(session, select(ModelRow).order_by(ModelRow.id.desc()), limit, offset)
            return RowPage([model_at(session, row.id) for row in found.items], found.total)

    def briefs(self) -> list[Json]:
        """Returns each model's id, name, layer count, last edit and latest job, the newest first."""
        latest = (
            select(func.max(JobRow.id)).filter_by(model_id=ModelRow.id).correlate(ModelRow).scalar_subquery()
        )
        layers = func.coalesce(func.json_array_length(VersionRow.graph, "$.layers"), 0)
        query = (
            select(
                ModelRow.id,
                ModelRow.name,
                layers.label("layers"),
                VersionRow.created_at.label("updated_at"),
                JobRow.id.label("job_id"),
                JobRow.status.label("job_status"),
            )
            .select_from(ModelRow)
            .join(VersionRow, (VersionRow.model_id == ModelRow.id) & (VersionRow.version == ModelRow.version))
            .outerjoin(JobRow, JobRow.id == latest)
            .order_by(ModelRow.id.desc())
        )
        with self._database.read() as session:
            return [dict(row) for row in session.execute(query).mappings()]

    def versions(self, model_id: int, limit: int, offset: int) -> RowPage[VersionRow]:
        query = select(VersionRow).filter_by(model_id=model_id).order_by(VersionRow.version.desc())
        with self._database.read() as session:
            require(session, ModelRow, model_id)
            return page(session, query, limit, offset)

    def replace(self, model_id: int, graph: Json, version: int, name: str | None) -> SavedModel:
        """Saves a new version, if `version` is still the current one."""
        with self._database.write() as session:
            model = require(session, ModelRow, model_id)
            if model.version != version:
                raise Conflict(
                    f"Model {model_id} is at version {model.version}, but this change is to version "
                    f"{version}. Load it again, then repeat the change."
                )
            model.name = name or model.name
            return _add_version(session, model, graph)

    def edit(self, model_id: int, change: Callable[[Json], Json]) -> SavedModel:
        """Saves `change(current graph)` as a new version, with no other edit in between."""
        with self._database.write() as session:
            graph = change(model_at(session, model_id).graph)
            return _add_version(session, require(session, ModelRow, model_id), graph)

    def set_aside(self, model_id: int, graph: Json) -> tuple[int, SavedModel]:
        """Keeps `graph` in the history for good, and returns its version and the unchanged model."""
        query = select(VersionRow).filter_by(model_id=model_id, set_aside=True)
        with self._database.write() as session:
            model = require(session, ModelRow, model_id)
            current = session.get_one(VersionRow, (model_id, model.version))
            kept = next((row for row in (current, *session.scalars(query)) if row.graph == graph), None)
            if kept is not None:
                kept.set_aside = True
                return kept.version, model_at(session, model_id)
            version = model.version = model.version + 1
            session.add(VersionRow(model_id=model_id, version=version, graph=graph, set_aside=True))
            # The highest version is always the current one.
            return version, _add_version(session, model, current.graph)

    @urgent
    def delete(self, model_id: int) -> None:
        with self._database.write() as session:
            model = require(session, ModelRow, model_id)
            for table in (SweepRow, JobRow, CheckpointRow, EvaluationRow):
                if users := session.scalars(select(table.id).filter_by(model_id=model_id)).all():
                    raise Conflict(
                        f"Model {model_id} is needed by {table.__tablename__} {listing(users)}. "
                        "Delete those first, or add `?cascade=true` to delete them with it."
                    )
            session.delete(model)
        self._database.shrink()


def add_model(session: Session, name: str, graph: Json, job: Json | None = None) -> SavedModel:
    model = ModelRow(name=name, version=0, job=job)
    session.add(model)
    session.flush()
    return _add_version(session, model, graph)


def model_at(session: Session, model_id: int, version: int | None = None) -> SavedModel:
    model = require(session, ModelRow, model_id)
    saved = session.get(VersionRow, (model_id, model.version if version is None else version))
    if saved is None:
        if version is not None and 0 < version < model.version:
            raise NotFound(
                f"Version {version} of model {model_id} was old and unused, and is no longer kept."
            )
        raise NotFound(f"Model {model_id} has no version {version}; its latest is {model.version}.")
    job = model.job and {"model_id": model.id, **model.job}
    return SavedModel(
        model.id, model.name, saved.version, saved.graph, job, model.created_at, saved.created_at
    )


def _add_version(session: Session, model: ModelRow, graph: Json) -> SavedModel:
    model.version += 1
    session.add(VersionRow(model_id=model.id, version=model.version, graph=graph))
    session.flush()
    if model.version > NEWEST_KEPT:
        _thin(session, model.id)
    return model_at(session, model.id)


def _thin(session: Session, model_id: int) -> None:
    saved = session.execute(select(VersionRow.version, VersionRow.created_at).filter_by(model_id=model_id))
    times = {version: datetime.fromisoformat(time) for version, time in saved}
    unwanted = set(superseded(times, datetime.now(UTC)))
    unwanted -= set(session.scalars(select(VersionRow.version).filter_by(model_id=model_id, set_aside=True)))
    for table in (SweepRow, JobRow, CheckpointRow):
        unwanted -= set(session.scalars(select(table.model_version).filter_by(model_id=model_id)))
    for version in unwanted:
        session.execute(delete(VersionRow).filter_by(model_id=model_id, version=version))
