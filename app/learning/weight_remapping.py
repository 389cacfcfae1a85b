"""Rearranges a checkpoint's weights to where a job's classes and categories now are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.learning.features.base import NO_SOURCE
from app.learning.index_map import IndexMap
from engine.layers.network import Network


@dataclass(frozen=True)
class AxisRemap:
    """Maps the indices along one axis of one tensor. Jobs store its fields."""

    tensor: str
    axis: int
    slots: IndexMap


def remap_weights(
    weights: Mapping[str, NDArray[Any]], moves: Sequence[AxisRemap], network: Network
) -> dict[str, NDArray[Any]]:
    """Returns the weights in the network's layout. What has no source keeps the network's own values."""
    result, states = dict(weights), network.named_states()
    for name in {move.tensor for move in moves}:
        old, new = weights[name], states[name].numpy()
        places, sources = ([np.arange(size) for size in new.shape] for _ in range(2))
        for move in (move for move in moves if move.tensor == name):
            wanted = np.array(move.slots.sources)
            places[move.axis], sources[move.axis] = (
                np.flatnonzero(wanted != NO_SOURCE),
                wanted[wanted != NO_SOURCE],
            )
            old = -old if move.slots.is_negated else old
        new[np.ix_(*places)] = old[np.ix_(*sources)]
        result[name] = new
    return result
