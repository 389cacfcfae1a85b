"""The `cuda` backend: one generated kernel launch for each kernel of a plan, over one arena on the device."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from engine.backends.base import Backend, Memory, Runner
from engine.backends.cuda.codegen import Launch, kernel_launch
from engine.kernels.buffer import Buffer
from engine.kernels.dtypes import UINT8, Array
from engine.kernels.plan import Plan, Target

# Products and sums are fused where the source says so and nowhere else, so one formula always rounds one way.
COMPILER_OPTIONS = ("--fmad=false",)


class Call(NamedTuple):
    function: Any
    blocks: int
    threads: int
    arguments: tuple[Memory | np.int32, ...]


class Driver(Protocol):
    """All that is asked of a GPU. Its memory is an array of bytes that can be sliced."""

    def allocate(self, nbytes: int) -> Memory: ...
    def upload(self, host: Array, memory: Memory) -> None: ...
    def download(self, memory: Memory, host: Array) -> None: ...
    def compile(self, source: str, names: Sequence[str]) -> Sequence[Any]: ...
    def launch(self, calls: Sequence[Call], times: int) -> None: ...


class CudaBackend(Backend):
    name = "cuda"
    target = Target(parallel_sums=2**19)

    def __init__(self, driver: Driver) -> None:
        self.driver = driver

    def place(self, host: Array) -> Memory:
        memory = self.driver.allocate(host.nbytes)
        self.push(host, memory)
        return memory

    def push(self, host: Array, memory: Memory) -> None:
        self.driver.upload(host.view(UINT8), memory)

    def pull(self, memory: Memory, host: Array) -> None:
        self.driver.download(memory, host.view(UINT8))

    def load(self, plan: Plan, externals: Mapping[Buffer, Memory]) -> Runner:
        arena = self.driver.allocate(plan.arena_bytes)
        memory = {**externals, **{b: arena[start : start + b.nbytes] for b, start in plan.offsets.items()}}
        launches = [kernel_launch(kernel) for kernel in plan.kernels]
        source, names = module_source(launches)
        functions = self.driver.compile(source, names)
        calls = []
        for number, moment in plan.sequence():
            kernel, launch = plan.kernels[number], launches[number]
            arguments = [memory[buffer] for buffer in kernel.buffers] + [np.int32(moment)] * bool(kernel.time)
            calls.append(Call(functions[number], launch.blocks, launch.threads, tuple(arguments)))
        return lambda times: self.driver.launch(calls, times)


def module_source(launches: Sequence[Launch]) -> tuple[str, list[str]]:
    """One source that has each distinct kernel once, and the function's name for every launch."""
    names = ["kernel_" + hashlib.sha256(launch.source.encode()).hexdigest()[:16] for launch in launches]
    sources = {
        name: launch.source.replace(" kernel(", f" {name}(")
        for name, launch in zip(names, launches, strict=True)
    }
    return "\n".join(sources.values()), names
