"""Defines the batch source for data that is decoded as training goes, or that a device has no room for."""

import math
from collections.abc import Hashable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from engine import ops
from engine.backends.base import Pipe
from engine.backends.cores import core_count
from engine.core.session import Session
from engine.core.tensor import Tensor
from engine.core.variable import Variable
from engine.kernels.dtypes import INT32, Array
from engine.train.batch_order import BatchOrder
from engine.train.examples import Decoded, Examples, TokenWindows, Values
from engine.train.sources import BatchSource, Gather

PART_BYTES = 2**25  # large enough for the bus to reach its speed
MAX_DECODED_ROWS = 256  # of a part of several batches, since the first step waits for all of them
PARTS_AHEAD = 2
_ROWS_PER_TASK = 4

OwnRows = Mapping[int, slice]
"""This gives, by the size of a batch, the rows that a trainer takes of it, where that is not all."""

Tasks = list[tuple[Array, Future[Array]]]  # places in a part, and the values that go there


def row_bytes(examples: Examples) -> int:
    """Returns the room that one row takes in a streamed source's tables."""
    stored = {_key(values): _stored_bytes(values) for values in examples.columns}
    return sum(stored.values())


def _key(values: Values) -> Hashable:
    """Returns what is equal for values that can share a table, as an image and its reconstruction do."""
    return values.read if isinstance(values, Decoded) else id(values)


def _stored_bytes(values: Values) -> int:
    dtype = values.stored_dtype if isinstance(values, Decoded) else values.dtype
    return math.prod(values.shape[1:]) * dtype.itemsize


@dataclass
class _Table:
    values: Values
    variable: Variable
    is_input: bool
    pipe: Pipe | None = None


class StreamedSource(BatchSource):
    """Streams an epoch through tables that each hold two parts. Steps read one while the other is filled.

    Threads decode the next parts meanwhile. Each row has its own place, so their timing changes nothing.
    """

    def __init__(
        self,
        examples: Examples,
        order: BatchOrder,
        *,
        room: float = math.inf,
        threads: int | None = None,
        own_rows: OwnRows | None = None,
    ) -> None:
        super().__init__(order)
        rows = int(min(PART_BYTES, room / 2)) // row_bytes(examples)
        rows = min(rows, MAX_DECODED_ROWS) if examples.is_decoded else rows
        self._steps_per_part = max(1, rows // order.batch_size)
        self._part_rows, self._own_rows = self._steps_per_part * order.batch_size, own_rows or {}
        self.places.set_value(np.arange(self.places.size) % (2 * self._part_rows))
        self._tables: dict[Hashable, _Table] = {}
        self.inputs = {name: self._gather(each, is_input=True) for name, each in examples.inputs.items()}
        self.targets = {name: self._gather(each, is_input=False) for name, each in examples.targets.items()}
        self._pool = ThreadPoolExecutor(threads or core_count(), "decode")
        self._decoding: dict[int, list[Tasks]] = {}  # by part, for each table
        self._sent_part: int | None = None

    def start_epoch(self, number: int) -> None:
        super().start_epoch(number)
        self._decoding, self._sent_part, self._number = {}, None, number

    def provide(self, session: Session, step: int) -> int:
        part, done = divmod(step, self._steps_per_part)
        if part != self._sent_part:
            self._decoding = {
                each: self._decoding.get(each) or self._decode(self._steps_of(each), self._own_rows)
                for each in range(part, part + 1 + PARTS_AHEAD)
            }
            self._send(session, part, self._decoding[part])
            self._sent_part = part
        return self._steps_per_part - done

    def provide_first_batch(self, session: Session) -> None:
        self._sent_part, (first, _) = None, self.epoch.runs[0]
        self._send(session, 0, self._decode(range(1), {first.rows: slice(None)}))

    def _gather(self, values: Values, *, is_input: bool) -> Gather:
        if (key := _key(values)) not in self._tables:
            dtype = values.stored_dtype if isinstance(values, Decoded) else values.dtype
            self.tables.append(Variable.over(np.zeros((2 * self._part_rows, *values.shape[1:]), dtype)))
            self._tables[key] = _Table(values, self.tables[-1], is_input)
        table = self._tables[key].variable
        return lambda places: _expanded(values, ops.gather(table, places))

    def _steps_of(self, part: int) -> range:
        return range(self.order.steps_per_epoch)[part * self._steps_per_part :][: self._steps_per_part]

    def _decode(self, steps: range, own_rows: OwnRows) -> list[Tasks]:
        """Starts to decode some steps. A loss may count over a whole batch's targets, so all are decoded."""
        return [
            self._submit(table.values, steps, own_rows if table.is_input else {})
            if isinstance(table.values, Decoded)
            else []
            for table in self._tables.values()
        ]

    def _submit(self, values: Decoded, steps: range, own_rows: OwnRows) -> Tasks:
        rows, size = self.epoch.rows[steps.start : steps.stop].reshape(-1), self.order.batch_size
        places = [
            (step - steps.start) * size + place
            for shape, run in self.epoch.between(steps.start, steps.stop)
            for step in run
            for place in range(size)[own_rows.get(shape.rows, slice(shape.rows))]
        ]
        chunks = (np.array(places[n : n + _ROWS_PER_TASK]) for n in range(0, len(places), _ROWS_PER_TASK))
        return [(chunk, self._pool.submit(values.read, rows[chunk])) for chunk in chunks]

    def _send(self, session: Session, part: int, decoding: list[Tasks]) -> None:
        steps = self._steps_of(part)
        rows = self.epoch.rows[steps.start : steps.stop].reshape(-1)
        for table, tasks in zip(self._tables.values(), decoding, strict=True):
            table.pipe = table.pipe or session.backend.pipe(session.memory_of(table.variable))
            table.pipe(part % 2, partial(_fill, table, rows, self._number, tasks))


def _fill(table: _Table, rows: Array, epoch: int, tasks: Tasks, half: Array) -> None:
    part = half.view(table.variable.dtype).reshape(-1, *table.variable.shape[1:])
    if isinstance(table.values, TokenWindows):
        part[: len(rows)] = table.values.in_epoch(rows, epoch)
    elif not isinstance(table.values, Decoded):
        part[: len(rows)] = table.values[rows]
    for places, task in tasks:
        part[places] = task.result().reshape(-1, *part.shape[1:])


def _expanded(values: Values, stored: Tensor) -> Tensor:
    """Traces the values that stored rows stand for. A lookup gives the host's bits on every backend."""
    if isinstance(values, Decoded) and values.lookup is not None:
        channels, levels = values.lookup.shape
        codes = stored.reshape((stored.shape[0], -1, channels, values.run)).astype(INT32)
        firsts = ops.constant(np.arange(channels).reshape(-1, 1) * levels, INT32)
        stored = ops.gather(ops.constant(values.lookup.reshape(-1), values.dtype), codes + firsts)
    return stored.reshape((stored.shape[0], *values.shape[1:])) if isinstance(values, Decoded) else stored
