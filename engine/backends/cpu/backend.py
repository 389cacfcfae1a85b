"""The `cpu` backend: compiles each kernel for its exact shapes, and replays the plan on threads."""

import itertools
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from engine.backends.base import HostBackend, Memory, Runner, aligned_zeros
from engine.backends.cores import core_count
from engine.backends.cpu.codegen import kernel_source
from engine.backends.cpu.jit import load_functions
from engine.backends.cpu.processor import Processor, host
from engine.backends.cpu.runtime import Replay
from engine.backends.cpu.schedule import make_stages, scratch_of
from engine.backends.cpu.tiling import choose_tiling
from engine.kernels.buffer import Buffer
from engine.kernels.dtypes import INT64, UINT8, Array
from engine.kernels.plan import ALIGNMENT, Plan, Target


class CpuBackend(HostBackend):
    name = "cpu"
    target = Target(packs_operands=True, cuts_products=True, piece_elements=2**17)  # half of a 1 MB cache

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
        return runner.replay.ticks()


class _Loaded:
    """Holds the memory and the code that the replay's tables point into."""

    def __init__(self, backend: CpuBackend, plan: Plan, externals: Mapping[Buffer, Memory]) -> None:
        self.memory = backend.bind(plan, externals)
        addresses = {buffer: array.ctypes.data for buffer, array in self.memory.items()}
        self.tilings = [choose_tiling(kernel, backend.processor) for kernel in plan.kernels]
        self.code = load_functions(list(map(kernel_source, plan.kernels, self.tilings)), backend.processor)
        stages = make_stages(plan, self.tilings, addresses, backend.threads)
        calls = {(call.kernel, call.replica) for stage in stages for share in stage for call in share}
        self.replicas = [_replicate(plan) for _ in range(max((replica for _, replica in calls), default=0))]
        places = [addresses] + [
            addresses | {buffer: array.ctypes.data for buffer, array in replica.items()}
            for replica in self.replicas
        ]
        self.arguments = {
            (kernel, replica): np.array([places[replica][b] for b in plan.kernels[kernel].buffers], INT64)
            for kernel, replica in calls
        }
        functions = {
            key: (self.code[key[0]].address, arguments.ctypes.data)
            for key, arguments in self.arguments.items()
        }
        self.replay = Replay(stages, functions, backend.processor, backend.pool)

    def __call__(self, times: int) -> None:
        self.replay(times)


def _replicate(plan: Plan) -> dict[Buffer, Array]:
    """Another thread's scratch. Loops run one after the other, so they all use one block."""
    loops = [list(buffers) for buffers in scratch_of(plan).values()]
    starts = [
        [0, *itertools.accumulate(-(-buffer.nbytes // ALIGNMENT) * ALIGNMENT for buffer in buffers)]
        for buffers in loops
    ]
    block = aligned_zeros(max(each[-1] for each in starts), UINT8)
    return {
        b: block[start:] for pair in zip(loops, starts, strict=True) for b, start in zip(*pair, strict=False)
    }
