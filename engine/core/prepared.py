"""Runs a plan's preparation whenever what it left may be out of date, and at no other time."""

from collections.abc import Mapping

import numpy as np

from engine.backends.base import Backend, Memory, aligned_zeros
from engine.core.variable import Variable
from engine.kernels.buffer import Buffer
from engine.kernels.dtypes import UINT8
from engine.kernels.plan import Preparation


class PreparedMemory:
    """Holds the one block that a session's plans take turns in, so that each batch size costs no more."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.contents: object = None
        """This tells which preparation ran last, and on which weights."""
        self._host = np.empty(0, UINT8)

    def share_out(self, preparation: Preparation) -> dict[Buffer, Memory]:
        if preparation.nbytes > len(self._host):
            # Earlier plans keep their block, so blocks double. A page costs nothing until it is written.
            self._host = aligned_zeros(1 << (preparation.nbytes - 1).bit_length(), UINT8)
            self._memory = self.backend.place(self._host)
        return {
            buffer: self.backend.within(
                self._memory, start, self._host[start:][: buffer.nbytes].view(buffer.dtype)
            )
            for buffer, start in preparation.offsets.items()
        }


class Prepared:
    """Holds a loaded preparation, and the memory of the `values` that it leaves."""

    def __init__(
        self,
        shared: PreparedMemory,
        preparation: Preparation,
        variables: Mapping[Buffer, Variable],
        memory: Mapping[Buffer, Memory],
    ) -> None:
        backend, self._shared, self._identity = shared.backend, shared, object()
        self._weights = [variables[each] for each in preparation.plan.externals if each in variables]
        self.values = shared.share_out(preparation)
        self._replay = backend.load(preparation.plan, {**memory, **self.values})

    def refresh(self) -> None:
        # The counts only grow, so their sum changes with any of them.
        wanted = self._identity, sum(each.version + each.plan_writes for each in self._weights)
        if self._shared.contents != wanted:
            self._shared.contents = None  # An interruption must not leave it claimed by another.
            self._replay(1)
            self._shared.contents = wanted
