"""Stores checkpoints, which are lists of tensors whose chunks are already written."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from sqlalchemy import bindparam, func, insert, select
from sqlalchemy.orm import Session, undefer

from app.common.schema import MAX_ID
from app.errors import Conflict, NotFound, listing
from app.store.chunks import Chunks, Lease, StoredTensor
from app.store.database import Database, RowPage, newest_first, require, urgent
from app.store.models import SavedModel, add_model, model_at
from app.store.names import give_name, holder_of
from app.store.tables import (
    ACTIVE,
    BACKBONE,
    UNFINISHED,
    CheckpointRow,
    EvaluationRow,
    JobRow,
    Json,
    ModelRow,
    NameHistoryRow,
    Part,
    SweepRow,
    TensorChunkRow,
    TensorRow,
)

_MAX_COMPARED_TENSORS = 10_000  # SQLite takes only so many parameters.
_COMPUTED = ["init_report", "members", "names"]
WAS_NEVER_NAMED = CheckpointRow.id.not_in(select(NameHistoryRow.checkpoint_id))

# Made once: they run for each prediction and each epoch, and making a query takes longer than running it.
_BY_ID = select(CheckpointRow.id).filter_by(id=bindparam("key"))
_BY_NAME = select(CheckpointRow.id).filter_by(name=bindparam("key"))
_THRESHOLD = select(CheckpointRow.threshold).filter_by(id=bindparam("key"))
_LINKS = select(TensorChunkRow).join(TensorRow).where(TensorRow.checkpoint_id == bindparam("key"))
_HASHES = _LINKS.with_only_columns(TensorChunkRow.hash)
_TENSOR_IDS = select(TensorRow.id).filter_by(checkpoint_id=bindparam("key")).order_by(TensorRow.id)
_USERS = {
    "sweeps {}, whose trials start from it. Let them finish, or cancel them.": select(SweepRow.id)
    .filter_by(init_checkpoint_id=bindparam("key"))
    .where(SweepRow.status.in_(UNFINISHED)),
    "jobs {}, which start from it. Let them finish an epoch, or cancel them.": select(JobRow.id)
    .filter_by(init_checkpoint_id=bindparam("key"), last_checkpoint_id=None)
    .where(JobRow.status.in_(UNFINISHED)),
    "evaluations {}, which have not ended. Let them finish, or delete them.": select(EvaluationRow.id)
    .filter_by(checkpoint_id=bindparam("key"))
    .where(EvaluationRow.status.in_(ACTIVE))
    .order_by(EvaluationRow.id),
}


class Checkpoints:
    def __init__(self, database: Database, chunks: Chunks) -> None:
        self._database = database
        self._chunks = chunks

    def get(self, ref: int | str) -> CheckpointRow:
        """Returns the checkpoint with this id or name, and loads its recipe."""
        with self._database.read() as session:
            checkpoint = _find(session, ref)
            session.refresh(checkpoint, ["recipe", "settings"])
            return checkpoint

    def id_of(self, ref: int | str) -> int:
        """Returns a checkpoint's id without reading its recipe, which may hold a whole vocabulary."""
        with self._database.read() as session:
            return _id_of(session, ref)

    def threshold_of(self, checkpoint_id: int) -> float | None:
        with self._database.read() as session:
            return session.connection().scalar(_THRESHOLD, {"key": checkpoint_id})

    def of_backbone(self, backbone: str) -> CheckpointRow | None:
        """Finds a backbone's checkpoint by a note in its recipe, since any other may take its name."""
        is_marked = CheckpointRow.recipe[BACKBONE].as_string() == backbone
        with self._database.read() as session:
            return session.scalar(select(CheckpointRow).filter_by(job_id=None).where(is_marked))

    def with_tensors(self, tensors: Sequence[StoredTensor]) -> CheckpointRow | None:
        """Returns the oldest checkpoint whose weights begin with the same bytes as each of these."""
        hashes = list({digest for tensor in tensors for digest in tensor.hashes[:1]})[:_MAX_COMPARED_TENSORS]
        matching = (
            select(TensorRow.checkpoint_id)
            .filter_by(part=Part.WEIGHTS)
            .join(TensorChunkRow)
            .where(TensorChunkRow.hash.in_(hashes))
            .group_by(TensorRow.checkpoint_id)
            .having(func.count(TensorChunkRow.hash.distinct()) == len(hashes))
        )
        query = select(CheckpointRow).where(CheckpointRow.id.in_(matching)).order_by(CheckpointRow.id)
        with self._database.read() as session:
            return session.scalar(query.options(undefer(CheckpointRow.recipe)).limit(1))

    def page(
        self,
        filters: dict[str, int],
        limit: int,
        offset: int,
        *,
        search: str = "",
        named: bool | None = None,
        unnamed_trials: bool = True,
    ) -> RowPage[CheckpointRow]:
        query = select(CheckpointRow).filter_by(**filters)
        if named is not None:
            query = query.where(CheckpointRow.name.is_not(None) if named else CheckpointRow.name.is_(None))
        if not unnamed_trials:
            trials = select(JobRow.id).where(JobRow.sweep_id.is_not(None))
            theirs = select(CheckpointRow.id).where(CheckpointRow.job_id.in_(trials)).correlate(None)
            query = query.where(~WAS_NEVER_NAMED | CheckpointRow.id.not_in(theirs))
        if search:
            models = select(ModelRow.id).where(ModelRow.name.icontains(search, autoescape=True))
            is_called = CheckpointRow.name.is_not(None) & CheckpointRow.name.icontains(
                search, autoescape=True
            )
            query = query.where(is_called | CheckpointRow.model_id.in_(models))
        with self._database.read() as session:
            return newest_first(session, CheckpointRow, query, limit, offset)

    def tensors(self, checkpoint_id: int) -> list[StoredTensor]:
        with self._database.read() as session:
            require(session, CheckpointRow, checkpoint_id)
            hashes = defaultdict(list)
            for link in session.scalars(_LINKS.order_by(TensorChunkRow.position), {"key": checkpoint_id}):
                hashes[link.tensor_id].append(link.hash)
            rows = select(TensorRow).filter_by(checkpoint_id=checkpoint_id).order_by(TensorRow.id)
            return [
                StoredTensor(
                    row.part, row.name, tuple(row.shape), row.dtype, row.trainable, (*hashes[row.id],)
                )
                for row in session.scalars(rows)
            ]

    def weights(self, checkpoint_id: int) -> list[StoredTensor]:
        return [tensor for tensor in self.tensors(checkpoint_id) if tensor.part == Part.WEIGHTS]

    def open(self, checkpoint_id: int) -> Lease:
        """Returns a lease on the tensors, which stay readable even if the checkpoint is deleted."""
        return self._chunks.lease(lambda: self.tensors(checkpoint_id))

    def add(
        self, model: SavedModel, recipe: Json, lease: Lease, name: str | None, move: bool
    ) -> CheckpointRow:
        with self._database.write() as session:
            model_at(session, model.id)
            checkpoint = CheckpointRow(model_id=model.id, model_version=model.version, recipe=recipe)
            publish(session, checkpoint, lease.tensors)
            give_name(session, checkpoint, name, move)
            session.refresh(checkpoint, _COMPUTED)
        return checkpoint

    def add_with_model(
        self,
        model_name: str,
        graph: Json,
        recipe: Json,
        lease: Lease,
        metrics: Json | None = None,
        job: Json | None = None,
    ) -> tuple[SavedModel, CheckpointRow]:
        with self._database.write() as session:
            model = add_model(session, model_name, graph, job)
            checkpoint = CheckpointRow(
                model_id=model.id, model_version=model.version, recipe=recipe, metrics=metrics or {}
            )
            publish(session, checkpoint, lease.tensors)
            session.refresh(checkpoint, _COMPUTED)
        return model, checkpoint

    def add_backbone(self, backbone: str, title: str, graph: Json, recipe: Json, lease: Lease) -> None:
        """Adds a backbone's model and its checkpoint, which takes the backbone's name if that is free."""
        with self._database.write() as session:
            model = add_model(session, title, graph)
            checkpoint = CheckpointRow(
                model_id=model.id,
                model_version=model.version,
                recipe=recipe | {BACKBONE: backbone},
            )
            publish(session, checkpoint, lease.tensors)
            if not holder_of(session, backbone):
                give_name(session, checkpoint, backbone, move=False)

    def rename(self, ref: int | str, name: str | None, move: bool) -> CheckpointRow:
        with self._database.write() as session:
            checkpoint = _find(session, ref)
            give_name(session, checkpoint, name, move)
            session.refresh(checkpoint, _COMPUTED)
        return checkpoint

    def set_threshold(self, checkpoint_id: int, threshold: float | None) -> CheckpointRow:
        with self._database.write() as session:
            checkpoint = require(session, CheckpointRow, checkpoint_id)
            checkpoint.threshold = threshold
            session.flush()
            session.refresh(checkpoint, _COMPUTED)
        return checkpoint

    @urgent
    def delete(self, ref: int | str) -> None:
        with self._database.write() as session:
            checkpoint = _find(session, ref)
            job = session.get(JobRow, checkpoint.job_id) if checkpoint.job_id else None
            if job and checkpoint.id in (job.last_checkpoint_id, job.best_checkpoint_id):
                _detach(job, checkpoint.id)
            hashes = remove(session, checkpoint)
        self._chunks.discard(hashes)


