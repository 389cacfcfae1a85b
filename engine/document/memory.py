"""Estimates the memory that each layer takes in training."""

import math
from itertools import takewhile

from engine.document.analysis import Analysis
from engine.document.assembly import Part
from engine.layers.lora import AdapterWeight

_COPIES_IN_TRAINING = 4  # of a parameter: itself, its gradient and Adam's two means
_VALUE_BYTES = 4


def training_bytes(analysis: Analysis, batch_size: int) -> dict[Part, int]:
    """Returns the bytes that each part takes in training, without those of the parts in it."""
    frozen = {inner for part in analysis.parts if part.entry.frozen or part.lora for inner in part.walk()}
    sizes = {part: _parameter_count(analysis, part) for part in analysis.parts}
    learnt = {
        part: _parameter_count(analysis, part, AdapterWeight) if part in frozen else size
        for part, size in sizes.items()
    }
    kept = {part: cost.activation_bytes for part, cost in analysis.tracer.costs.items()}
    # No backward pass reaches a frozen start, so it holds only what one layer reads and writes.
    start = [*takewhile(lambda part: not learnt.get(part), kept)]
    if frozen.intersection(start):
        largest = max(start, key=kept.__getitem__)
        kept |= dict.fromkeys(start, 0) | {largest: 2 * kept[largest]}
    return {
        part: _VALUE_BYTES * (size + (_COPIES_IN_TRAINING - 1) * learnt[part])
        + batch_size * kept.get(part, 0)
        for part, size in sizes.items()
    }


def _parameter_count(analysis: Analysis, part: Part, kind: type = object) -> int:
    return sum(
        math.prod(state.shape)
        for state in analysis.states_of(part).values()
        if isinstance(state, kind) and state.is_initialized and state.trainable
    )
