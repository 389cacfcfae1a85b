"""Training data that a device has no room for. It goes there a part at a time, ahead of the steps."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from engine.backends.base import Pipe
from engine.core.session import Session
from engine.core.variable import Variable
from engine.kernels.dtypes import Array
from engine.train.examples import Examples, Windows

PART_BYTES = 2**25  # large enough for the bus to reach its speed


def _sources(examples: Examples) -> list[Array | Windows]:
    return [*examples.inputs.values(), *examples.targets.values()]


def row_bytes(examples: Examples) -> int:
    return sum(math.prod(values.shape[1:]) * values.dtype.itemsize for values in _sources(examples))


class Stream:
    """The step reads `standing_in`, a table of two parts, from start to end and round again."""

    def __init__(self, examples: Examples, batch_size: int, room: float) -> None:
        self.steps_per_part = max(1, int(min(PART_BYTES, room / 2)) // (row_bytes(examples) * batch_size))
        self._examples, self._rows = examples, self.steps_per_part * batch_size

        def halves(sources: Mapping[str, Array | Windows]) -> dict[str, Array]:
            return {name: np.zeros((2 * self._rows, *a.shape[1:]), a.dtype) for name, a in sources.items()}

        places = np.arange(len(examples.row_numbers())) % (2 * self._rows)
        self.standing_in = Examples(halves(examples.inputs), halves(examples.targets), places)
        self._pipes: list[tuple[Pipe, Array | Windows]] = []
        self._order, self._part = places, -1

    def connect(
        self, session: Session, inputs: Mapping[str, Variable], targets: Mapping[str, Variable]
    ) -> None:
        pairs: Sequence[tuple[Mapping[str, Variable], Mapping[str, Array | Windows]]]
        pairs = ((inputs, self._examples.inputs), (targets, self._examples.targets))
        self._pipes = [
            (session.backend.pipe(session.memory_of(table)), sources[name])
            for tables, sources in pairs
            for name, table in tables.items()
        ]

    def start_epoch(self, order: Array) -> None:
        self._order, self._part = order, -1

    def provide(self, step: int) -> int:
        """Sends the part that holds a step of the epoch. Gives how many steps it serves from that one on."""
        part, done = divmod(step, self.steps_per_part)
        if part != self._part:
            self._part, rows = part, self._order[part * self._rows :][: self._rows]
            for pipe, source in self._pipes:
                pipe(part % 2, partial(_gather, source, rows))
        return self.steps_per_part - done


def _gather(source: Array | Windows, rows: Array, half: Array) -> None:
    half.view(source.dtype).reshape(-1, *source.shape[1:])[: len(rows)] = source[rows]
