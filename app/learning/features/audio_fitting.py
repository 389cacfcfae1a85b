"""Chooses the rate, the bands and the window at which a network hears clips."""

import math

import numpy as np

from app.data.audio import durations
from app.data.dataset import Column, Floats, Rows
from app.errors import Refusal
from app.learning.features.audio import MAX_BANDS, MAX_FRAMES, MAX_HOP, MIN_MODEL_RATE, AudioFeature
from app.learning.spec import Preprocess

SOUND_TASKS = "The sound in `{}` can feed only classification, multilabel and regression. Leave it out."

_MAX_USUAL_RATE = 32_000  # MP3 and most microphones keep nothing that a higher one would add.
_LOW_RATE_QUANTILE = 0.1
_NARROW_RATE, _NARROW_BANDS, _WIDE_BANDS = 12_000, 40, 64
_LONG_QUANTILE, _MARGIN = 0.95, 1.2
_MIN_SECONDS, _MAX_SECONDS = 0.32, 5.1
_HOP_SECONDS, _MAX_USUAL_FRAMES = 0.01, 256
_FRAME_MULTIPLE = 16  # Networks halve their spectrograms several times.


def fitted_audio_feature(
    column: Column, rows: Rows, declared: tuple[int, ...] | None, given: Preprocess, old: AudioFeature | None
) -> AudioFeature:
    """Returns a feature that is as asked, or else suits the Input, the checkpoint or the rows' clips."""
    assert column.audio_info is not None
    if not len(rows := rows[column.present(rows)]):
        raise Refusal(f"No training row has a clip in `{column.name}`. Leave it out (`data.exclude`).")
    # At a rate that some clips lack, the network could tell them by their missing high sounds.
    low_rate = np.quantile(column.audio_info[rows, 1], _LOW_RATE_QUANTILE, method="lower")
    rate = given.sample_rate or (old.rate if old else int(np.clip(low_rate, MIN_MODEL_RATE, _MAX_USUAL_RATE)))
    bands = old.bands if old else _NARROW_BANDS if rate < _NARROW_RATE else _WIDE_BANDS
    if old:
        seconds, hop_seconds = given.seconds or old.frames * old.hop / old.rate, old.hop / old.rate
    else:
        seconds = given.seconds or _usual_seconds(durations(column, rows))
        hop_seconds = _HOP_SECONDS * math.ceil(seconds / _HOP_SECONDS / _MAX_USUAL_FRAMES)
    frames = round(seconds / hop_seconds)
    if not (given.seconds or old):
        frames += -frames % _FRAME_MULTIPLE
    if declared and _is_spectrogram(declared):
        bands, frames = declared[-2:]
    # An Input's fixed size, or a window far longer than the checkpoint's, sets how far apart frames are.
    if given.seconds or frames * hop_seconds < seconds:
        frames = int(np.clip(frames, 2, MAX_FRAMES))
        hop_seconds = max(seconds / frames, 0.001)
    if (hop := max(round(hop_seconds * rate), rate // 1000)) > MAX_HOP:
        raise Refusal(
            f"{frames:,} frames are too few for {seconds:.3g} s of `{column.name}` at {rate:,} Hz. "
            "Lower `seconds` or `sample_rate`."
        )
    return AudioFeature(column.name, rate, given.bands or bands, hop, frames)


def _usual_seconds(seconds: Floats) -> float:
    """Returns the length of a window that holds nearly every clip, with some room to shift it."""
    return float(np.clip(_MARGIN * np.quantile(seconds, _LONG_QUANTILE), _MIN_SECONDS, _MAX_SECONDS))


def _is_spectrogram(shape: tuple[int, ...]) -> bool:
    return (
        shape[:-2] in ((), (1,)) and len(shape) > 1 and shape[-2] <= MAX_BANDS and 1 < shape[-1] <= MAX_FRAMES
    )
