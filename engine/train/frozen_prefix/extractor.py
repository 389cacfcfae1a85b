"""Runs a frozen prefix."""

import math
from collections.abc import Mapping

import numpy as np

from engine.backends.base import Backend
from engine.core.session import Compiled, Session
from engine.core.variable import Variable
from engine.kernels.dtypes import Array
from engine.layers.network import Network
from engine.train.examples import BATCH_SIZE
from engine.train.first_step_check import MIN_ROWS, check_trace
from engine.train.frozen_prefix.cutting import Prefix, Traced
from engine.train.step import Trace

_INPUT_VALUES_PER_BATCH = 1 << 20
_INPUT_VALUES_PER_GPU_BATCH = 1 << 23


class FeatureExtractor:
    """Gives a prefix's features. The batch size is its own, so no job's settings change a row's bits."""

    def __init__(self, network: Network, prefix: Prefix, backend: Backend) -> None:
        self._network, self._prefix, self.backend = network, prefix, backend
        width = sum(math.prod(network.input_shapes[name]) for name in prefix.inputs)
        values = _INPUT_VALUES_PER_GPU_BATCH if backend.is_accelerator else _INPUT_VALUES_PER_BATCH
        self.batch_size = min(BATCH_SIZE, 1 << max(0, (values // width).bit_length() - 1))
        self._plan: tuple[Compiled, Traced] | None = None

    def __call__(self, inputs: Mapping[str, Array], rows: Array) -> list[Array]:
        """Returns each feature for the prefix's inputs, which are these sorted rows of a dataset.

        A row always takes the same place in its batch, since a library may round differently in another.
        """
        compiled, traced = self._plan = self._plan or self._compile(inputs)
        numbers, places = np.divmod(rows, self.batch_size)
        batches = []
        for number in np.unique(numbers):
            (members,) = np.nonzero(numbers == number)
            picked = np.full(self.batch_size, members[0])
            picked[places[members]] = members
            features = compiled.run({traced.feeds[name]: each[picked] for name, each in inputs.items()})
            batches.append([each[places[members]] for each in features])
        return [np.concatenate(each) for each in zip(*batches, strict=True)]

    def _compile(self, inputs: Mapping[str, Array]) -> tuple[Compiled, Traced]:
        if self.backend.is_accelerator:
            self._check(inputs)
        traced = Traced(self._network.eval(), self.batch_size)
        features = [traced.activations[link] for link in self._prefix.features]
        feeds = [traced.feeds[name] for name in self._prefix.inputs]
        return Session(self.backend).compile(features, feeds), traced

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
