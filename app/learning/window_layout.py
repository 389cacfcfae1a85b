"""Places a model's windows along a clip, and says how much each counts in the clip's answer."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import Flags, Floats, Rows

BACKGROUND_QUANTILE = 0.2
MAX_BACKGROUND = 0.1  # of the loudest frame. In a steady sound, what stays the same is the sound itself.
FRAGMENT_SHARE = 0.9
QUIET = 1e-3  # of the loudest, which is 30 dB below it


class WindowLayout(NamedTuple):
    starts: Rows
    """Holds the first frame of each window, in order. One may reach past either end of the clip."""
    weights: Floats
    """Holds each window's share in the clip's answer. One with no sound of its own has none."""
    loudest: int
    """Gives the place of the window that is centred on the loudest sound."""


def lay_out_windows(energies: NDArray[np.float32], size: int) -> WindowLayout:
    """Returns windows of `size` frames that overlap by half, given the energy of each frame.

    They are laid out from the loudest sound and not from the clip's start, and the others count only for
    sound that lies outside that one. Silence around a sound therefore does not change its answer.
    """
    background = min(2 * np.quantile(energies, BACKGROUND_QUANTILE), MAX_BACKGROUND * energies.max())
    sound = np.maximum(energies.astype(np.float64) - background, 0)
    sound[sound < QUIET * sound.max()] = 0
    count, hop, centred = len(sound), size // 2, _loudest_start(sound, size)
    if count <= size:
        return WindowLayout(np.array([centred]), np.ones(1), 0)
    grid = np.arange(centred % hop - hop, count - size + hop, hop)
    starts = np.union1d(grid.clip(min(0, centred), max(centred, count - size)), [centred])
    loudest, within = int(np.searchsorted(starts, centred)), _sums(sound, starts, starts + size)
    is_fragment = _are_fragments(within, _sums(sound, starts[1:], starts[:-1] + size))
    sound[max(0, centred) : centred + size] = 0
    shares = _sums(sound, starts, starts + size)
    shares[is_fragment | (shares <= QUIET * within[loudest])] = 0
    shares[loudest] = within[loudest] or 1
    weights = np.sqrt(shares)
    return WindowLayout(starts, weights / weights.sum(), loudest)


def _loudest_start(sound: Floats, size: int) -> int:
    """Returns the start of the window with most sound near its middle, of those that cut off least."""
    heard = np.flatnonzero(sound)
    first, stop = (heard[0], heard[-1] + 1) if len(heard) and len(sound) > size else (0, len(sound))
    taper = np.hanning(size + 2)[1:-1]
    start = np.convolve(np.sqrt(sound), taper).argmax() - (size - 1)
    return int(np.clip(start, min(first, stop - size), max(first, stop - size)))


def _are_fragments(within: Floats, shared: Floats) -> Flags:
    """Returns which windows have only a part of what a neighbour has, given the sound in each overlap."""
    in_next = (within[:-1] < within[1:]) & (shared >= FRAGMENT_SHARE * within[:-1])
    in_previous = (within[1:] < within[:-1]) & (shared >= FRAGMENT_SHARE * within[1:])
    return np.asarray(np.append(in_next, False) | np.append(False, in_previous))


def _sums(values: Floats, starts: Rows, stops: Rows) -> Floats:
    totals = np.concatenate([[0], np.cumsum(values)])
    return np.asarray(totals[stops.clip(0, len(values))] - totals[starts.clip(0, len(values))])
