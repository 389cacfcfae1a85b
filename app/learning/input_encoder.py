"""Encodes the columns of one Input."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import Dataset, Rows
from app.data.scanning import release_pages
from app.learning.features import Feature
from app.learning.forecasts.readings import Reading
from app.learning.samples import Samples
from app.learning.scaling import VALUES_IN_CACHE, Floats, allocate, blocks
from engine.train.examples import Windows


@dataclass(frozen=True)
class InputEncoder:
    """Joins the features of one Input in order. For a forecast, the first axis of `shape` is time."""

    features: tuple[Feature, ...]
    shape: tuple[int, ...]
    windowed: bool = False
    readings: tuple[Reading, ...] = ()
    """Says for each feature of a forecast which rows it is read from. Release 0.1.0 stored none."""

    def __post_init__(self) -> None:
        if not self.shape or sum(math.prod(each.shape) for each in self.features) != math.prod(
            self._row_shape
        ):
            raise ValueError("the features do not fill the shape")
        if len(self.readings) not in (0, len(self.features)):
            raise ValueError("each feature needs a reading")

    @property
    def vocabulary(self) -> int:
        """Returns how many tokens there are, or 0 for an Input of float32."""
        return max(feature.vocabulary for feature in self.features)

    @property
    def is_future(self) -> bool:
        """Returns whether the Input has a row for each step of a forecast's horizon, not of its window."""
        return any(each.role not in ("past", "ahead") for each in self.readings)

    def encode(self, samples: Samples, scratch: Path | None = None) -> NDArray[Any] | Windows:
        if samples.passages:
            return samples.passages.inputs(samples.picks, self.shape[0])
        if not self.windowed:
            return self.encode_rows(samples.dataset, samples.rows, scratch)
        assert samples.steps is not None
        window = self.shape[0]
        places = samples.history(window)
        table = self.encode_rows(samples.dataset, samples.steps.rows[places], scratch)
        return Windows(table, np.searchsorted(places, samples.picks + 1 - window), window)

    def encode_rows(self, dataset: Dataset, rows: Rows, scratch: Path | None = None) -> NDArray[Any]:
        width = math.prod(self._row_shape)
        flat = allocate((len(rows), width), "int64" if self.vocabulary else "float32", scratch)
        # Long blocks pay for many features, and for images, which threads decode. Arrays are soon done.
        is_quick = all(feature.is_cheap for feature in self.features)
        for block in blocks(len(rows), width, VALUES_IN_CACHE) if is_quick else blocks(len(rows), width):
            for feature, span in self.spans():
                flat[block, span] = feature.encode(dataset[feature.column], rows[block])
            if block.stop < len(rows):
                release_pages(dataset[self.features[0].column].values)  # All columns are in one file.
        return flat.reshape(len(rows), *self._row_shape)

    def restore(self, values: Floats) -> dict[str, list[Any]]:
        """Returns by column the cells that encoded rows stand for."""
        flat = values.reshape(len(values), -1)
        return {feature.column: feature.restore(flat[:, span]) for feature, span in self.spans()}

    @property
    def _row_shape(self) -> tuple[int, ...]:
        return self.shape[self.windowed :]

    def spans(self) -> Iterator[tuple[Feature, slice]]:
        """Yields each feature, and where its values lie in a flat row."""
        start = 0
        for feature in self.features:
            yield feature, slice(start, start := start + math.prod(feature.shape))
