"""Measures how fast this machine's CPU multiplies matrices, for estimates of how long work takes."""

import functools
import timeit

import numpy as np
from threadpoolctl import threadpool_limits

from engine.backends.cores import core_count

_MAX_USEFUL_CORES = 8
_PROBE_SIDE = 256


@functools.cache
def multiply_adds_per_second() -> float:
    """Returns the rate of one core."""
    matrix = np.ones((_PROBE_SIDE, _PROBE_SIDE), np.float32)
    with threadpool_limits(1, "blas"):
        return _PROBE_SIDE**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=20))


def useful_cores() -> int:
    return min(core_count(), _MAX_USEFUL_CORES)
