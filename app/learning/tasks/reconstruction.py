"""Giving the input back, through whatever narrow place the network has."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from app.data.dataset import Column
from app.learning.features import ArrayFeature, ImageFeature, NumberFeature
from app.learning.feed import Feed
from app.learning.samples import Samples
from app.learning.scaling import Floats, blocks, thinned
from app.learning.tasks.base import NUMBER_LOSSES, Array, Cells, Prediction, Task, repeated

_SAMPLED_VALUES = 1 << 23
_MAX_MEANS = 4096


@dataclass(frozen=True)
class Reconstruction(Task):
    input: str
    feed: Feed
    """That of the Input."""
    flat: bool = False
    """Whether the model gives its values in one row, whatever the input's shape."""
    mean: tuple[float, ...] = ()
    """Of the training rows: for each value or, where those are many, for each channel."""
    median: tuple[float, ...] = ()
    """Laid out as `mean` is. Checkpoints of release 0.1.0 have none."""
    task: Literal["reconstruction"] = "reconstruction"

    baseline = "the mean"

    def __post_init__(self) -> None:
        constants = (self.mean, self.median)
        if self.feed.windowed or any(math.prod(self.shape) % len(each) for each in constants if each):
            raise ValueError("the mean does not fit the input")

    def fitted(self, samples: Samples, normalize: bool, inputs: Sequence[Column]) -> Self:
        size = math.prod(self.shape)
        values = self.feed.encode_rows(
            samples.dataset, thinned(samples.rows, max(16, _SAMPLED_VALUES // size))
        )
        runs = values.reshape(len(values), size if size <= _MAX_MEANS else self.feed.shape[0], -1)
        mean, median = runs.mean(axis=(0, 2), dtype=np.float64), np.median(runs, axis=(0, 2))
        return replace(self, mean=tuple(mean.tolist()), median=tuple(median.tolist()))

    @property
    def columns(self) -> tuple[str, ...]:
        return ()

    @property
    def copied_input(self) -> str:
        return self.input

    @property
    def shape(self) -> tuple[int, ...]:
        return (math.prod(self.feed.shape),) if self.flat else self.feed.shape

    @property
    def losses(self) -> tuple[str, ...]:
        return NUMBER_LOSSES

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("rmse", "mae")

    def encode(self, samples: Samples) -> Array:
        return self.feed.encode_rows(samples.dataset, samples.rows).reshape(-1, *self.shape)

    def naive(self, samples: Samples, *, median: bool = False) -> Floats:
        """Returns training's mean or, for a task that has one, its `median`: the best constant under L1."""
        constant = self.median if median else self.mean
        output = np.repeat(constant, math.prod(self.shape) // len(constant))
        return repeated(output.reshape(self.shape), len(samples))

    def has_outliers(self, samples: Samples) -> bool:
        """Returns whether an outlier among the samples would rule their RMSE."""
        return any(
            feature.limits.is_outlier(samples.dataset[feature.column].values[samples.rows[block]]).any()
            for feature in self.feed.features
            if isinstance(feature, NumberFeature | ArrayFeature) and feature.limits
            for block in blocks(len(samples), math.prod(feature.shape))
        )

    def unbounded(self, encoded: Array, samples: Samples) -> Floats:
        """Returns flat rows with their outliers put back, since those are what an error should show."""
        actual = encoded.reshape(len(encoded), -1).copy()
        for feature, span in self.feed.spans():
            if isinstance(feature, NumberFeature | ArrayFeature) and feature.is_bounded:
                plain = replace(feature, is_bounded=False)
                actual[:, span] = plain.encode(samples.dataset[feature.column], samples.rows)
        return actual

    def summarize(self, outputs: Floats, encoded: Array, samples: Samples) -> Array:
        errors = (outputs.reshape(len(outputs), -1) - self.unbounded(encoded, samples)).astype(np.float64)
        return np.stack([np.mean(errors**2, axis=1), np.abs(errors).mean(axis=1)], axis=1)

    def score(self, summary: Array) -> dict[str, float]:
        """On the preprocessed values, since columns have no unit in common."""
        squared, absolute = summary.mean(axis=0).tolist()
        return {"rmse": math.sqrt(squared), "mae": absolute}

    def decode(self, outputs: Floats, samples: Samples) -> list[Prediction]:
        errors = np.sqrt(self.summarize(outputs, self.encode(samples), samples)[:, 0]).tolist()
        cells, (first, *others) = self.feed.restore(outputs), self.feed.features
        rows = [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]
        key = "image" if isinstance(first, ImageFeature) and not others else "value"
        restored = rows if others else cells[first.column]
        return [{"error": error, key: each} for error, each in zip(errors, restored, strict=True)]

    def tabulate(self, predictions: Sequence[Prediction]) -> Cells:
        return {"reconstruction error": [each["error"] for each in predictions]}
