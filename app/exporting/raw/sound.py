"""Writes the feature of a sound, from its waveform to the levels of its windows, and pools their outputs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from app.data.spectrograms import MIN_PEAK, RANGE_DB, fft_length, frame_length, mel_filters
from app.exporting.raw.control_flow import joined_parts
from app.exporting.raw.graph import RawGraph, integer
from app.exporting.raw.rules import encodes
from app.exporting.raw.sizes import divided_up, real, size_of, up_to
from app.exporting.raw.window_layout import laid_out
from app.learning.features.audio import AudioFeature, windowed_input
from app.learning.tasks import Target
from app.learning.tasks.classification import Classification

_VALUES_AT_ONCE = 1 << 21


@encodes("audio")
def _sound(g: RawGraph, feature: AudioFeature) -> str:
    """Returns a row for each window that counts or, in a model with several sounds, for the loudest."""
    power = _mel_power(g, feature)
    layout = laid_out(g, real(g, g.op("ReduceSum", power, [1], keepdims=0)), feature.frames)
    starts = layout.loudest
    if g.recipe.preprocessing and windowed_input(g.recipe.preprocessing):
        starts, g.window_weights = layout.starts, layout.weights
    padded = g.op("Pad", power, [feature.frames, 0, feature.frames, 0])
    places = g.op("Add", g.as_column(starts), [*range(feature.frames, 2 * feature.frames)])
    windows = g.op("Transpose", g.op("Gather", padded, places), perm=[0, 2, 1])
    return _log_levels(g, real(g, g.op("Flatten", windows)))


def _mel_power(g: RawGraph, feature: AudioFeature) -> str:
    """Returns float32 of frames × bands."""
    name, rate, hop = feature.column, feature.rate, feature.hop
    samples = g.input(name, np.float32, [f"{name} samples"], kind="audio", sample_rate=rate)
    is_invalid = g.op("Or", g.op("IsNaN", samples), g.op("IsInf", samples))
    samples = g.failing_if(is_invalid, f"`{name}` has samples that are infinite or not numbers.", samples)
    length, size = frame_length(rate, hop), fft_length(rate, hop)
    padded = g.op("Pad", samples, [length // 2, length - length // 2])
    count = g.op("Add", g.op("Div", size_of(g, samples, 0), integer(hop)), integer(1))
    step = integer(max(1, _VALUES_AT_ONCE // size))

    def block(number: str) -> str:
        first = g.op("Mul", number, step)
        numbers = g.op("Add", up_to(g, g.op("Min", g.op("Sub", count, first), step)), first)
        places = g.op("Add", g.as_column(g.op("Mul", numbers, integer(hop))), [*range(length)])
        frames = g.op("Gather", padded, places)
        centred = g.op("Sub", frames, g.op("ReduceMean", frames, [1]))
        tapered = g.op("Mul", centred, np.hanning(length + 1)[:-1].astype(np.float32))
        signal = g.op("Unsqueeze", g.op("Pad", tapered, [0, 0, 0, size - length]), [2])
        power = g.op("ReduceSumSquare", g.op("DFT", signal, onesided=1), [2], keepdims=0)
        return g.op("MatMul", power, mel_filters(rate, size, feature.bands))

    empty = np.zeros((0, feature.bands), np.float32)
    return joined_parts(g, divided_up(g, count, step), block, empty, axis=0)


def _log_levels(g: RawGraph, power: str) -> str:
    peak = g.op("ReduceMax", power, [1])
    shares = g.op("Max", g.op("Div", power, g.op("Max", peak, MIN_PEAK)), 10 ** (-RANGE_DB / 10))
    levels = g.op("Add", g.op("Mul", g.op("Log", shares), 10 / np.log(10) / RANGE_DB), 1)
    return g.op("Where", g.op("Less", peak, MIN_PEAK), 0, g.op("Max", levels, 0))


def for_each_window(g: RawGraph, rows: str) -> str:
    """Returns flat rows with a copy for each window of a clip, if the model hears one in windows."""
    if g.window_weights is None:
        return rows
    return g.op("Expand", rows, g.op("Shape", g.as_column(g.window_weights)))


def pooled(g: RawGraph, target: Target, outputs: str) -> str:
    """Returns what the target's `pool_windows` gives, if the model hears a clip in windows."""
    if g.window_weights is None:
        return outputs
    rows = real(g, g.op("Flatten", outputs))
    one = _POOLING.get(target.task, _mean)(g, target, rows, g.as_column(g.window_weights))
    return g.reshape(g.cast(one, np.float32), target.shape)


def _mean(g: RawGraph, target: Target, outputs: str, weights: str) -> str:
    return g.op("ReduceSum", g.op("Mul", outputs, weights), [0])


def _highest(g: RawGraph, target: Target, outputs: str, weights: str) -> str:
    return g.op("ReduceMax", outputs, [0])


def _mean_probabilities(g: RawGraph, target: Classification, outputs: str, weights: str) -> str:
    logits = g.op("Pad", outputs, [0, 1, 0, 0]) if target.one_logit else outputs
    logs = g.op("Add", g.op("LogSoftmax", logits, axis=1), g.op("Log", weights))
    mean = g.op("ReduceLogSumExp", logs, [0])
    return g.op("ReduceSum", g.op("Mul", mean, np.array([-1.0, 1.0])), [1]) if target.one_logit else mean


_POOLING: dict[str, Callable[[RawGraph, Any, str, str], str]] = {
    "classification": _mean_probabilities,
    "multilabel": _highest,
}
