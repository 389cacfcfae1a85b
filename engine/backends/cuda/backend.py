"""The `cuda` backend captures a plan once as a CUDA graph, over one arena, and then replays it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from engine.backends.base import Backend, Pipe, ReplanNeeded, Runner
from engine.backends.cuda.codegen import THREADS_WANTED
from engine.backends.cuda.cublaslt import CublasLt
from engine.backends.cuda.cudnn import Cudnn
from engine.backends.cuda.dependencies import Access, dependencies
from engine.backends.cuda.driver import Call, Driver, Span
from engine.backends.cuda.module import Module
from engine.backends.cuda.nccl import NcclSum
from engine.backends.cuda.pipe import PinnedPipe
from engine.backends.cuda.toolkit import LibraryError, Toolkit
from engine.backends.cuda.workspace import LibraryCall, Workspace
from engine.backends.mesh import Mesh
from engine.kernels.buffer import Buffer
from engine.kernels.dtypes import Array, Precision
from engine.kernels.kernel import Kernel
from engine.kernels.library_calls import as_product, call_of
from engine.kernels.plan import Libraries, Plan, Target

# For what no plan counts: compiled code, graphs, the kernels that the libraries load, and small arenas.
RESERVE_BYTES = 2**29


class CudaBackend(Backend):
    name = "cuda"
    target = Target(parallel_sums=2**15, is_gpu=True, libraries=Libraries())
    is_accelerator = True
    threads_wanted = THREADS_WANTED

    def __init__(
        self, number: int = 0, precision: Precision = "fp32", toolkit: Toolkit | None = None
    ) -> None:
        super().__init__()
        self.target = replace(self.target, libraries=Libraries(precision))
        self.captures = True
        self._toolkit = toolkit or Toolkit()
        self._driver = Driver(self._toolkit, number)
        self._arena = Span(0, 0, None)
        with self._driver.current():
            self._workspace = Workspace(self._driver, RESERVE_BYTES)

    def free_bytes(self) -> int:
        with self._driver.current():
            return self._driver.free_bytes() + self._arena.nbytes - RESERVE_BYTES

    @property
    def arena_bytes(self) -> int:
        return self._arena.nbytes

    def reserve(self, nbytes: int) -> None:
        with self._driver.current():
            self._arena = Span(0, 0, None)  # This frees the old one first, unless a plan holds it.
            self._arena = self._driver.allocate(nbytes)

    def place(self, host: Array) -> Span:
        with self._driver.current():
            memory = self._driver.allocate(host.nbytes)
        self.push(host, memory)
        return memory

    def push(self, host: Array, memory: Span) -> None:
        with self._driver.current():
            self._driver.upload(host, memory.address)
            self._driver.stream.synchronize()

    def pull(self, memory: Span, host: Array) -> None:
        with self._driver.current():
            self._driver.download(memory.address, host)
            self._driver.stream.synchronize()

    def snapshot(self, memory: Span, host: Array) -> Callable[[], Array]:
        with self._driver.current():
            copy = self._driver.pinned(host.size, host.dtype)
            self._driver.download(memory.address, copy)
            copied = self._driver.mark()

        def wait() -> Array:
            copied.synchronize()
            return copy.copy()

        return wait

    def pipe(self, memory: Span) -> Pipe:
        with self._driver.current():
            return PinnedPipe(self._driver, memory)

    def within(self, memory: Span, start: int, host: Array) -> Span:
        return Span(memory.address + start, host.nbytes, memory.owner)

    def summing(self, memory: Span, mesh: Mesh) -> Callable[[], None]:
        return NcclSum(self._toolkit, self._driver, memory, mesh)

    def load(self, plan: Plan, externals: Mapping[Buffer, Span]) -> Runner:
        with self._driver.current():
            spans = {**externals, **self._arena_spans(plan)}
            addresses = {buffer: span.address for buffer, span in spans.items()}
            steps = self._library_calls(plan, addresses)
            launches, tables = self._launches(plan, addresses)
            accesses = {launch.start: _access(plan, launch, spans, steps) for launch in plan.launches}
            order = [(number, moment) for number, moment in plan.sequence() if number in accesses]
            calls = [
                partial(steps[number].run, moment) if number in steps else launches[number](moment)
                for number, moment in order
            ]
            replay = self._captured(calls, [accesses[number] for number, _ in order])
        # A graph holds addresses, and keeps nothing that they point to alive.
        return _Loaded(self._driver, replay, (calls, spans, tables))

    def _arena_spans(self, plan: Plan) -> dict[Buffer, Span]:
        """Returns memory for a plan's arena.

        Plans run one at a time and keep nothing there, so they share it.
        """
        if plan.arena_bytes > self._arena.nbytes:
            self.reserve(plan.arena_bytes)
        address, _, owner = self._arena
        return {buffer: Span(address + start, buffer.nbytes, owner) for buffer, start in plan.offsets.items()}

    def _launches(
        self, plan: Plan, addresses: Mapping[Buffer, int]
    ) -> tuple[dict[int, Callable[[int], Call]], list[Span]]:
        """Returns what makes each launch for a time, by its first kernel, and the tables they read."""
        module = Module(plan, self.threads_wanted)
        functions = self._driver.compile(module.source, [entry.name for entry in module.entries.values()])
        launches: dict[int, Callable[[int], Call]] = {}
        tables = []
        for number, entry in module.entries.items():
            pointers = [addresses[buffer] for buffer in entry.buffers]
            if entry.takes_table:
                tables.append(self.place(np.array(pointers, np.uint64)))
                pointers = [tables[-1].address]
            is_timed = plan.kernels[number].time is not None
            launches[number] = partial(
                self._driver.launcher, functions[entry.name], entry.blocks, pointers, is_timed
            )
        return launches, tables

    def _captured(self, calls: list[Call], accesses: list[Access]) -> list[Call]:
        if self.captures:
            try:
                return [self._driver.capture(calls, dependencies(accesses))]
            except (RuntimeError, LibraryError) as error:
                self.captures = False
                self.notes.append(
                    f"The step could not be captured as a CUDA graph ({error}), "
                    "so its kernels are launched one by one. That is slower, with the same results."
                )
        return calls

    @cached_property
    def _cublaslt(self) -> CublasLt:
        return CublasLt(self._toolkit.cublaslt, self._driver.stream.ptr, self._workspace)

    @cached_property
    def _cudnn(self) -> Cudnn:
        return Cudnn(self._toolkit.cudnn, self._driver.stream.ptr, self._workspace)

    def _library_calls(self, plan: Plan, addresses: Mapping[Buffer, int]) -> dict[int, LibraryCall]:
        """Returns the library calls, each run once to find what fails and to load it before the capture."""
        calls, refusals = {}, {}
        for number, kernel in enumerate(plan.kernels):
            if kernel.library:
                try:
                    calls[number] = self._prepare(kernel, kernel.library, addresses)
                    calls[number].run(0)
                except LibraryError as error:
                    refusals[kernel] = str(error)
        self._driver.stream.synchronize()
        if refusals:
            self._do_without(refusals)
            raise ReplanNeeded
        return calls

    def _prepare(self, kernel: Kernel, precision: Precision, addresses: Mapping[Buffer, int]) -> LibraryCall:
        if product := as_product(kernel):
            return self._cublaslt.prepare(product, precision, addresses, kernel.time)
        called = call_of(kernel)
        assert called is not None
        call, views = called
        return self._cudnn.prepare(call, precision, {role: addresses[v.buffer] for role, v in views.items()})

    def _do_without(self, refusals: Mapping[Kernel, str]) -> None:
        """Takes refused calls away from the libraries.

        A product is first tried again without its epilogue.
        """
        libraries, labels = self.target.libraries, dict[str, list[str]]()
        assert libraries is not None
        for kernel, reason in refusals.items():
            product = as_product(kernel)
            if product and any(product.epilogue):
                libraries = replace(libraries, without_epilogue=libraries.without_epilogue | {kernel.label})
                note = (
                    f"cuBLASLt could not fuse a bias, a sum or a ReLU ({reason}), so a kernel follows it in"
                )
            else:
                libraries = replace(libraries, declined=libraries.declined | {kernel.label})
                library = "cuBLASLt" if product else "cuDNN"
                note = f"{library} could not be used ({reason}), so slower generated kernels run"
            labels.setdefault(note, []).append(kernel.label)
        self.target = replace(self.target, libraries=libraries)
        for note, names in labels.items():
            self.notes.append(f"{note} `{names[0]}`{f' and {len(names) - 1} more' * (len(names) > 1)}.")


def _access(
    plan: Plan, launch: range, spans: Mapping[Buffer, Span], steps: Mapping[int, LibraryCall]
) -> Access:
    kernels = [plan.kernels[number] for number in launch]
    workspaces = [steps[number].workspace for number in launch if number in steps]
    return Access(
        [spans[buffer] for kernel in kernels for buffer in kernel.reads],
        [spans[buffer] for kernel in kernels for buffer in kernel.writes] + workspaces,
    )


class _Loaded:
    def __init__(self, driver: Driver, calls: list[Call], kept: object) -> None:
        self._driver, self._calls, self._kept = driver, calls, kept

    def __call__(self, times: int) -> None:
        with self._driver.current():
            for _ in range(times):
                for call in self._calls:
                    call()
