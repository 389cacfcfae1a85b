"""The `cpu` backend compiles each kernel for its exact shapes, and replays the plan on threads."""

import threading
from collections.abc import Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import starmap
from weakref import WeakKeyDictionary

import numpy as np

from engine.backends.base import HostBackend, Memory, Runner, aligned_zeros
from engine.backends.cores import core_count
from engine.backends.cpu.codegen import kernel_source
from engine.backends.cpu.jit import Code, load_functions
from engine.backends.cpu.processor import Processor, host
from engine.backends.cpu.runtime import Replay
from engine.backends.cpu.schedule import make_stages
from engine.backends.cpu.tiling import Tiling, choose_tiling
from engine.kernels.buffer import Buffer
from engine.kernels.dtypes import INT64, UINT8, Array
from engine.kernels.kernel import Kernel
from engine.kernels.plan import Plan, Target

_Compiled = tuple[list[Tiling], list[Code]]
# The members of an ensemble all load one plan.
_by_plan: WeakKeyDictionary[Plan, dict[Processor, _Compiled]] = WeakKeyDictionary()
_compiling = threading.Lock()


class CpuBackend(HostBackend):
    name = "cpu"
    target = Target(packs_operands=True, cuts_products=True, cache_elements=2**17)  # half of a 1 MB cache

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
        with _compiling:
            if backend.processor not in (compiled := _by_plan.setdefault(plan, {})):
                compiled[backend.processor] = _compile(plan.kernels, backend.processor)
        self.tilings, self.code = compiled[backend.processor]
        stages = make_stages(plan, self.tilings, addresses, backend.threads)
        calls = {(call.kernel, call.replica) for stage in stages for share in stage for call in share}
        maximum = max((replica for _, replica in calls), default=0)
        self.replicas = [aligned_zeros(plan.scratch_bytes, UINT8) for _ in range(maximum)]
        scratch = {buffer: start for buffer, start in plan.offsets.items() if start < plan.scratch_bytes}
        places = [addresses] + [
            addresses | {buffer: replica.ctypes.data + start for buffer, start in scratch.items()}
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
        panel_bytes = max((tiling.panel_bytes for tiling in self.tilings), default=0)
        self.replay = Replay(stages, functions, panel_bytes, backend.processor, backend.pool)

    def __call__(self, times: int) -> None:
        self.replay(times)


def _compile(kernels: Sequence[Kernel], processor: Processor) -> _Compiled:
    """Returns each kernel's tiling and code. Equal kernels, as of a deep network's layers, share them."""
    first: dict[Hashable, Kernel] = {}
    alike = [first.setdefault(kernel.signature, kernel) for kernel in kernels]
    tilings = {kernel: choose_tiling(kernel, processor) for kernel in first.values()}
    code = dict(zip(tilings, load_functions(starmap(kernel_source, tilings.items()), processor), strict=True))
    return [tilings[kernel] for kernel in alike], [code[kernel] for kernel in alike]
