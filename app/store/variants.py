"""Stores each checkpoint's int8 variant. Its file lies among the checkpoint's tensors, and goes with them."""

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from app.store.checkpoints import add_tensors
from app.store.chunks import Chunks, Lease
from app.store.database import Database, require, urgent
from app.store.queues import TaskRows
from app.store.tables import ACTIVE, CheckpointRow, Json, Part, Status, TensorChunkRow, TensorRow, VariantRow


class Variants(TaskRows[VariantRow]):
    def __init__(self, database: Database, chunks: Chunks) -> None:
        super().__init__(database, VariantRow, ACTIVE)
        self._chunks = chunks

    def of(self, checkpoint_id: int) -> VariantRow | None:
        with self._database.read() as session:
            return session.scalar(select(VariantRow).filter_by(checkpoint_id=checkpoint_id))

    def replace(self, variant: VariantRow) -> None:
        """Adds a variant in place of any that its checkpoint has."""
        with self._database.write() as session:
            require(session, CheckpointRow, variant.checkpoint_id)
            hashes = _remove(session, variant.checkpoint_id)
            session.add(variant)
        self._chunks.discard(hashes)

    def note_progress(self, row_id: int, share: float) -> None:
        """Records a share, or raises `NotFound` to end the task of a variant whose checkpoint is gone."""
        self.get(row_id)
        super().note_progress(row_id, share)

    def publish(self, variant_id: int, lease: Lease, comparison: Json) -> None:
        """Stores the file together with its scores, so that neither is ever there without the other."""
        with self._database.write() as session:
            variant = require(session, VariantRow, variant_id)
            variant.status, variant.progress, variant.comparison = Status.SUCCEEDED, 1.0, comparison
            add_tensors(session, variant.checkpoint_id, lease.tensors)

    @urgent
    def delete(self, checkpoint_id: int) -> None:
        with self._database.write() as session:
            hashes = _remove(session, checkpoint_id)
        self._chunks.discard(hashes)


def _remove(session: Session, checkpoint_id: int) -> list[str]:
    """Deletes a checkpoint's variant, and returns the hashes to release once that is committed."""
    is_file = (TensorRow.checkpoint_id == checkpoint_id) & (TensorRow.part == Part.INT8)
    hashes = list(session.scalars(select(TensorChunkRow.hash).join(TensorRow).where(is_file)))
    session.execute(delete(TensorRow).where(is_file))
    session.execute(delete(VariantRow).filter_by(checkpoint_id=checkpoint_id))
    return hashes
