"""Defines batch sources, where a compiled step finds the rows of its batch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

import numpy as np

from engine import ops
from engine.core.session import Session
from engine.core.tensor import Tensor
from engine.core.variable import Variable
from engine.kernels.dtypes import INT64
from engine.train.batch_order import BatchOrder, Epoch
from engine.train.examples import Decoded, Examples, Patched, ScaledWindows, TokenWindows, Values, Windows

Gather = Callable[[Tensor], Tensor]
"""Traces the values of one input or target at some places of a source's tables."""


class BatchSource(ABC):
    """Holds `tables`, from which step n gathers at the `places` from n × the batch size on, with no feed."""

    inputs: Mapping[str, Gather]
    targets: Mapping[str, Gather]
    epoch: Epoch

    def __init__(self, order: BatchOrder) -> None:
        self.order = order
        self.places = Variable((order.steps_per_epoch * order.batch_size,), INT64, name="order")
        self.tables: list[Variable] = []

    def start_epoch(self, number: int) -> None:
        self.epoch = self.order.epoch(number)

    @abstractmethod
    def provide(self, session: Session, step: int) -> int:
        """Fills the tables for a step of the epoch. Returns how many steps they serve from that one on."""

    @abstractmethod
    def provide_first_batch(self, session: Session) -> None:
        """Fills the tables with the whole of the epoch's first batch, for a trial step."""


class ResidentSource(BatchSource):
    """Uses the examples themselves as its tables, so a whole epoch runs with no help from the host."""

    def __init__(
        self, examples: Examples, order: BatchOrder | None = None, session: Session | None = None
    ) -> None:
        """Without an `order`, all the rows are one batch. The sources of one `session` share their tables."""
        self._table = session.table if session else Variable.over
        self._offsets: list[tuple[Variable, TokenWindows]] = []
        rows = examples.row_numbers()
        super().__init__(order or BatchOrder(rows, len(rows)))
        self.inputs = {name: self._gather(values) for name, values in examples.inputs.items()}
        self.targets = {name: self._gather(values) for name, values in examples.targets.items()}

    def start_epoch(self, number: int) -> None:
        super().start_epoch(number)
        self.places.set_value(self.epoch.rows.reshape(-1))
        for offset, windows in self._offsets:
            offset.set_value(np.array(windows.offset(number), INT64))

    def provide(self, session: Session, step: int) -> int:
        return self.order.steps_per_epoch - step

    def provide_first_batch(self, session: Session) -> None:
        pass

    def _gather(self, values: Values) -> Gather:
        if isinstance(values, Decoded):
            raise TypeError("Decoded values need a StreamedSource.")
        if isinstance(values, Patched):
            return self._gather_patched(values)
        if isinstance(values, TokenWindows):
            return self._gather_tokens(values)
        if isinstance(values, ScaledWindows):
            return self._gather_scaled(values)
        self.tables.append(table := self._table(values.table if isinstance(values, Windows) else values))
        if not isinstance(values, Windows):
            return lambda rows: ops.gather(table, rows)
        self.tables.append(starts := self._table(values.starts))
        return lambda rows: ops.gather(
            table, ops.gather(starts, rows).reshape((*rows.shape, 1)) + ops.arange(values.length)
        )

    def _gather_patched(self, values: Patched) -> Gather:
        whole, patch = self._gather(values.table), self._gather(values.values.reshape(-1))
        columns = np.full(values.shape[1:], -1, INT64)
        columns.flat[values.places] = np.arange(width := len(values.places))

        def gather(rows: Tensor) -> Tensor:
            own = ops.constant(columns, INT64)
            firsts = rows.reshape((*rows.shape, *[1] * columns.ndim)) * width
            return ops.where(own < 0, whole(rows), patch(firsts + ops.constant(columns.clip(0), INT64)))

        return gather

    def _gather_tokens(self, windows: TokenWindows) -> Gather:
        arrays = (windows.table, windows.starts, windows.counts, windows.slack)
        table, *by_row = variables = [self._table(each) for each in arrays]
        self.tables += variables
        self._offsets.append((offset := Variable((), INT64, name="offset"), windows))

        def gather(rows: Tensor) -> Tensor:
            starts, counts, slack = (ops.gather(each, rows).reshape((*rows.shape, 1)) for each in by_row)
            places = ops.arange(windows.length)
            tokens = ops.gather(table, starts + ops.where(slack < offset, slack, offset) + places)
            return ops.where(places < counts, tokens.astype(INT64), windows.fill)

        return gather

    def _gather_scaled(self, windows: ScaledWindows) -> Gather:
        arrays = (windows.flat, windows.starts, windows.cells, windows.shifts, windows.factors)
        table, starts, *places = variables = [self._table(each) for each in arrays]
        self.tables += variables

        def gather(rows: Tensor) -> Tensor:
            firsts = ops.gather(starts, rows).reshape((*rows.shape, 1, 1)) * windows.table.shape[1]
            values, shifts, factors = (ops.gather(table, firsts + each) for each in places)
            return ops.where(ops.equal(values, values), (values - shifts) * factors, 0)

        return gather