def publish(session: Session, checkpoint: CheckpointRow, tensors: Sequence[StoredTensor]) -> None:
    checkpoint.size = sum(
        math.prod(tensor.shape) * np.dtype(tensor.dtype).itemsize
        for tensor in tensors
        if tensor.part == Part.WEIGHTS
    )
    session.add(checkpoint)
    session.flush()
    add_tensors(session, checkpoint.id, tensors)


def add_tensors(session: Session, checkpoint_id: int, tensors: Sequence[StoredTensor]) -> None:
    if not tensors:
        return
    # Plain rows: a model has hundreds of tensors, and as objects they would go in one by one.
    connection, keys = session.connection(), ("part", "name", "shape", "dtype", "trainable")
    rows = [{"checkpoint_id": checkpoint_id} | {key: getattr(each, key) for key in keys} for each in tensors]
    connection.execute(insert(TensorRow), rows)
    ids = connection.scalars(_TENSOR_IDS, {"key": checkpoint_id}).all()[-len(tensors) :]
    links = [
        {"tensor_id": tensor_id, "position": position, "hash": digest}
        for tensor_id, tensor in zip(ids, tensors, strict=True)
        for position, digest in enumerate(tensor.hashes)
    ]
    if links:
        connection.execute(insert(TensorChunkRow), links)


