"""Trains with gradient accumulation: a batch runs in micro-batches, whose gradients add up to one update."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from engine.core.graph import Share
from engine.core.session import Compiled
from engine.core.tensor import Tensor
from engine.core.variable import Variable
from engine.train.batch_order import BatchShape
from engine.train.data_parallel import GradientBucket, trace_filling, trace_updating
from engine.train.timing import Timing, timing_of
from engine.train.trainer import Trainer


def micro_batch_sizes(rows: int, max_rows: int) -> dict[int, int]:
    """Returns how many micro-batches of each size hold the rows. They are as few and as even as can be."""
    count = math.ceil(rows / max_rows)
    size, larger = divmod(rows, count)
    return {size + 1: larger, size: count - larger} if larger else {size: count}


@dataclass
class _Step:
    fillings: list[tuple[Compiled, int]]  # each with how often it runs
    all_reduce: Callable[[], None] | None
    updating: Compiled
    seconds_between: float = 0.0

    def __call__(self, times: int) -> None:
        for _ in range(times):
            for filling, count in self.fillings:
                filling.run(None, count)
            if self.all_reduce:
                start = time.perf_counter()
                self.all_reduce()
                if self.fillings[0][0].timed_runs:  # The first time, it waits for the others to compile.
                    self.seconds_between += time.perf_counter() - start
            self.updating.run()


class AccumulatingTrainer(Trainer):
    """Gives the whole batch's update to rounding, with its random numbers, in the memory of a micro-batch.

    As in PyTorch, batch norm standardises each micro-batch by itself, and tracks each as a batch.
    """

    _all_reduce: Callable[[], None] | None = None

    def __init__(self, *arguments: Any, micro_batches: int = 1, **settings: Any) -> None:
        self._micro_batches = micro_batches
        super().__init__(*arguments, **settings)

    @cached_property
    def _bucket(self) -> GradientBucket:
        accumulates = self._micro_batches > 1
        return GradientBucket(
            self._graph.updater.params,
            self._averaged_statistics(),
            accumulates=accumulates,
            parts=self._graph.part_sums,
        )

    def _averaged_statistics(self) -> dict[str, Variable]:
        return {}

    def _share(self, rows: int, batch_size: int) -> tuple[Share, float]:
        """Returns the rows of a batch that this trainer takes, and what they count for."""
        return Share(0, rows, rows), 1.0

    def _sizes(self, rows: int, batch_size: int) -> dict[int, int]:
        own = self._share(rows, batch_size)[0].rows
        return micro_batch_sizes(own, self._rows_at_once(batch_size) if self._micro_batches > 1 else own)

    def _phases(self, shape: BatchShape, batch_size: int) -> Sequence[list[Tensor]]:
        """Returns the assignments for each size of micro-batch, and then those of the update."""
        self._set_training_modes()
        graph, bucket, seed = self._graph, self._bucket, self._seed
        share, weight = self._share(shape.rows, batch_size)
        fillings = [
            trace_filling(
                graph,
                bucket,
                seed,
                batch_size,
                share._replace(rows=rows),
                weight * (rows / share.rows),
                shape.lengths,
            )
            for rows in self._sizes(shape.rows, batch_size)
        ]
        updating = trace_updating(graph, bucket, seed, fillings[0].places, shape.rows)
        return [*(each.assignments for each in fillings), updating]

    def _new_runner(self, shape: BatchShape) -> _Step:
        *fillings, update = self._phases(shape, self._batch_size)
        # The optimizer's state is placed first, or cuDNN's workspace could take its room.
        updating = self._session.compile([], effects=update)
        counted = zip(fillings, self._sizes(shape.rows, self._batch_size).values(), strict=True)
        compiled = [(self._session.compile([], effects=filling), count) for filling, count in counted]
        return _Step(compiled, self._all_reduce, updating)

    def _timing_of(self, shape: BatchShape) -> Timing | None:
        """Returns a timing whose `(replicas)` is any exchange, with the wait for the slowest replica."""
        if not isinstance(step := self._runners.get(shape), _Step):
            return None
        runs, kernels = step.updating.timed_runs, []
        for compiled, count in (*step.fillings, (step.updating, 1)):
            if (times := compiled.kernel_times()) is None:
                return None
            kernels += [(label, count * seconds) for label, seconds in times]
        if step.all_reduce:
            kernels.append(("(replicas)/exchange", step.seconds_between / runs))
        return timing_of(self.network, runs, kernels)
