"""Runs a network on clips that are longer than its window, and pools the windows' outputs.

Validation, evaluation, prediction and exports all do it here, so they give a clip the same answer.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.data.audio import Signal, durations
from app.data.dataset import Rows
from app.learning.features.audio import windowed_input
from app.learning.preprocessing import WINDOWS, Preprocessing, Windowed
from app.learning.samples import Samples
from app.learning.window_layout import WindowLayout
from engine.train.examples import Examples

Arrays = Mapping[str, NDArray[Any]]

_WINDOWS_AT_ONCE = 64
_MAX_KEPT_VALUES = 1 << 27


class _Window(NamedTuple):
    sample: int
    layout: WindowLayout
    place: int
    """Gives the window's place in its layout."""
    levels: Signal


def listed_windows(preprocessing: Preprocessing, samples: Samples) -> int:
    """Returns about how many windows the samples' predictions list."""
    if not (found := windowed_input(preprocessing)):
        return 0
    feature = found[1]
    frames = feature.frame_counts(samples.dataset[feature.column], samples.rows)
    return int((frames[frames > feature.frames] // (feature.frames // 2) + 1).sum())


class LongClips:
    """Holds those of some samples that have a long clip. With none, `pooled` changes nothing."""

    def __init__(
        self, preprocessing: Preprocessing, samples: Samples, *, lists_windows: bool = False
    ) -> None:
        """With `lists_windows`, the results also have each window's outputs, for `Preprocessing.decode`."""
        self._preprocessing, self._samples, self._lists_windows = preprocessing, samples, lists_windows
        self._long: Rows = np.empty(0, np.int64)
        self._kept: list[_Window] | None = None
        if found := windowed_input(preprocessing):
            self._input, self._feature = found
            self._column = samples.dataset[self._feature.column]
            self._long = np.flatnonzero(self._feature.are_long(self._column, samples.rows))

    def keep(self, share: float) -> None:
        """Keeps the windows for later calls, if they fit this share of the memory that is set aside."""
        count = listed_windows(self._preprocessing, self._samples)
        if count * self._preprocessing.widest <= share * _MAX_KEPT_VALUES:
            self._kept = list(self._windows())

    def pooled(
        self, examples: Examples, run: Callable[[Examples], Arrays], results: Arrays | None = None
    ) -> Arrays:
        """Returns what `run` gives for the samples, taken over all the windows of each long clip.

        The `examples` hold each clip's loudest window. `results` are theirs, if they were run already.
        """
        results = results or run(examples)
        if not len(self._long):
            return results
        pooled, listed = {name: np.array(each) for name, each in results.items()}, list[Arrays]()
        targets, windowed = self._preprocessing.targets, np.full(len(self._samples), None)
        for window, found in self._run_windows(examples, run):
            sample, weights = window.sample, window.layout.weights
            for name, values in found.items():
                if weights[window.place] and name not in targets and values.dtype.kind == "f":
                    pooled[name][sample] += weights[window.place] * (values - results[name][sample])
            listed.append({name: found[name].copy() for name in targets if name in found})
            if window.place == (places := self._places(window.layout))[-1]:
                outputs = {name: np.array([each[name] for each in listed]) for name in listed[0]}
                counts = weights[places] > 0
                for name, values in outputs.items():
                    pooled[name][sample] = targets[name].pool_windows(values[counts], weights[weights > 0])
                if self._lists_windows:
                    windowed[sample] = self._windowed(window, outputs)
                listed = []
        return pooled | {WINDOWS: windowed} if self._lists_windows else pooled

    def _run_windows(
        self, examples: Examples, run: Callable[[Examples], Arrays]
    ) -> Iterator[tuple[_Window, Arrays]]:
        """Yields each window with its results. The row's other inputs go with every window."""
        windows: Iterable[_Window] = iter(self._windows() if self._kept is None else self._kept)
        rows, shape = examples.row_numbers(), self._preprocessing.inputs[self._input].shape
        others = Examples({name: each for name, each in examples.inputs.items() if name != self._input})
        while some := list(islice(windows, _WINDOWS_AT_ONCE)):
            inputs = others.take(rows[[each.sample for each in some]]).inputs
            levels = np.array([each.levels for each in some]).reshape(len(some), *shape)
            found = run(Examples({**inputs, self._input: levels}))
            for number, window in enumerate(some):
                yield window, {name: values[number] for name, values in found.items()}

    def _windows(self) -> Iterator[_Window]:
        for sample, row in zip(self._long.tolist(), self._samples.rows[self._long].tolist(), strict=True):
            with self._feature.spectrogram(self._column, row) as spectrogram:
                layout = spectrogram.layout
                for place in self._places(layout).tolist():
                    yield _Window(sample, layout, place, spectrogram.window(place))

    def _places(self, layout: WindowLayout) -> Rows:
        """Returns the places of the windows that are run."""
        return np.flatnonzero((layout.weights > 0) | self._lists_windows)

    def _windowed(self, window: _Window, outputs: dict[str, NDArray[Any]]) -> Windowed:
        feature, layout = self._feature, window.layout
        frames = layout.starts[:, np.newaxis] + [0, feature.frames]
        duration = durations(self._column, self._samples.rows[[window.sample]])[0]
        seconds = (frames * feature.hop / feature.rate).clip(0, duration).round(3).tolist()
        spans = [
            {"start": start, "end": end, "weight": weight}
            for (start, end), weight in zip(seconds, layout.weights.tolist(), strict=True)
        ]
        return Windowed(spans, outputs)
