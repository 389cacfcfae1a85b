"""The `cpu` backend compiles each kernel for its exact shapes, and replays the plan on threads."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from engine.backends.base import HostBackend, Memory, Runner, aligned_zeros
from engine.backends.cores import core_count
from engine.backends.cpu.plan_code import code_for
from engine.backends.cpu.processor import Processor, host
from engine.backends.cpu.runtime import Replay
from engine.backends.cpu.schedule import Schedule
from engine.backends.cpu.thread_tuner import ThreadTuner
from engine.kernels.buffer import Buffer
from engine.kernels.dtypes import INT64, UINT8, Array
from engine.kernels.index import Pieces
from engine.kernels.plan import Plan, Target


class CpuBackend(HostBackend):
    name = "cpu"
    target = Target(packs_operands=True, cuts_products=True, cache_elements=2**17)  # half of a 1 MB cache
    max_prepared_bytes = 2**28

    def __init__(self, threads: int | None = None, processor: Processor | None = None) -> None:
        super().__init__()
        self.threads = max(1, threads or core_count())
        self.processor = processor or host()
        # Its threads start when first needed, sleep between calls, and end when it is collected.
        self.pool = ThreadPoolExecutor(self.threads, "kernels")

    def load(self, plan: Plan, externals: Mapping[Buffer, Memory]) -> Runner:
        return _Loaded(self, plan, externals)

    def ticks(self, runner: Runner) -> Array:
        assert isinstance(runner, _Loaded)
        ticks: Array = np.sum([replay.ticks() for replay in runner.replays.values()], axis=0)
        return ticks


class _Loaded:
    """Holds the memory and the code that the replays' tables point into."""

    def __init__(self, backend: CpuBackend, plan: Plan, externals: Mapping[Buffer, Memory]) -> None:
        self.memory = backend.bind(plan, externals)
        addresses = {buffer: array.ctypes.data for buffer, array in self.memory.items()}
        self.tilings, self.code = code_for(plan, backend.processor, backend.threads)
        self._processor, self._pool = backend.processor, backend.pool
        self._schedule, self._scratch_bytes = Schedule(plan, self.tilings, addresses), plan.scratch_bytes
        self._scratch: list[Array] = []  # for each replica but the first, which has the arena's
        # By kernel and replica, the addresses of its buffers.
        self._arguments = {
            (number, 0): np.array([addresses[buffer] for buffer in kernel.buffers], INT64)
            for number, kernel in enumerate(plan.kernels)
        }
        self._offsets = {
            number: np.array(
                [plan.offsets.get(buffer, plan.scratch_bytes) for buffer in kernel.buffers], INT64
            )
            for number, kernel in enumerate(plan.kernels)
            if isinstance(kernel.time, Pieces)
        }
        widest = self._new_replay(backend.threads)
        self.replays, self.tuner = {widest.threads: widest}, ThreadTuner(widest.threads)

    def __call__(self, times: int) -> None:
        self.tuner.run(self._replay, times)

    def _replay(self, threads: int) -> Replay:
        if threads not in self.replays:
            self.replays[threads] = self._new_replay(threads)
        return self.replays[threads]

    def _new_replay(self, threads: int) -> Replay:
        panel_bytes = max((tiling.panel_bytes for tiling in self.tilings), default=0)
        return Replay(
            self._schedule.stages(threads), self._function, panel_bytes, self._processor, self._pool
        )

    def _function(self, kernel: int, replica: int) -> tuple[int, int]:
        if (kernel, replica) not in self._arguments:
            self._scratch += [
                aligned_zeros(self._scratch_bytes, UINT8) for _ in range(len(self._scratch), replica)
            ]
            offsets, start = self._offsets[kernel], self._scratch[replica - 1].ctypes.data
            self._arguments[kernel, replica] = np.where(
                offsets < self._scratch_bytes, start + offsets, self._arguments[kernel, 0]
            )
        return self.code[kernel].address, self._arguments[kernel, replica].ctypes.data
