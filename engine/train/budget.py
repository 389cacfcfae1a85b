"""Whether a step fits a device's memory, told from its plan before any of that is taken."""

import math
from collections.abc import Callable

from engine.core.session import Planned
from engine.errors import EngineError
from engine.kernels.plan import Target
from engine.train.step import StepGraph

BATCHES_STREAMED = 2  # the least data that the device must hold


def step_bytes(graph: StepGraph, target: Target, rows: int, replicas: int = 1) -> int:
    """For one replica: the arena, the weights and the optimizer's state, but not the data."""
    share = math.ceil(rows / replicas)
    planned = Planned(target, [], effects=graph.trace(0, share, rows).assignments)
    exchanged = sum(param.nbytes for param in graph.updater.params.values()) if replicas > 1 else 0
    data = set(graph.data)
    kept = (buffer for buffer in planned.plan.externals if planned.variables.get(buffer) not in data)
    return planned.plan.arena_bytes + exchanged + sum(buffer.nbytes for buffer in kept)


def room_for_data(
    graph: StepGraph, target: Target, batch_size: int, row_bytes: int, free: float, replicas: int = 1
) -> float:
    """Refuses a batch size that does not fit, with one that does."""

    def needed(rows: int) -> int:
        return step_bytes(graph, target, rows, replicas) + BATCHES_STREAMED * rows * row_bytes

    if (asked := needed(batch_size)) <= free:
        return free - asked + BATCHES_STREAMED * batch_size * row_bytes
    fitting = _fitting(needed, batch_size, asked, free)
    advice = f"A `batch_size` of {fitting:,} fits." if fitting else "No batch size fits: use a smaller model."
    raise EngineError(
        f"A step of {batch_size:,} rows needs {asked / 2**20:,.0f} MB of the GPU's memory, "
        f"and {max(0, free) / 2**20:,.0f} MB are free for it. {advice}"
    )


def _fitting(needed: Callable[[int], int], rows: int, asked: int, free: float) -> int:
    """Memory grows about in line with the rows, and each guess is planned before it is given."""
    least = min(2, rows)  # Batch norm cannot take one.
    if (base := needed(least)) > free:
        return 0
    while asked > free:
        rows = min(rows - 1, least + int((free - base) / (asked - base) * (rows - least)))
        asked = needed(rows)
    return rows
