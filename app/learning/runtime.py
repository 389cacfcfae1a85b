"""Turns samples into predictions, whatever runs the network: the engine, PyTorch or onnxruntime."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.errors import Refusal
from app.learning.long_clips import LongClips
from app.learning.preprocessing import Preprocessing
from app.learning.samples import Samples
from app.learning.scaling import blocks
from engine.train.examples import BATCH_SIZE, Examples

Arrays = Mapping[str, NDArray[Any]]
Forward = Callable[[Examples, int], Arrays]
"""Gives a network's results by name, for some examples and a batch size."""

_VALUES_AT_ONCE = 1 << 22
_MAX_SAMPLES_AT_ONCE = 1 << 16
_VALUES_PER_BATCH = 1 << 20
_ROWS_WORTH_MORE_MEMORY = 8  # Fewer seldom repay a pass over the weights of the last layers.
_VALUES_DECODED_AT_ONCE = 1 << 18  # In a dict, each takes about 100 bytes.


def parts(preprocessing: Preprocessing, count: int, activations: int = 0) -> list[slice]:
    """Returns runs of samples whose outputs fit in memory. No batch size moves them, and so no figure."""
    widest = max(preprocessing.widest, activations)
    size = min(_MAX_SAMPLES_AT_ONCE, _power_of_two_within(_VALUES_AT_ONCE // widest))
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def batch_size_for(preprocessing: Preprocessing) -> int:
    """Returns the batch size for predicting. It is smaller for large images, lest they fill the memory."""
    usual, most = (_power_of_two_within(n * _VALUES_PER_BATCH // preprocessing.widest) for n in (1, 2))
    return min(BATCH_SIZE, max(usual, min(most, _ROWS_WORTH_MORE_MEMORY)))


def _power_of_two_within(limit: int) -> int:
    return 1 << max(0, limit.bit_length() - 1)


def run_in_parts(
    preprocessing: Preprocessing,
    samples: Samples,
    run: Forward,
    activations: int,
    *,
    lists_windows: bool = False,
) -> Iterator[tuple[Samples, Arrays]]:
    """Yields as many samples at a time as fit in memory, with what `run` gives for them."""

    def results(examples: Examples) -> Arrays:
        return checked(examples, run(examples, batch_size_for(preprocessing)))

    for part in parts(preprocessing, len(samples), activations):
        some = samples[part]
        with np.errstate(over="ignore"):  # What overflows shows in the results, and is refused there.
            examples = Examples(preprocessing.encode(some))
        clips = LongClips(preprocessing, some, lists_windows=lists_windows)
        yield some, clips.pooled(examples, results)


def run_in_blocks(
    preprocessing: Preprocessing, samples: Samples, run: Forward, activations: int = 0
) -> Iterator[tuple[Samples, Arrays]]:
    """Yields as many samples at a time as can be decoded at once, with all that `run` gave for them.

    `activations` is the number of values that it gives for each sample, besides the outputs.
    """
    width = activations + sum(math.prod(target.shape) for target in preprocessing.targets.values())
    for some, results in run_in_parts(preprocessing, samples, run, activations, lists_windows=True):
        for block in blocks(len(some), width, _VALUES_DECODED_AT_ONCE):
            yield some[block], {name: values[block] for name, values in results.items()}


def warnings_for(preprocessing: Preprocessing, samples: Samples) -> list[str]:
    """Returns what to know about how the input was read, and about the answers."""
    return [*samples.dataset.warnings, *preprocessing.warnings(samples)]


def checked(examples: Examples, results: Arrays) -> Arrays:
    inputs = (each[examples.row_numbers()] for each in examples.inputs.values())
    if not all(np.isfinite(values).all() for values in (*inputs, *results.values())):
        raise Refusal("The model's outputs overflow on this input. Is it on the scale of the training data?")
    return results
