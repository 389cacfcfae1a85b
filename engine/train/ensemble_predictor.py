"""Predicts with an ensemble: by the mean of its members' outputs, or each row by one member alone."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from engine.kernels.dtypes import Array, is_float
from engine.train.examples import BATCH_SIZE, Examples
from engine.train.predictor import Predictor

MEMBER = "(member)"
"""Examples with an input of this name are each predicted by the member with that number, from 0."""


class EnsemblePredictor(Predictor):
    """Leaves all the running to its members. Its `network` and its activations are the first member's."""

    def __init__(self, members: Sequence[Predictor], pool: Executor | None = None) -> None:
        """Members that share no arena may predict their own rows side by side, in a `pool`."""
        self._members, self._pool, self.network = list(members), pool, members[0].network

    @property
    def members(self) -> list[Predictor]:
        return self._members

    def run(
        self, examples: Examples, batch_size: int = BATCH_SIZE, layers: Sequence[str] = ()
    ) -> dict[str, Array]:
        if MEMBER in examples.inputs:
            return self._run_apart(examples, batch_size, layers)
        first, *others = self.members
        results = first.run(examples, batch_size, layers)
        # Whole numbers, such as the indices of an ArgMax, have no mean.
        averaged = [name for name in self.network.output_shapes if is_float(results[name].dtype)]
        for member in others:
            outputs = member.run(examples, batch_size)
            for name in averaged:
                results[name] += outputs[name]
        return results | {name: results[name] / len(self.members) for name in averaged}

    def gradient(
        self, inputs: Mapping[str, Array], output: str, weights: Array, layer: str
    ) -> tuple[Array, Array]:
        """Returns the members' means, which at an Input are the ensemble's own value and gradient."""
        activations, gradients = zip(
            *(member.gradient(inputs, output, weights, layer) for member in self.members), strict=True
        )
        return np.mean(activations, axis=0), np.mean(gradients, axis=0)

    def shape_of(self, layer: str) -> tuple[int, ...]:
        return self.members[0].shape_of(layer)

    def _run_apart(self, examples: Examples, batch_size: int, layers: Sequence[str]) -> dict[str, Array]:
        rows, inputs = examples.row_numbers(), dict(examples.inputs)
        numbers, results = inputs.pop(MEMBER)[rows], dict[str, Array]()

        def run(number: int) -> dict[str, Array]:
            own = replace(examples, inputs=inputs, rows=rows[numbers == number])
            return self.members[number].run(own, batch_size, layers)

        named = np.unique(numbers).tolist()
        for number, own in zip(
            named, self._pool.map(run, named) if self._pool else map(run, named), strict=True
        ):
            for name, values in own.items():
                if name not in results:
                    results[name] = np.empty((len(rows), *values.shape[1:]), values.dtype)
                results[name][numbers == number] = values
        return results


def predictor_of(members: Sequence[Predictor]) -> Predictor:
    return EnsemblePredictor(members) if members[1:] else members[0]
