"""Writes one CUDA C source for a plan: a function for each kernel, and an entry point for each launch."""

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from engine.backends.cuda.codegen import THREADS_WANTED, kernel_function
from engine.backends.cuda.writer import PRELUDE, THREADS, Function
from engine.kernels.buffer import Buffer
from engine.kernels.kernel import Kernel
from engine.kernels.plan import Plan

# Products and sums are fused where the source says so and nowhere else, so one formula always rounds one way.
COMPILER_OPTIONS = ("--fmad=false",)


class Entry(NamedTuple):
    """An entry point takes the buffers' addresses or one table of them and then, within a loop, the time."""

    name: str
    blocks: int
    buffers: list[Buffer]
    # The arguments of a launch may take 4 KB, which is too few for the optimizer of a large model.
    takes_table: bool


class Module:
    def __init__(self, plan: Plan, threads_wanted: int = THREADS_WANTED) -> None:
        self._definitions: dict[str, str] = {}
        self._threads_wanted = threads_wanted
        self.entries = {
            launch.start: self._entry(plan.kernels[launch.start : launch.stop])
            for launch in plan.launches
            if not plan.kernels[launch.start].library
        }
        """The entry points are keyed by the number of the launch's first kernel."""
        self.source = "\n".join([PRELUDE, *self._definitions.values()])

    def _entry(self, kernels: Sequence[Kernel]) -> Entry:
        functions = [kernel_function(kernel, self._threads_wanted) for kernel in kernels]
        starts = list(itertools.accumulate((function.blocks for function in functions), initial=0))
        takes_table, moment = len(kernels) > 1, ["moment"] * bool(kernels[0].time)
        numbers = itertools.count()
        calls = []
        for function, start in zip(functions, starts, strict=False):
            pointers = [
                f"({type_})table[{next(numbers)}]" if takes_table else f"b{next(numbers)}"
                for type_ in function.pointer_types
            ]
            arguments = ", ".join([f"blockIdx.x - {start}", "shared", *pointers, *moment])
            calls.append((start, f"{self._define('work', function.source)}({arguments});"))
        parameters = ["void* const* __restrict__ table"] if takes_table else functions[0].parameters
        lines = [
            f'extern "C" __global__ void __launch_bounds__({THREADS}) '
            f"NAME({', '.join(parameters + ['int moment'] * len(moment))}) {{",
            _shared_memory(functions),
            *_branches(calls, "  "),
            "}\n",
        ]
        buffers = [buffer for kernel in kernels for buffer in kernel.buffers]
        return Entry(self._define("launch", "\n".join(lines)), starts[-1], buffers, takes_table)

    def _define(self, prefix: str, source: str) -> str:
        """Defines a function and returns its name. Equal sources are defined once."""
        name = f"{prefix}_{hashlib.sha256(source.encode()).hexdigest()[:16]}"
        self._definitions[name] = source.replace(" NAME(", f" {name}(")
        return name


def _shared_memory(functions: Sequence[Function]) -> str:
    """Declares shared memory once for all the functions, since a block runs only one of them."""
    words = -(-max(function.shared_bytes for function in functions) // 8)
    return f"  __shared__ long long shared[{words}];" if words else "  void* shared = 0;"


def _branches(calls: Sequence[tuple[int, str]], indent: str) -> Iterator[str]:
    """Finds the call that a block belongs to, by halving."""
    if len(calls) == 1:
        yield indent + calls[0][1]
        return
    middle = len(calls) // 2
    yield f"{indent}if (blockIdx.x < {calls[middle][0]}) {{"
    yield from _branches(calls[:middle], indent + "  ")
    yield f"{indent}}} else {{"
    yield from _branches(calls[middle:], indent + "  ")
    yield f"{indent}}}"
