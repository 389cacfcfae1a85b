"""Defines a replica: one of several trainers that each take a share of every batch, with equal weights."""

from typing import Any

from engine.backends.mesh import Mesh
from engine.core.graph import Share
from engine.core.variable import Variable
from engine.kernels.dtypes import is_float
from engine.train.accumulation import AccumulatingTrainer
from engine.train.data_parallel import share_of

MIN_SHORT_SHARE = 2  # Batch norm takes no statistics of one row, and all must do the same.


class Replica(AccumulatingTrainer):
    """Every replica of a mesh must have the same settings and state, take the same steps, and observe alike.

    Batch norm standardises each share by itself. Its running statistics are the mean over the replicas.
    """

    def __init__(self, mesh: Mesh, *arguments: Any, **settings: Any) -> None:
        self._mesh, self._replicas = mesh, mesh.size
        super().__init__(*arguments, **settings)
        memory = self._session.hold_together(self._bucket.whole, self._bucket.starts)
        self._all_reduce = self._session.backend.summing(memory, mesh)

    def _averaged_statistics(self) -> dict[str, Variable]:
        return {
            name: state
            for name, state in self.network.named_states().items()
            if not state.trainable and state not in self._frozen and is_float(state.dtype)
        }

    def _share(self, rows: int, batch_size: int) -> tuple[Share, float]:
        minimum = 1 if rows == batch_size else MIN_SHORT_SHARE
        return share_of(rows, self._mesh.rank, self._mesh.size, minimum=minimum)

    def _own_rows(self) -> dict[int, slice]:
        shares = (self._share(shape.rows, self._batch_size)[0] for shape in self._order.step_counts)
        return {share.whole: slice(share.first, share.first + share.rows) for share in shares}
