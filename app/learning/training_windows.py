"""Gives training several windows of each long clip, each as an example with its row's targets."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from app.data.dataset import Rows
from app.learning.features.audio import Spectrogram, windowed_input
from app.learning.preprocessing import Preprocessing
from app.learning.samples import Samples
from app.learning.scaling import allocate
from engine.train.examples import Decoded, Examples


def example_count(preprocessing: Preprocessing, training: Samples, own: Samples) -> int:
    """Returns how many examples a member has, whose `own` samples are among those of `training`."""
    if not (found := windowed_input(preprocessing)):
        return len(own)
    counts = found[1].example_counts(training.dataset[found[1].column], training.rows)
    return int(counts[np.isin(training.picks, own.picks)].sum())


def with_training_windows(
    preprocessing: Preprocessing, training: Samples, by_member: list[Examples], scratch: Path
) -> list[Examples]:
    """Returns each member's examples with a row for each window. Their tables have a row for each sample."""
    if not (found := windowed_input(preprocessing)):
        return by_member
    (name, feature), column = found, training.dataset[found[1].column]
    if (counts := feature.example_counts(column, training.rows)).max() == 1:
        return by_member
    loudest, owners = by_member[0].inputs[name], np.repeat(np.arange(len(training)), counts)
    table = allocate((len(owners), *loudest.shape[1:]), np.float32, scratch)
    for sample, (row, stop) in enumerate(
        zip(training.rows.tolist(), np.cumsum(counts).tolist(), strict=True)
    ):
        if (count := int(counts[sample])) == 1:
            table[stop - 1] = loudest[np.array([sample])][0]
            continue
        with feature.spectrogram(column, row) as spectrogram:
            for place, chosen in enumerate(_chosen(spectrogram, count), stop - count):
                table[place] = spectrogram.window(chosen).reshape(table.shape[1:])
    return [
        Examples(
            {key: table if key == name else _repeated(each, owners) for key, each in own.inputs.items()},
            {key: _repeated(each, owners) for key, each in own.targets.items()},
            None if own.rows is None else np.flatnonzero(np.isin(owners, own.rows)),
        )
        for own in by_member
    ]


def _chosen(spectrogram: Spectrogram, count: int) -> list[int]:
    """Returns windows that are spread along a clip by their weights, so that silence is not learnt from."""
    layout = spectrogram.layout
    places = np.searchsorted(np.cumsum(layout.weights), (np.arange(count) + 0.5) / count)
    places[np.abs(places - layout.loudest).argmin()] = layout.loudest
    return list(places.tolist())


def _repeated(values: Any, owners: Rows) -> Any:
    if isinstance(values, Decoded):
        return replace(
            values, read=lambda rows: values.read(owners[rows]), shape=(len(owners), *values.shape[1:])
        )
    return values[owners]
