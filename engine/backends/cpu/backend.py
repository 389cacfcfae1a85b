"""The `cpu` backend: compiles each kernel for its exact shapes, and replays the plan on threads."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from engine.backends.base import HostBackend, Memory, Runner
from engine.backends.cores import core_count
from engine.backends.cpu.codegen import kernel_source
from engine.backends.cpu.jit import load_functions
from engine.backends.cpu.processor import Processor, host
from engine.backends.cpu.runtime import Replay
from engine.backends.cpu.schedule import make_stages
from engine.backends.cpu.tiling import choose_tiling
from engine.kernels.buffer import Buffer
from engine.kernels.dtypes import INT64
from engine.kernels.plan import Plan, Target


class CpuBackend(HostBackend):
    name = "cpu"
    target = Target(packs_operands=True, piece_elements=2**17)  # half of a 1 MB cache

    def __init__(self, threads: int | None = None, processor: Processor | None = None) -> None:
        super().__init__()
        self.threads = max(1, threads or core_count())
        self.processor = processor or host()
        # Its threads start when first needed, sleep between calls, and end when it is collected.
        self.pool = ThreadPoolExecutor(self.threads, "kernels")

    def load(self, plan: Plan, externals: Mapping[Buffer, Memory]) -> Runner:
        return _Loaded(self, plan, externals)


class _Loaded:
    """Holds the memory and the code that the replay's tables point into."""

    def __init__(self, backend: CpuBackend, plan: Plan, externals: Mapping[Buffer, Memory]) -> None:
        self.memory = backend.bind(plan, externals)
        addresses = {buffer: array.ctypes.data for buffer, array in self.memory.items()}
        self.tilings = [choose_tiling(kernel, backend.processor) for kernel in plan.kernels]
        self.code = load_functions(list(map(kernel_source, plan.kernels, self.tilings)), backend.processor)
        self.arguments = [np.array([addresses[b] for b in kernel.buffers], INT64) for kernel in plan.kernels]
        functions = [
            (code.address, args.ctypes.data) for code, args in zip(self.code, self.arguments, strict=True)
        ]
        stages = make_stages(plan, self.tilings, addresses, backend.threads)
        self.replay = Replay(stages, functions, backend.processor, backend.pool)

    def __call__(self, times: int) -> None:
        self.replay(times)
