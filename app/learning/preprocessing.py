"""Turns columns into tensors and back, alike for training, evaluation and prediction."""

import math
import operator
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import Dataset
from app.errors import Refusal
from app.learning.decoded import decoded_input, decoded_masks, large_columns
from app.learning.features import Feature
from app.learning.features.base import CellSpec
from app.learning.forecasts.encoding import encode_windows
from app.learning.forecasts.known import check_known, known_warnings
from app.learning.forecasts.lineup import Lineup
from app.learning.horizon import asking_rows, ends_history, history_warnings, labels
from app.learning.input_encoder import InputEncoder
from app.learning.samples import NO_ROW, Samples
from app.learning.scaling import allocate, blocks
from app.learning.tasks import Target
from app.learning.tasks.base import OutputColumns, Prediction
from app.learning.timeline import Timeline
from app.learning.writing import Writer
from engine.train.examples import Decoded, Examples, TokenWindows, Values, Windows

Outputs = Mapping[str, NDArray[Any]]

WINDOWS = "(windows)"
"""Outputs of this name have a `Windowed` for each sample that was predicted window by window."""


class Windowed(NamedTuple):
    spans: list[dict[str, Any]]
    """Says where each window lies in its clip, as a prediction lists it."""
    outputs: Outputs


@dataclass(frozen=True)
class Preprocessing:
    """Encodes a model's inputs and targets, and decodes its outputs. Checkpoints store its fields."""

    inputs: dict[str, InputEncoder]
    """Holds the encoder of each Input layer, by its name."""
    targets: dict[str, Target]
    """Holds the target of each output layer, by its name."""
    timeline: Timeline | None = None
    has_heads: bool = False
    """Tells whether predictions and metrics go by output name."""

    def __post_init__(self) -> None:
        if (
            not self.inputs
            or not self.targets
            or (self.targets.keys() - {self._first} and not self.has_heads)
        ):
            raise ValueError("there must be an input, and a target or named heads")
        windows = {
            each.shape[0] if each.windowed else None for each in self.inputs.values() if not each.is_future
        }
        windows |= {each.history for each in self.targets.values()}
        if windows != {self.timeline.window if self.timeline else None}:
            raise ValueError("a forecast has one window throughout")

    def features(self) -> Iterator[Feature]:
        return (feature for encoder in self.inputs.values() for feature in encoder.features)

    def cells(self) -> list[CellSpec]:
        """Returns what a raw row must hold."""
        cells = [*(self.timeline.cells if self.timeline else []), *(each.cell for each in self.features())]
        return list({cell.column: cell for cell in cells}.values())

    def columns(self) -> list[str]:
        """Returns the names of all the columns that are read, the targets too."""
        predicted = (name for target in self.targets.values() for name in target.columns)
        return list(dict.fromkeys([*(cell.column for cell in self.cells()), *predicted]))

    def warnings(self, samples: Samples) -> list[str]:
        """Returns what to know about the answers for these samples."""
        left_out, rows, is_forecast = list[str](), samples.rows, self.timeline is not None
        scaled: dict[str, list[str]] = {}
        if self.timeline and samples.steps:
            left_out = history_warnings(self.timeline, samples) + known_warnings(self.timeline, samples)
            rows = samples.history_rows(self.timeline.window)
            if self.timeline.known:
                rows = np.union1d(
                    rows,
                    np.setdiff1d(
                        asking_rows(self.timeline, samples[ends_history(self.timeline, samples)]), [NO_ROW]
                    ),
                )
            scaled = {
                name: each
                for target in self.targets.values()
                for name, each in target.novelty(samples).items()
            }
        found = (
            warning
            for feature in {(each.column, each.kind): each for each in self.features()}.values()
            if feature.column not in scaled
            for warning in feature.novelty(samples.dataset[feature.column], rows, is_forecast=is_forecast)
        )
        return left_out + list(dict.fromkeys([*chain(*scaled.values()), *found]))

    def with_threshold(self, threshold: float | None) -> Self:
        if threshold is None:
            return self
        changed = {name: new for name, old in self.targets.items() if (new := old.with_threshold(threshold))}
        if not changed:
            raise Refusal("`threshold` is for two classes, multilabel or boxes, and this model has none.")
        return self.with_targets(changed)

    def with_targets(self, targets: Mapping[str, Target]) -> Self:
        """Returns the preprocessing with these targets in place of those of the same names."""
        return replace(self, targets={**self.targets, **targets})

    def uncalibrated(self) -> Self:
        return self.with_targets({name: target.uncalibrated() for name, target in self.targets.items()})

    def to_predict(self, dataset: Dataset, *, every_window: bool = False) -> Samples:
        """Returns every row or, of a forecast, the last window of each series."""
        if self.timeline is None:
            return Samples(dataset, dataset.rows())
        latest = self.timeline.latest(dataset)
        check_known(self.timeline, latest)
        return self.timeline.windows(dataset) if every_window else latest

    def writer(self) -> Writer:
        return self.targets[self._first].writer()

    @property
    def continues_text(self) -> bool:
        return self.targets[self._first].continues_text

    def cut(self, samples: Samples, *, for_training: bool = False) -> Samples:
        """Returns what the network is trained or scored on, for some labelled samples."""
        return self.targets[self._first].cut(samples, for_training=for_training)

    def encode(self, samples: Samples, scratch: Path | None = None) -> dict[str, NDArray[Any] | Windows]:
        """Returns the values for each Input."""
        if not (self.timeline and self.timeline.is_padded):
            return {name: encoder.encode(samples, scratch) for name, encoder in self.inputs.items()}
        lineup = Lineup.of(self.timeline, samples)
        series = {
            name: each
            for target in self.targets.values()
            for name, each in target.scaled_series(lineup).items()
        }
        return {
            name: encode_windows(encoder, lineup, series, scratch) for name, encoder in self.inputs.items()
        }

    def examples(
        self, samples: Samples, scratch: Path | None = None, without: Collection[str] = ()
    ) -> Examples:
        """Returns the targets and the inputs, less those that `without` names.

        With `scratch`, large arrays lie there, and a large set's images and masks are decoded when read.
        """
        large = {
            name: large_columns(encoder, samples.dataset) for name, encoder in self.inputs.items() if scratch
        }
        inputs: dict[str, Values] = (
            {**self.encode(samples, scratch)}
            if self.timeline
            else {
                name: decoded_input(encoder, samples) if large.get(name) else encoder.encode(samples, scratch)
                for name, encoder in self.inputs.items()
                if name not in without or large.get(name)  # A target may copy it, and it costs nothing yet.
            }
        )
        targets: dict[str, NDArray[Any] | Decoded | TokenWindows] = {}
        for name, target in self.targets.items():
            source = None if target.copied_input is None else inputs.get(target.copied_input)
            if isinstance(source, Decoded):
                targets[name] = replace(source, shape=(len(samples), *target.shape))
            elif isinstance(source, np.ndarray):
                targets[name] = source.reshape(-1, *target.shape)
            elif samples.passages and samples.passages.slack.any():  # They move along with their inputs.
                targets[name] = samples.passages.targets(samples.picks, target.shape[0])
            elif any(target.masked_column in columns for columns in large.values()):
                targets[name] = decoded_masks(target, samples)
            else:
                targets[name] = _encoded(target, samples, scratch)
        return Examples({name: each for name, each in inputs.items() if name not in without}, targets)

    def decode(self, outputs: Outputs, samples: Samples) -> list[Prediction]:
        """Returns a prediction for each sample."""
        by_head = {name: target.decode(outputs[name], samples) for name, target in self.targets.items()}
        if self.timeline is not None:
            for label, *predictions in zip(labels(self.timeline, samples), *by_head.values(), strict=True):
                for prediction in predictions:
                    prediction |= label
        for place, windowed in enumerate(outputs.get(WINDOWS, ())):
            for name, target in self.targets.items() if windowed else ():
                answers = target.decode(windowed.outputs[name], samples[np.full(len(windowed.spans), place)])
                by_head[name][place]["windows"] = list(map(operator.or_, windowed.spans, answers))
        if not self.has_heads:
            return by_head[self._first]
        return [dict(zip(by_head, row, strict=True)) for row in zip(*by_head.values(), strict=True)]

    def tabulate(self, outputs: Outputs, samples: Samples) -> OutputColumns:
        """Returns the columns of a download, with a cell for each sample."""
        cells = self._values(outputs, samples)
        if self.timeline is None or self.timeline.time is None:
            return cells
        times, name = [each["times"] for each in labels(self.timeline, samples)], self.timeline.time.column
        return {**{f"{name} +{n}": [each[n - 1] for each in times] for n in self.timeline.future}, **cells}

    def asked_cells(self, outputs: Outputs, samples: Samples) -> Iterator[tuple[str, int, Any]]:
        """Yields as title, row and value each step of a forecast that a row with no target asked for."""
        if self.timeline is None:
            return
        asking, forecasts = asking_rows(self.timeline, samples), self._values(outputs, samples)
        for title, values in forecasts.items():
            name, _, ahead = title.rpartition(" +")
            rows = asking[:, int(ahead) - 1].tolist()
            yield from ((name, row, value) for row, value in zip(rows, values, strict=True) if row != NO_ROW)

    def _values(self, outputs: Outputs, samples: Samples) -> OutputColumns:
        return {
            f"{name}: {title}" if self.has_heads else title: values
            for name, target in self.targets.items()
            for title, values in target.tabulate(outputs[name], samples).items()
        }

    def metric_name(self, output: str, metric: str) -> str:
        return f"{output}.{metric}" if self.has_heads else metric

    def metric_names(self) -> list[str]:
        own_loss = ("loss",) * self.has_heads
        return ["loss"] + [
            self.metric_name(name, metric)
            for name, target in self.targets.items()
            for metric in own_loss + target.metrics
        ]

    @property
    def widest(self) -> int:
        """Returns the most values that a sample has in one input or output."""
        return max(math.prod(each.shape) for ends in (self.inputs, self.targets) for each in ends.values())

    @property
    def _first(self) -> str:
        return next(iter(self.targets))


def _encoded(target: Target, samples: Samples, scratch: Path | None) -> NDArray[Any]:
    first = target.encode(samples[:1])
    values = allocate((len(samples), *first.shape[1:]), first.dtype, scratch)
    for block in blocks(len(samples), first.size):
        values[block] = target.encode(samples[block])
    return values
