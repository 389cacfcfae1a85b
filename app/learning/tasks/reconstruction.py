"""Defines reconstruction, in which an autoencoder gives its input back."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from app.data.dataset import Column
from app.errors import Refusal
from app.learning.index_map import IndexMap, value_index_map
from app.learning.input_encoder import InputEncoder
from app.learning.samples import Samples
from app.learning.scaling import Floats, subsample
from app.learning.tasks.base import (
    Array,
    ExplainedOutput,
    Inputs,
    OutputColumns,
    Prediction,
    TargetRequest,
    Task,
    repeated,
)
from app.learning.tasks.numeric import ConstantBaselineTask

if TYPE_CHECKING:
    from app.learning.draft import JobDraft

_SAMPLED_VALUES = 1 << 23
_MIN_DEVIATION = 1e-4
_MAX_MEANS = 4096
_SUGGESTED_SIDE = 32


@dataclass(frozen=True)
class Reconstruction(ConstantBaselineTask):
    input: str
    feed: InputEncoder
    """Holds the encoder of the Input that is reconstructed."""
    flat: bool = False
    """Tells whether the model gives its values in one row, whatever the input's shape."""
    mean: tuple[float, ...] = ()
    """Holds the training mean of each value or, where those are many, of each channel."""
    median: tuple[float, ...] = ()
    """Holds the training median, laid out as `mean` is. Checkpoints of release 0.1.0 have none."""
    task: Literal["reconstruction"] = "reconstruction"

    takes_target = False
    is_per_row = False
    why_no_heat_map = (
        "Grad-CAM explains one class or value, and a reconstruction has neither. "
        "Compare it with `{column}` to see where the model is wrong."
    )

    def __post_init__(self) -> None:
        constants = (self.mean, self.median)
        if self.feed.windowed or any(math.prod(self.shape) % len(each) for each in constants if each):
            raise ValueError("the mean does not fit the input")

    @classmethod
    def of(cls, request: TargetRequest) -> Self:
        return cls("", InputEncoder((), (0,)))  # It has no Input until it is placed.

    def placed(self, encoders: Mapping[str, InputEncoder]) -> Self:
        for name, encoder in encoders.items():
            if not encoder.vocabulary:
                return replace(self, input=name, feed=encoder)
        raise Refusal("Reconstruction compares numbers, so it needs an Input of float32.")

    @property
    def has_several_shapes(self) -> bool:
        return len(self.shape) > 1

    def shaped(self, given: tuple[int, ...], loss_type: str | None) -> Self:
        return replace(self, flat=len(given) == 1)

    def index_map_from(self, old: Task) -> IndexMap | None:
        return value_index_map(old.feed, self.feed) if isinstance(old, Reconstruction) else None

    def fitted(self, samples: Samples, normalize: bool, inputs: Sequence[Column]) -> Self:
        size = math.prod(self.shape)
        values = self.feed.encode_rows(
            samples.dataset, subsample(samples.rows, max(16, _SAMPLED_VALUES // size))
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
    def metrics(self) -> tuple[str, ...]:
        return ("rmse", "mae")

    def encode(self, samples: Samples) -> Array:
        return self.feed.encode_rows(samples.dataset, samples.rows).reshape(-1, *self.shape)

    def naive(self, samples: Samples, *, median: bool = False) -> Floats:
        constant = self.median if median else self.mean
        output = np.repeat(constant, math.prod(self.shape) // len(constant))
        return repeated(output.reshape(self.shape), len(samples))

    def has_outliers(self, samples: Samples) -> bool:
        return any(
            each.has_outliers(samples.dataset[each.column], samples.rows) for each in self.feed.features
        )

    def unbounded(self, encoded: Array, samples: Samples) -> Floats:
        """Returns flat rows with their outliers put back, since those are what an error should show."""
        actual = encoded.reshape(len(encoded), -1).copy()
        for feature, span in self.feed.spans():
            if (plain := feature.unbounded()) is not feature:
                actual[:, span] = plain.encode(samples.dataset[feature.column], samples.rows)
        return actual

    def summarize(self, outputs: Floats, encoded: Array, samples: Samples) -> Array:
        errors = (outputs.reshape(len(outputs), -1) - self.unbounded(encoded, samples)).astype(np.float64)
        return np.stack([np.mean(errors**2, axis=1), np.abs(errors).mean(axis=1)], axis=1)

    def rescaled(self, other: Task, outputs: Floats, encoded: Array, samples: Samples) -> Floats:
        """Returns outputs whose errors are in the other's units, since each scales the values its own way."""
        assert isinstance(other, Reconstruction)
        if other.feed == self.feed:
            return outputs
        if other.feed.shape != self.feed.shape:
            raise Refusal(
                "These checkpoints reconstruct different values, as one has categories or a size that the "
                "other lacks, so their errors cannot be compared."
            )
        actual = self.unbounded(encoded, samples)
        ours, theirs = actual.std(axis=0), other.unbounded(other.encode(samples), samples).std(axis=0)
        varies = np.minimum(ours, theirs) > _MIN_DEVIATION
        ratios = np.full(len(ours), np.median(theirs[varies] / ours[varies]) if varies.any() else 1.0)
        ratios[varies] = theirs[varies] / ours[varies]
        return np.asarray(actual + (outputs.reshape(actual.shape) - actual) * ratios).reshape(outputs.shape)

    def score(self, summary: Array) -> dict[str, float]:
        """Scores the preprocessed values, since columns have no unit in common."""
        squared, absolute = summary.mean(axis=0).tolist()
        return {"rmse": math.sqrt(squared), "mae": absolute}

    def decode(self, outputs: Floats, samples: Samples) -> list[Prediction]:
        errors = self._row_errors(outputs, samples).tolist()
        cells, (first, *others) = self.feed.restore(outputs), self.feed.features
        rows = [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]
        key = "image" if first.is_image and not others else "value"
        restored = rows if others else cells[first.column]
        return [{"error": error, key: each} for error, each in zip(errors, restored, strict=True)]

    def tabulate(self, outputs: Floats, samples: Samples) -> OutputColumns:
        return {"reconstruction error": self._row_errors(outputs, samples)}

    def _row_errors(self, outputs: Floats, samples: Samples) -> Floats:
        return np.asarray(np.sqrt(self.summarize(outputs, self.encode(samples), samples)[:, 0]))

    @property
    def reply_size(self) -> int:
        return sum(1 if each.is_image else math.prod(each.cell.shape or ()) for each in self.feed.features)

    @property
    def output_names(self) -> Sequence[str]:
        return ["error"]

    def explained(self, focus: ExplainedOutput, outputs: Floats, inputs: Inputs) -> Floats:
        return np.asarray(np.sqrt(np.mean(self._errors(focus, outputs, inputs) ** 2, axis=1)))

    def slope(self, focus: ExplainedOutput, outputs: Floats) -> Floats:
        errors = self._errors(focus, outputs, focus.inputs)
        return (errors * _growth_per_square(errors) * 2).reshape(outputs.shape)

    def direct_fall(
        self, focus: ExplainedOutput, outputs: Floats, name: str, donors: Floats
    ) -> Floats | float:
        """Returns how a swap lowers the error, which changes with the input even if the outputs stay."""
        if name != self.input:
            return 0.0
        errors = self._errors(focus, outputs, focus.inputs)
        after = np.mean(self._errors(focus, outputs, {name: donors}) ** 2, axis=0)
        return np.reshape((errors**2 - after) * _growth_per_square(errors), focus.inputs[name].shape)

    def _errors(self, focus: ExplainedOutput, outputs: Floats, inputs: Inputs) -> Floats:
        """Returns the errors of variants of the sample. Values that they share with it count unbounded."""
        own = focus.inputs[self.input].reshape(1, -1)
        given = inputs[self.input].reshape(-1, own.size)
        actual = np.where(given == own, self.unbounded(own, focus.sample), given)
        return np.asarray(outputs.reshape(-1, own.size) - actual)

    @classmethod
    def propose(cls, draft: "JobDraft", columns: list[Column]) -> None:
        images, arrays = draft.images_among(columns), [each for each in columns if len(each.shape) > 1]
        what = "images" if images else "arrays" if arrays else "rows"
        reason = f"An autoencoder learns what is usual in the {what}."
        draft.use("autoencoder", reason, lr=1e-3 if images else 3e-3, steps=4000, epochs=range(3, 100))
        if images:
            draft.assign_inputs({"features": images[:1]}, images, columns)
            draft.resize("features", images[0], _SUGGESTED_SIDE)
        elif arrays:
            draft.data["inputs"] = {"features": [arrays[0].name]}


def _growth_per_square(errors: Floats) -> float:
    """Returns how much the root mean square of the errors grows with one of their squares."""
    root = float(np.sqrt(np.mean(errors**2)))
    return 1 / (2 * errors.size * root) if root else 0.0
