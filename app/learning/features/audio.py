"""Defines the feature of a sound: the log-mel spectrogram of a window of it."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO, TYPE_CHECKING, Literal

import numpy as np

from app.data.audio import MAX_RATE, Clip, Signal, durations
from app.data.dataset import Column, Flags, Rows
from app.data.spectrograms import log_levels, mel_power
from app.errors import listing
from app.learning.features.base import BaseFeature, CellSpec
from app.learning.scaling import Floats
from app.learning.window_layout import WindowLayout, lay_out_windows
from engine.backends.cores import core_count

if TYPE_CHECKING:
    from app.learning.preprocessing import Preprocessing

MIN_MODEL_RATE = 1000
MAX_BANDS = 256
MAX_FRAMES = 4096
MAX_HOP = 1 << 14

_MAX_BYTES_IN_MEMORY = 1 << 23
_MAX_TIMES_USUAL = 4  # A few long recordings must not drown the other clips.


@dataclass(frozen=True)
class Spectrogram:
    """Holds a clip's mel power in a file, so that a long one takes no memory."""

    feature: "AudioFeature"
    layout: WindowLayout
    _power: IO[bytes]

    def window(self, place: int) -> Signal:
        """Returns the levels of one of the layout's windows, as bands × frames."""
        start, (_, bands, frames) = int(self.layout.starts[place]), self.feature.shape
        power, before = np.zeros((frames, bands), np.float32), max(0, -start)
        self._power.seek(max(0, start) * power[0].nbytes)
        found = np.frombuffer(self._power.read(power[before:].nbytes), np.float32).reshape(-1, bands)
        power[before : before + len(found)] = found
        return log_levels(power.T)


@dataclass(frozen=True)
class AudioFeature(BaseFeature):
    rate: int
    """Gives the sample rate that every clip is brought to."""
    bands: int
    hop: int
    """Counts the samples from one frame to the next."""
    frames: int
    """Counts the frames of a window."""
    kind: Literal["audio"] = "audio"

    options = ("sample_rate", "bands", "seconds")
    is_grid = True
    is_audio = True

    def __post_init__(self) -> None:
        if not (MIN_MODEL_RATE <= self.rate <= MAX_RATE and self.rate // 1000 <= self.hop <= MAX_HOP):
            raise ValueError("the sound's rate is out of range")
        if not (0 < self.bands <= MAX_BANDS and 1 < self.frames <= MAX_FRAMES):
            raise ValueError("the spectrogram's size is out of range")

    @property
    def shape(self) -> tuple[int, ...]:
        return (1, self.bands, self.frames)

    @property
    def cell(self) -> CellSpec:
        return CellSpec(self.column, "audio", shape=self.shape)

    def frame_counts(self, column: Column, rows: Rows) -> Rows:
        """Returns about how many frames each row's clip has."""
        self._require(column, "audio")
        return 1 + (durations(column, rows) * self.rate / self.hop).astype(np.int64)

    def are_long(self, column: Column, rows: Rows) -> Flags:
        return self.frame_counts(column, rows) > self.frames

    def example_counts(self, column: Column, rows: Rows) -> Rows:
        """Returns how many examples each training row gives: as many windows as fill its clip, or one."""
        counts = np.maximum(1, np.round(self.frame_counts(column, rows) / self.frames)).astype(np.int64)
        return np.minimum(counts, _MAX_TIMES_USUAL * math.ceil(np.median(counts)))

    @contextmanager
    def spectrogram(self, column: Column, row: int) -> Iterator[Spectrogram]:
        """Decodes a row's clip once. A missing one is silence."""
        self._require(column, "audio")
        signal = Clip.at(column, row).mono(self.rate) if column.present(np.array([row]))[0] else ()
        with SpooledTemporaryFile(_MAX_BYTES_IN_MEMORY) as file:
            energies = []
            for power in mel_power(signal, self.rate, self.hop, self.bands):
                file.write(power.tobytes())
                energies.append(power.sum(axis=1))
            yield Spectrogram(self, lay_out_windows(np.concatenate(energies), self.frames), file)

    def encode(self, column: Column, rows: Rows) -> Floats:
        """Returns each clip's loudest window."""
        with ThreadPoolExecutor(core_count()) as pool:
            windows = list(pool.map(partial(self._loudest, column), rows.tolist()))
        return np.array(windows, np.float32).reshape(len(rows), math.prod(self.shape))

    def _loudest(self, column: Column, row: int) -> Signal:
        with self.spectrogram(column, row) as spectrogram:
            return spectrogram.window(spectrogram.layout.loudest)

    def novelty(self, column: Column, rows: Rows, *, is_forecast: bool) -> list[str]:
        self._require(column, "audio")
        assert column.audio_info is not None
        held = rows[column.present(rows)]
        found = {
            "hold only silence": [row for row in held.tolist() if Clip.at(column, row).is_silent()],
            f"have a lower sample rate than the model's {self.rate:,} Hz, so they lack its highest sounds": (
                held[column.audio_info[held, 1] < self.rate].tolist()
            ),
        }
        warnings = [
            f"Some clips {what}: {listing((column.sources[row] for row in some), 3)}."
            for what, some in found.items()
            if some
        ]
        if missing := len(rows) - len(held):
            warnings.append(f"`{column.name}` is missing in {missing:,} of the rows, and taken for silence.")
        return warnings


def sound_inputs(preprocessing: "Preprocessing") -> list[tuple[str, AudioFeature]]:
    """Returns each Input that takes a sound, with its feature."""
    return [
        (name, feature)
        for name, encoder in preprocessing.inputs.items()
        for feature in encoder.features
        if isinstance(feature, AudioFeature)
    ]


def windowed_input(preprocessing: "Preprocessing") -> tuple[str, AudioFeature] | None:
    """Returns a model's only sound, which is heard window by window. Several give their loudest windows."""
    return found[0] if len(found := sound_inputs(preprocessing)) == 1 else None
