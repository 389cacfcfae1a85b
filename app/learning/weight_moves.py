"""Putting a checkpoint's weights where a job's classes and categories now are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.learning.features.base import FRESH
from app.learning.slots import Slots
from engine.layers.network import Network


@dataclass(frozen=True)
class Move:
    """Stored with a job: keep its fields."""

    tensor: str
    axis: int
    slots: Slots


def moved(
    weights: Mapping[str, NDArray[Any]], moves: Sequence[Move], network: Network
) -> dict[str, NDArray[Any]]:
    """Returns the weights in the network's layout. What has no source keeps the network's own values."""
    result, states = dict(weights), network.named_states()
    for name in {move.tensor for move in moves}:
        old, new = weights[name], states[name].numpy()
        places, sources = ([np.arange(size) for size in new.shape] for _ in range(2))
        for move in (move for move in moves if move.tensor == name):
            wanted = np.array(move.slots.sources)
            places[move.axis], sources[move.axis] = np.flatnonzero(wanted != FRESH), wanted[wanted != FRESH]
            old = -old if move.slots.is_negated else old
        new[np.ix_(*places)] = old[np.ix_(*sources)]
        result[name] = new
    return result