def remove(session: Session, checkpoint: CheckpointRow) -> list[str]:
    """Deletes a checkpoint, and returns the hashes to release once that is committed."""
    if users := needed_by(session, checkpoint.id):
        raise Conflict(f"Checkpoint {checkpoint.id} is needed by {users}")
    hashes = list(session.connection().scalars(_HASHES, {"key": checkpoint.id}))
    give_name(session, checkpoint, None, move=False)
    session.delete(checkpoint)
    return hashes


def needed_by(session: Session, checkpoint_id: int) -> str | None:
    """Returns the end of a message that names the unfinished work that needs a checkpoint, if any does."""
    for message, query in _USERS.items():
        if ids := session.scalars(query, {"key": checkpoint_id}).all():
            return message.format(listing(ids))
    return None


def _find(session: Session, ref: int | str) -> CheckpointRow:
    return require(session, CheckpointRow, _id_of(session, ref))


def _id_of(session: Session, ref: int | str) -> int:
    text = str(ref)
    is_id = text.isascii() and text.isdigit() and len(text) < len(str(MAX_ID))
    query, key = (_BY_ID, int(text)) if is_id else (_BY_NAME, text)
    if (found := session.connection().scalar(query, {"key": key})) is None:
        raise NotFound(f"There is no checkpoint {key if is_id else f'named `{key}`'}.")
    return found


def _detach(job: JobRow, checkpoint_id: int) -> None:
    if job.status in UNFINISHED:
        raise Conflict(
            f"Checkpoint {checkpoint_id} is needed by job {job.id}, which is {job.status}. "
            "Let it finish, or cancel it."
        )
    if job.last_checkpoint_id == checkpoint_id:
        job.last_checkpoint_id = None
    if job.best_checkpoint_id == checkpoint_id:
        job.best_checkpoint_id = None
