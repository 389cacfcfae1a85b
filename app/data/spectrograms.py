"""Computes mel spectrograms a block at a time, and draws them."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from app.data.audio import Clip, Signal

FRAME_SECONDS = 0.025
LOWEST_FREQUENCY = 20
HIGHEST_SHARE = 0.45
"""The bands end at this share of the sample rate, as resamplers and MP3 take away what lies above."""
RANGE_DB = 60
"""What lies further below the loudest value counts as silence."""

_MIN_FRAME = 128
MIN_PEAK = 1e-12  # Below this is only rounding, which must not be turned up.
_VALUES_AT_ONCE = 1 << 18
_COLOURS = ((12, 10, 34), (74, 18, 108), (166, 44, 96), (240, 114, 32), (252, 244, 170))


def frame_length(rate: int, hop: int) -> int:
    """Returns the samples in a frame. Frames overlap by half at least, so that no sound falls between."""
    return max(_MIN_FRAME, round(FRAME_SECONDS * rate), 2 * hop)


def fft_length(rate: int, hop: int) -> int:
    return 1 << (frame_length(rate, hop) - 1).bit_length()


@lru_cache(maxsize=8)
def mel_filters(rate: int, size: int, bands: int) -> Signal:
    """Returns triangles that are evenly spaced on HTK's mel scale, as frequencies × bands."""
    low, high = np.log1p(np.array([LOWEST_FREQUENCY, HIGHEST_SHARE * rate]) / 700)
    corners = 700 * np.expm1(np.linspace(low, high, bands + 2))
    frequencies = np.fft.rfftfreq(size, 1 / rate)
    filters = [np.interp(frequencies, corners[band : band + 3], (0, 1, 0)) for band in range(bands)]
    return np.stack(filters, axis=1, dtype=np.float32)


def mel_power(signal: Iterable[Signal], rate: int, hop: int, bands: int) -> Iterator[Signal]:
    """Yields the power as frames × bands. Frame n is centred on sample n × `hop`, with silence around."""
    from scipy.fft import rfft

    length, size = frame_length(rate, hop), fft_length(rate, hop)
    hann, filters = np.hanning(length + 1)[:-1].astype(np.float32), mel_filters(rate, size, bands)
    held, count = np.zeros(length // 2, np.float32), max(1, _VALUES_AT_ONCE // size)
    for block in chain(signal, [np.zeros(length - length // 2, np.float32)]):
        if len(held := np.concatenate([held, block])) < length:
            continue
        frames = sliding_window_view(held, length)[::hop]
        for start in range(0, len(frames), count):
            some = frames[start : start + count]
            # A microphone's constant offset is no sound.
            spectrum = rfft((some - some.mean(axis=1, keepdims=True)) * hann, size)
            yield (spectrum.real**2 + spectrum.imag**2) @ filters
        held = held[len(frames) * hop :]


def log_levels(power: Signal) -> Signal:
    """Returns decibels on a scale from 0, for silence, to 1 for the loudest value, however loud that is."""
    if (peak := power.max()) < MIN_PEAK:
        return np.zeros_like(power)
    decibels = 10 * np.log10(np.maximum(power / peak, 10 ** (-RANGE_DB / 10)))
    return np.asarray(np.maximum(1 + decibels / RANGE_DB, 0), np.float32)


def _draw_levels(levels: Signal) -> Image.Image:
    """Returns an image of levels that are bands × frames, with the lowest band at the bottom."""
    stops = np.linspace(0, 1, len(_COLOURS))
    channels = [np.interp(levels[::-1], stops, channel) for channel in np.transpose(_COLOURS)]
    return Image.fromarray(np.stack(channels, axis=-1).round().astype(np.uint8))


def draw_clip(clip: Clip, seconds: float, rate: int, bands: int, width: int) -> Image.Image:
    """Returns the spectrogram of a clip's first seconds. Each of at most `width` columns has its peaks."""
    hop, done = round(rate / 100), 0
    frames = 1 + int(seconds * rate) // hop
    power = np.zeros((min(width, frames), bands), np.float32)
    for block in mel_power(clip.mono(rate), rate, hop, bands):
        block = block[: frames - done]
        places = np.arange(done, done := done + len(block)) * len(power) // frames
        columns, firsts = np.unique(places, return_index=True)
        power[columns] = np.maximum(power[columns], np.maximum.reduceat(block, firsts))
        if done == frames:
            break
    return _draw_levels(log_levels(power.T))
