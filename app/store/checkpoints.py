"""Checkpoints: named lists of tensors whose chunks are already written."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from sqlalchemy import Select, insert, select
from sqlalchemy.orm import Session

from app.errors import Conflict, NotFound, listing
from app.schema import LARGEST_ID
from app.store.chunks import Chunks, Lease, StoredTensor
from app.store.database import Database, Slice, page, require
from app.store.models import SavedModel, add_model, model_at
from app.store.tables import (
    UNFINISHED,
    CheckpointRow,
    JobRow,
    Json,
    ModelRow,
    Part,
    TensorChunkRow,
    TensorRow,
)


class Checkpoints:
    def __init__(self, database: Database, chunks: Chunks) -> None:
        self._database = database
        self._chunks = chunks

    def get(self, ref: int | str) -> CheckpointRow:
        """Find by id or by name."""
        with self._database.read() as session:
            return _find(session, ref)

    def page(
        self, filters: dict[str, int], limit: int, offset: int, *, search: str = "", named: bool | None = None
    ) -> Slice[CheckpointRow]:
        query = select(CheckpointRow).filter_by(**filters).order_by(CheckpointRow.id.desc())
        if named is not None:
            query = query.where(CheckpointRow.name.is_not(None) if named else CheckpointRow.name.is_(None))
        if search:
            models = select(ModelRow.id).where(ModelRow.name.icontains(search, autoescape=True))
            is_called = CheckpointRow.name.icontains(search, autoescape=True)
            query = query.where(is_called | CheckpointRow.model_id.in_(models))
        with self._database.read() as session:
            return page(session, query, limit, offset)

    def tensors(self, checkpoint_id: int) -> list[StoredTensor]:
        with self._database.read() as session:
            require(session, CheckpointRow, checkpoint_id)
            hashes = defaultdict(list)
            for link in session.scalars(_links(checkpoint_id).order_by(TensorChunkRow.position)):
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
        """The tensors, readable to the end even if the checkpoint is deleted meanwhile."""
        return self._chunks.lease(lambda: self.tensors(checkpoint_id))

    def add(
        self, model: SavedModel, recipe: Json, lease: Lease, name: str | None, move: bool
    ) -> CheckpointRow:
        with self._database.write() as session:
            model_at(session, model.id)
            checkpoint = CheckpointRow(model_id=model.id, model_version=model.version, recipe=recipe)
            publish(session, checkpoint, lease.tensors)
            _give_name(session, checkpoint, name, move)
        return checkpoint

    def add_with_model(
        self, model_name: str, graph: Json, recipe: Json, lease: Lease
    ) -> tuple[SavedModel, CheckpointRow]:
        with self._database.write() as session:
            model = add_model(session, model_name, graph)
            checkpoint = CheckpointRow(model_id=model.id, model_version=model.version, recipe=recipe)
            publish(session, checkpoint, lease.tensors)
        return model, checkpoint

    def rename(self, ref: int | str, name: str | None, move: bool) -> CheckpointRow:
        with self._database.write() as session:
            checkpoint = _find(session, ref)
            _give_name(session, checkpoint, name, move)
        return checkpoint

    def delete(self, ref: int | str) -> None:
        with self._database.write() as session:
            checkpoint = _find(session, ref)
            job = session.get(JobRow, checkpoint.job_id) if checkpoint.job_id else None
            if job and checkpoint.id in (job.last_checkpoint_id, job.best_checkpoint_id):
                _detach(job, checkpoint.id)
            hashes = remove(session, checkpoint)
        self._chunks.release(hashes)
        self._chunks.shrink()


def publish(session: Session, checkpoint: CheckpointRow, tensors: Sequence[StoredTensor]) -> None:
    checkpoint.size = sum(
        math.prod(tensor.shape) * np.dtype(tensor.dtype).itemsize
        for tensor in tensors
        if tensor.part == Part.WEIGHTS
    )
    session.add(checkpoint)
    session.flush()
    rows = [
        TensorRow(
            checkpoint_id=checkpoint.id,
            part=tensor.part,
            name=tensor.name,
            shape=list(tensor.shape),
            dtype=tensor.dtype,
            trainable=tensor.trainable,
        )
        for tensor in tensors
    ]
    session.add_all(rows)
    session.flush()
    links = [
        {"tensor_id": row.id, "position": position, "hash": digest}
        for row, tensor in zip(rows, tensors, strict=True)
        for position, digest in enumerate(tensor.hashes)
    ]
    if links:
        session.execute(insert(TensorChunkRow), links)


def remove(session: Session, checkpoint: CheckpointRow) -> list[str]:
    """Delete a checkpoint. Gives the hashes to release once that is committed."""
    if jobs := jobs_starting_from(session, checkpoint.id):
        raise Conflict(
            f"Checkpoint {checkpoint.id} is needed by jobs {listing(jobs)}, which start from it. "
            "Let them finish an epoch, or cancel them."
        )
    hashes = [link.hash for link in session.scalars(_links(checkpoint.id))]
    session.delete(checkpoint)
    return hashes


def jobs_starting_from(session: Session, checkpoint_id: int) -> Sequence[int]:
    """Unfinished jobs that have no checkpoint of their own yet."""
    query = select(JobRow.id).filter_by(init_checkpoint_id=checkpoint_id, last_checkpoint_id=None)
    return session.scalars(query.where(JobRow.status.in_(UNFINISHED))).all()


def _links(checkpoint_id: int) -> Select[TensorChunkRow]:
    return select(TensorChunkRow).join(TensorRow).where(TensorRow.checkpoint_id == checkpoint_id)


def _named(session: Session, name: str) -> CheckpointRow | None:
    return session.scalar(select(CheckpointRow).filter_by(name=name))


def _find(session: Session, ref: int | str) -> CheckpointRow:
    text = str(ref)
    if text.isascii() and text.isdigit() and len(text) < len(str(LARGEST_ID)):
        return require(session, CheckpointRow, int(text))
    if (checkpoint := _named(session, text)) is None:
        raise NotFound(f"There is no checkpoint named `{text}`.")
    return checkpoint


def _give_name(session: Session, checkpoint: CheckpointRow, name: str | None, move: bool) -> None:
    holder = None if name is None else _named(session, name)
    if holder is not None and holder is not checkpoint:
        if not move:
            raise Conflict(
                f"Checkpoint {holder.id} is already named `{name}`. Choose another name, or send "
                "`move: true` to take it over."
            )
        holder.name = None
        session.flush()
    checkpoint.name = name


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
