"""Defines a replica: one of several trainers that each take a share of every batch, with equal weights."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from engine.backends.mesh import Mesh
from engine.core.graph import Share
from engine.core.session import Compiled
from engine.kernels.dtypes import is_float
from engine.train.batch_order import BatchShape
from engine.train.data_parallel import GradientBucket, SplitStep, share_of, trace_shared
from engine.train.timing import Timing, timing_of
from engine.train.trainer import Trainer

MIN_SHORT_SHARE = 2  # Batch norm takes no statistics of one row, and all must do the same.


@dataclass
class _Step:
    filling: Compiled
    all_reduce: Callable[[], None]
    updating: Compiled
    seconds_between: float = 0.0

    def __call__(self, times: int) -> None:
        for _ in range(times):
            self.filling.run()
            start = time.perf_counter()
            self.all_reduce()
            if self.filling.timed_runs:  # The first time, it waits for the others to compile.
                self.seconds_between += time.perf_counter() - start
            self.updating.run()


class Replica(Trainer):
    """Every replica of a mesh must have the same settings and state, take the same steps, and observe alike.

    Batch norm standardises each share by itself. Its running statistics are the mean over the replicas.
    """

    def __init__(self, mesh: Mesh, *arguments: Any, **settings: Any) -> None:
        self._mesh, self._replicas = mesh, mesh.size
        super().__init__(*arguments, **settings)
        memory = self._session.hold_together(self._bucket.whole, self._bucket.starts)
        self._add_up = self._session.backend.summing(memory, mesh)

    @cached_property
    def _bucket(self) -> GradientBucket:
        statistics = {
            name: state
            for name, state in self.network.named_states().items()
            if not state.trainable and state not in self._frozen and is_float(state.dtype)
        }
        return GradientBucket(self._graph.updater.params, statistics)

    def _share(self, rows: int, batch_size: int) -> tuple[Share, float]:
        minimum = 1 if rows == batch_size else MIN_SHORT_SHARE
        return share_of(rows, self._mesh.rank, self._mesh.size, minimum=minimum)

    def _own_rows(self) -> dict[int, slice]:
        shares = (self._share(shape.rows, self._batch_size)[0] for shape in self._order.step_counts)
        return {share.whole: slice(share.first, share.first + share.rows) for share in shares}

    def _phases(self, shape: BatchShape, batch_size: int) -> SplitStep:
        self._set_training_modes()
        share, weight = self._share(shape.rows, batch_size)
        return trace_shared(self._graph, self._bucket, self._seed, batch_size, share, weight, shape.lengths)

    def _new_runner(self, shape: BatchShape) -> _Step:
        halves = self._phases(shape, self._batch_size)
        # The optimizer's state is placed first, or cuDNN's workspace could take its room.
        updating, filling = (self._session.compile([], effects=half) for half in halves[::-1])
        return _Step(filling, self._add_up, updating)

    def _timing_of(self, shape: BatchShape) -> Timing | None:
        """Returns a timing whose `(replicas)` is the exchange, with the wait for the slowest replica."""
        if not isinstance(step := self._runners.get(shape), _Step):
            return None
        before, after, runs = (
            step.filling.kernel_times(),
            step.updating.kernel_times(),
            step.filling.timed_runs,
        )
        if before is None or after is None:
            return None
        between = ("(replicas)/exchange", step.seconds_between / runs)
        return timing_of(self.network, runs, [*before, between, *after])
