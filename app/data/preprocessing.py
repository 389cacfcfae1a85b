"""Columns to tensors: the one road for training, evaluation and prediction."""

import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import Dataset, Rows
from app.data.features import Feature, TokenFeature, blocks
from app.data.targets import Target

# A larger tensor goes to a mapped file, which the system can page out.
_MOST_VALUES_IN_MEMORY = 1 << 27


@dataclass(frozen=True)
class Feed:
    """The features that are joined, in order, to feed one Input."""

    features: tuple[Feature, ...]
    shape: tuple[int, ...]

    def __post_init__(self) -> None:
        if sum(math.prod(feature.shape) for feature in self.features) != math.prod(self.shape):
            raise ValueError("the features do not fill the shape")

    @property
    def vocabulary(self) -> int:
        """How many tokens there are, or 0 if it feeds an Input of float32."""
        return max((each.vocabulary for each in self.features if isinstance(each, TokenFeature)), default=0)

    def encode(self, dataset: Dataset, rows: Rows, scratch: Path | None) -> NDArray[Any]:
        flat = _allocate(len(rows), math.prod(self.shape), "int64" if self.vocabulary else "float32", scratch)
        start = 0
        for feature in self.features:
            column, width = dataset[feature.column], math.prod(feature.shape)
            for block in blocks(len(rows), width):
                flat[block, start : start + width] = feature.encode(column, rows[block])
            start += width
        return flat.reshape(len(rows), *self.shape)


@dataclass(frozen=True)
class Preprocessing:
    inputs: dict[str, Feed]
    """By Input layer."""
    targets: dict[str, Target]
    """By output layer. There is exactly one, for now."""

    def __post_init__(self) -> None:
        if len(self.targets) != 1:
            raise ValueError("there must be exactly one target")

    @property
    def output(self) -> str:
        return next(iter(self.targets))

    @property
    def target(self) -> Target:
        return self.targets[self.output]

    def features(self) -> Iterator[Feature]:
        return (feature for feed in self.inputs.values() for feature in feed.features)

    def encode(self, dataset: Dataset, rows: Rows, scratch: Path | None = None) -> dict[str, NDArray[Any]]:
        """A batch for each Input."""
        return {name: feed.encode(dataset, rows, scratch) for name, feed in self.inputs.items()}


def _allocate(count: int, width: int, dtype: str, scratch: Path | None) -> NDArray[Any]:
    if scratch is None or count * width <= _MOST_VALUES_IN_MEMORY:
        return np.empty((count, width), dtype)
    with tempfile.TemporaryFile(dir=scratch) as file:
        return np.memmap(file, dtype, "w+", shape=(count, width))
