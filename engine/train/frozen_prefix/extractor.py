"""Runs a frozen prefix."""

import math
from collections.abc import Mapping

import numpy as np

from engine.backends.base import Backend
from engine.core.session import Compiled, Session
from engine.core.variable import Variable
from engine.kernels.dtypes import Array
from engine.layers.masks import padding_tokens
from engine.layers.network import Network
from engine.train.examples import BATCH_SIZE
from engine.train.first_step_check import MIN_ROWS, check_trace
from engine.train.frozen_prefix.cutting import Prefix, Traced
from engine.train.length_buckets import bucket_steps, text_lengths
from engine.train.step import Trace

_INPUT_VALUES_PER_BATCH = 1 << 20
_INPUT_VALUES_PER_GPU_BATCH = 1 << 23
_TOKENS_PER_BATCH = 384  # Larger batches of like length would more often be partly empty.


class FeatureExtractor:
    """Gives a prefix's features. The batch size is its own, so no job's settings change a row's bits."""

    def __init__(self, network: Network, prefix: Prefix, backend: Backend) -> None:
        self._network, self._prefix, self.backend = network, prefix, backend
        width = sum(math.prod(network.input_shapes[name]) for name in prefix.inputs)
        values = _INPUT_VALUES_PER_GPU_BATCH if backend.is_accelerator else _INPUT_VALUES_PER_BATCH
        self.batch_size = min(BATCH_SIZE, 1 << max(0, (values // width).bit_length() - 1))
        self._padding = {} if backend.is_accelerator else _removable_padding(network, prefix)
        self._session = Session(backend)
        self._plans: dict[int, tuple[Compiled, Traced]] = {}

    def __call__(self, inputs: Mapping[str, Array], rows: Array) -> list[Array]:
        """Returns each feature for the prefix's inputs, which are these sorted rows of a dataset.

        A row always takes the same length and place in its batch, since a library may round differently
        in another.
        """
        results = [np.empty((len(rows), *shape), np.float32) for shape in self._prefix.features.values()]
        lengths = self._lengths(inputs, len(rows))
        for length in np.unique(lengths).tolist():
            size = max(1, min(self.batch_size, _TOKENS_PER_BATCH // length)) if length else self.batch_size
            if length not in self._plans:
                self._plans[length] = self._compile(inputs, size, length)
            compiled, traced = self._plans[length]
            (waiting,) = np.nonzero(lengths == length)
            while len(waiting):
                places, firsts = np.unique(rows[waiting] % size, return_index=True)
                members, waiting = waiting[firsts], np.delete(waiting, firsts)
                picked = np.full(size, members[0])
                picked[places] = members
                fed = {
                    traced.feeds[name]: each[picked, :length] if length else each[picked]
                    for name, each in inputs.items()
                }
                for result, features in zip(results, compiled.run(fed), strict=True):
                    result[members] = features[places]
        return results

    def _lengths(self, inputs: Mapping[str, Array], count: int) -> Array:
        """Returns the length that each row's texts are cut to, or zeros if no padding can be cut off."""
        if not self._padding:
            return np.zeros(count, np.int64)
        ends = [text_lengths(inputs[name], padding) for name, padding in self._padding.items()]
        steps = bucket_steps(max(inputs[name].shape[1] for name in self._padding))
        lengths: Array = steps[np.searchsorted(steps, np.max(ends, 0))]
        return lengths

    def _compile(self, inputs: Mapping[str, Array], size: int, length: int) -> tuple[Compiled, Traced]:
        if self.backend.is_accelerator:
            self._check(inputs)
        traced = Traced(self._network.eval(), size, dict.fromkeys(self._padding, length))
        features = [traced.activations[link] for link in self._prefix.features]
        feeds = [traced.feeds[name] for name in self._prefix.inputs]
        return self._session.compile(features, feeds, prepares=True), traced

    def _check(self, inputs: Mapping[str, Array]) -> None:
        """Checks the prefix against the reference, since a job's first-step check does not reach it."""
        traced = Traced(self._network.eval(), MIN_ROWS)
        first = {
            traced.feeds[name]: Variable.over(np.resize(each[:MIN_ROWS], traced.feeds[name].shape))
            for name, each in inputs.items()
        }
        for node in traced.graph.nodes.values():
            node.replace_inputs(first)
        features = [traced.activations[link] for link in self._prefix.features]
        check_trace(self.backend, Trace(traced.graph, [], {"": features}, {}), MIN_ROWS / self.batch_size)


def _removable_padding(network: Network, prefix: Prefix) -> dict[str, int]:
    """Returns the padding token of each of a prefix's inputs, if its features are the same without any."""
    padding = padding_tokens(network.eval())
    if not padding.keys() >= {*prefix.inputs}:
        return {}
    activations = Traced(network).activations
    if any(activations[link].mask is not None for link in prefix.features):
        return {}  # It has a value for each position.
    return {name: padding[name] for name in prefix.inputs}
