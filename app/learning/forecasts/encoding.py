"""Encodes a forecast's Inputs, as windows that are padded, and scaled each by itself."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from app.data.dataset import Column, Rows
from app.learning.features import Feature
from app.learning.forecasts.lineup import Lineup
from app.learning.forecasts.window_scaling import ScaledSeries
from app.learning.input_encoder import InputEncoder
from app.learning.samples import NO_ROW
from app.learning.scaling import allocate, blocks
from engine.kernels.dtypes import Array
from engine.train.examples import ScaledWindows, Windows

_Key = tuple[str, str | int]
"""Names a column and what the table holds of it. A number stands for a mean over so many rows."""

_ZERO, _ONE = 0, 1  # These columns of a table shift and multiply what is not scaled.


def encode_windows(
    encoder: InputEncoder, lineup: Lineup, targets: Mapping[str, ScaledSeries], scratch: Path | None
) -> Windows:
    """Returns an Input's values. Each feature is encoded once, however many rows it is read from."""
    if encoder.vocabulary:
        tokens = np.zeros((len(lineup), encoder.shape[1]), np.int64)
        for feature, span in encoder.spans():
            _fill(tokens[:, span], feature, lineup)
        return Windows(tokens, lineup.starts, encoder.shape[0])
    table, origin = _Table(lineup, targets, encoder, scratch), lineup.timeline.window - 1
    width, cells, shifts, factors = table.values.shape[1], [], [], []
    for feature, reading in zip(encoder.features, encoder.readings, strict=True):
        own = table.columns[feature.column, "values"][: math.prod(feature.shape)]
        shift, factor = np.full(len(own), _ZERO), np.full(len(own), _ONE)
        if reading.role == "mean":
            own = table.columns[feature.column, reading.back]
        elif series := targets.get(feature.column):
            size = series.values.shape[1]
            if reading.role in series.summaries:
                own = np.concatenate([table.columns[feature.column, reading.role], own[size:]])
            else:
                shift[:size], factor[:size] = (
                    table.columns[feature.column, key] for key in ("shift", "factor")
                )
        cells.append(reading.lines(lineup.timeline)[:, np.newaxis] * width + own)
        shifts.append(origin * width + shift)
        factors.append(origin * width + factor)
    return ScaledWindows(
        table.values, lineup.starts, encoder.shape[0], np.hstack(cells), np.hstack(shifts), np.hstack(factors)
    )


class _Table:
    """Holds a row for each line. What describes a whole window is in the row of its last line."""

    def __init__(
        self, lineup: Lineup, targets: Mapping[str, ScaledSeries], encoder: InputEncoder, scratch: Path | None
    ) -> None:
        by_size = sorted(encoder.features, key=lambda each: math.prod(each.shape))
        features = {each.column: each for each in by_size}
        of_windows = {
            (name, key): values
            for name, each in targets.items()
            if name in features
            for key, values in {"shift": each.level, "factor": 1 / each.spread, **each.summaries}.items()
        }
        sizes: dict[_Key, int] = {(name, "values"): math.prod(each.shape) for name, each in features.items()}
        sizes |= {key: values.shape[1] for key, values in of_windows.items()}
        pairs = zip(encoder.features, encoder.readings, strict=True)
        means = [(feature.column, reading.back) for feature, reading in pairs if reading.role == "mean"]
        sizes |= {key: sizes[key[0], "values"] for key in means}
        ends = np.cumsum([_ONE + 1, *sizes.values()])
        self.columns: dict[_Key, Rows] = dict(zip(sizes, map(np.arange, ends, ends[1:]), strict=False))
        self.values = allocate((len(lineup), int(ends[-1])), "float32", scratch)
        self.values[:] = 0
        self.values[:, _ONE] = 1
        for key, values in of_windows.items():
            self._part(key)[lineup.starts + lineup.timeline.window - 1] = values
        for name, feature in features.items():
            part = self._part((name, "values"))
            if series := targets.get(name):
                size = series.values.shape[1]
                part[:, :size], part[:, size:] = series.values, np.isnan(series.values[:, :1])
            else:
                _fill(part, feature, lineup)
        stops = lineup.starts + lineup.timeline.window
        for name, rows in means:
            counts = np.minimum(lineup.samples.depths(), rows)
            for values, mean in zip(self._part((name, "values")).T, self._part((name, rows)).T, strict=True):
                sums = np.concatenate([[0], np.cumsum(values, dtype=np.float64)])
                mean[stops - 1] = (sums[stops] - sums[stops - rows]) / counts

    def _part(self, key: _Key) -> Array:
        return self.values[:, self.columns[key][0] : self.columns[key][-1] + 1]


def _fill(part: Array, feature: Feature, lineup: Lineup) -> None:
    """Writes the feature's values for the lines that have a row. The padding stays zero."""
    if feature.encodes_times:
        column, rows = Column(feature.column, "date", lineup.times()), np.arange(len(lineup))
    else:
        column, rows = lineup.samples.dataset[feature.column], lineup.rows_of(feature.column)
    if column.type == "number" and lineup.timeline.fills_gaps:  # Unscaled, zero would be a value.
        part[lineup.is_gap] = feature.encode(Column(column.name, "number", np.array([np.nan])), np.arange(1))
    lines = np.flatnonzero(rows != NO_ROW)
    for block in blocks(len(lines), part.shape[1]):
        part[lines[block]] = feature.encode(column, rows[lines[block]])
