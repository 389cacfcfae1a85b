"""Makes random changes to a batch of spectrograms, as part of the step's graph.

A batch is rows × bands × frames of levels, which run from 0 for silence to 1.
"""

from engine import ops
from engine.core.tensor import Tensor
from engine.kernels.dtypes import FLOAT32, INT32
from engine.ops.random import random_by_row

_NOISE_SPREAD = 0.12  # of the levels of steady noise, from one band and frame to the next
_NOISE_TILT = 0.3  # from the lowest band to the highest


def shifted(batch: Tensor, share: float) -> Tensor:
    """Moves each row in time by up to this share of its frames. What leaves one end enters at the other."""
    rows, bands, frames = batch.shape
    most = round(share * frames)
    moves = (_draw(batch, "time_shift") * (2 * most + 1)).astype(INT32) - most
    places = ops.arange(frames).astype(INT32) + moves
    places = ops.where(places < 0, places + frames, ops.where(places < frames, places, places - frames))
    firsts = (ops.arange(rows * bands) * frames).reshape((rows, bands, 1))
    return ops.gather(batch.reshape((batch.size,)), firsts + places.astype(firsts.dtype))


def with_noise(batch: Tensor, level: float) -> Tensor:
    """Covers what is quiet with noise of a random colour, whose level is up to this one."""
    tilt = (_draw(batch, "noise_tilt") - 0.5) * 2 * _NOISE_TILT * (_places(batch, 1) / batch.shape[1] - 0.5)
    grain = (random_by_row(batch.shape, "noise_grain") - 0.5) * _NOISE_SPREAD
    # A third of the rows get next to none, as clean clips must be learnt too.
    noise = (1.5 * _draw(batch, "noise_level") - 0.5) * level + tilt + grain
    return ops.where(batch < noise, noise, batch)


def masked(batch: Tensor, axis: int, share: float) -> Tensor:
    """Silences one run of bands or frames in each row, which has up to this share of them."""
    size = batch.shape[axis]
    width = _draw(batch, f"mask_width_{axis}") * (share * size)
    middle = width / 2 + _draw(batch, f"mask_place_{axis}") * (size - width)
    return ops.where(ops.abs(_places(batch, axis) + 0.5 - middle) < width / 2, 0, batch)


def _draw(batch: Tensor, name: str) -> Tensor:
    return random_by_row((batch.shape[0], 1, 1), name)


def _places(batch: Tensor, axis: int) -> Tensor:
    places = ops.arange(batch.shape[axis]).astype(FLOAT32)
    return places.reshape((1, -1, 1) if axis == 1 else (1, 1, -1))
