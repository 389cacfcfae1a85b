"""Tells from a job's plans whether it fits a device's memory, before any of that is taken."""

import math
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from engine.core.session import ArenaTooLarge, Planned
from engine.core.variable import Variable
from engine.errors import EngineError
from engine.kernels.plan import Target
from engine.train.batch_order import BatchShape
from engine.train.step import StepGraph

BATCHES_STREAMED = 2  # the least data that the device must hold
MIN_ROWS = 2  # Batch norm cannot take one.
SMALL_ARENA_BYTES = 2**26  # A plan may take so much beside the step's arena.


class MemoryNeeds(NamedTuple):
    """Holds the memory of plans that take turns in one arena, without the data."""

    arena_bytes: int
    state_bytes: int

    @classmethod
    def of(cls, plans: Sequence[Planned], data: Collection[Variable]) -> "MemoryNeeds":
        variables = {variable for each in plans for variable in each.variables.values()} - set(data)
        constants = sum(buffer.nbytes for each in plans for buffer in each.constants)
        arena_bytes = max(each.plan.arena_bytes for each in plans)
        return cls(arena_bytes, constants + sum(variable.nbytes for variable in variables))


def step_bytes(graph: StepGraph, target: Target, rows: int, shares: int = 1) -> int:
    """Returns the arena, weights and optimizer's state for one of a batch's `shares`, with no trainer."""
    trace = graph.trace(0, BatchShape(math.ceil(rows / shares)), rows)
    planned = Planned(target, [], effects=trace.assignments)
    summed = sum(param.nbytes for param in graph.updater.params.values()) if shares > 1 else 0
    return sum(MemoryNeeds.of([planned], graph.source.tables)) + summed


def admit(
    needs_for: Callable[[int], MemoryNeeds], batch_size: int, row_bytes: int, free: float
) -> MemoryNeeds:
    """Returns what a batch size needs. One that does not fit is refused, with one that does."""

    def needed(rows: int, needs: MemoryNeeds | None = None) -> int:
        return sum(needs or needs_for(rows)) + BATCHES_STREAMED * rows * row_bytes

    if (asked := needed(batch_size, needs := needs_for(batch_size))) <= free:
        return needs
    fitting = _fitting(needed, batch_size, asked, free)
    advice = (
        f"A `batch_size` of {fitting:,} fits. Or keep it, and raise `micro_batches`."
        if fitting
        else "No batch size fits: use a smaller model."
    )
    raise EngineError(
        f"A step of {batch_size:,} rows needs {asked / 2**20:,.0f} MB of the GPU's memory, "
        f"and {max(0, free) / 2**20:,.0f} MB are free for it. {advice}"
    )


def arena_limit(arena_bytes: float, rows: int) -> float:
    """Returns what a plan beside the step may need. On the fewest rows it was budgeted with the step."""
    return max(arena_bytes, SMALL_ARENA_BYTES) if rows > MIN_ROWS else math.inf


def halve_to_fit(rows: int, compile_for: Callable[[int], object]) -> int:
    """Returns the first number of rows whose plan keeps within its `arena_limit`."""
    while True:
        with suppress(ArenaTooLarge):
            compile_for(rows)
            return rows
        rows = max(MIN_ROWS, rows // 2)


def _fitting(needed: Callable[[int], int], rows: int, asked: int, free: float) -> int:
    """Returns a batch size that fits. It guesses that memory is linear in the rows, and plans each guess."""
    minimum = min(MIN_ROWS, rows)
    if (base := needed(minimum)) > free:
        return 0
    while asked > free:
        rows = min(rows - 1, minimum + int((free - base) / (asked - base) * (rows - minimum)))
        asked = needed(rows)
    return rows
