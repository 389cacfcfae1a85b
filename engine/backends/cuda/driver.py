"""Every call into CuPy that training makes. All work goes to the device's default stream, in order."""

from collections.abc import Sequence
from typing import Any

import cupy

from engine.backends.base import Memory
from engine.backends.cuda.backend import COMPILER_OPTIONS, Call
from engine.errors import EngineError
from engine.kernels.dtypes import Array


class CupyDriver:
    def __init__(self, number: int = 0) -> None:
        self._device = cupy.cuda.Device(number)

    def allocate(self, nbytes: int) -> Memory:
        try:
            with self._device:
                return cupy.empty(nbytes, dtype=cupy.uint8)
        except cupy.cuda.memory.OutOfMemoryError as error:
            advice = "Use a smaller batch size, a smaller model or less data."
            raise EngineError(f"The GPU has no room for {nbytes / 2**20:,.0f} MB more. {advice}") from error

    def upload(self, host: Array, memory: Memory) -> None:
        with self._device:
            memory.set(host)

    def download(self, memory: Memory, host: Array) -> None:
        with self._device:
            memory.get(out=host)

    def compile(self, source: str, names: Sequence[str]) -> Sequence[Any]:
        with self._device:
            module = cupy.RawModule(code=source, options=COMPILER_OPTIONS)
            # A function does not keep its module loaded.
            return [(module.get_function(name), module) for name in names]

    def launch(self, calls: Sequence[Call], times: int) -> None:
        launches = [(call.function[0], (call.blocks,), (call.threads,), call.arguments) for call in calls]
        with self._device:
            for _ in range(times):
                for function, grid, block, arguments in launches:
                    function(grid, block, arguments)
