"""Makes every call into CuPy. All work goes to one stream, in order; only a pipe has a stream of its own."""

import gc
import textwrap
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from engine.backends.cuda.capture import Capture
from engine.backends.cuda.module import COMPILER_OPTIONS
from engine.backends.cuda.toolkit import Toolkit
from engine.backends.cuda.writer import THREADS
from engine.errors import DeviceMemoryError, EngineError
from engine.kernels.dtypes import Array, DType

Call = Callable[[], object]  # puts some work on the stream
OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation
MAX_CAUSE_CHARACTERS = 400  # of the compiler's log, in a message


class Span(NamedTuple):
    """A span is memory on the device, which lasts as long as its owner."""

    address: int
    nbytes: int
    owner: object


def _bind_thread(cuda: Any, device: Any, *_: object) -> None:
    """Moves the calling thread to the device for good, unless it already works on one.

    A new thread is on device 0, where leaving `with Device(n)` would make a context of about 500 MB.
    """
    # The collector cannot take an exception. A GPU that has failed says so again at the next real call.
    with suppress(RuntimeError):
        if not cuda.driver.ctxGetCurrent():
            device.use()


class Driver:
    """Drives one GPU. Its methods must be called within `current()`."""

    def __init__(self, toolkit: Toolkit, number: int) -> None:
        self._toolkit, cupy = toolkit, toolkit.cupy
        self._cupy, self._cuda, self._runtime = cupy, cupy.cuda, cupy.cuda.runtime
        self._device = cupy.cuda.Device(number)
        self._bind_thread = partial(_bind_thread, self._cuda, self._device)
        self._bind_thread()
        with self._device:
            self.stream = cupy.cuda.Stream(non_blocking=True)
        # Any thread may collect garbage, and CuPy's destructors run on whichever device that thread is on.
        gc.callbacks.append(self._bind_thread)
        weakref.finalize(self, gc.callbacks.remove, self._bind_thread)

    @contextmanager
    def current(self) -> Iterator[None]:
        self._bind_thread()
        with self._device, self.stream:
            yield

    def free_bytes(self) -> int:
        return int(self._runtime.memGetInfo()[0])

    def allocate(self, nbytes: int) -> Span:
        """Allocates outside CuPy's pool, which would keep what is freed and so hide the free memory."""
        try:
            memory = self._cuda.Memory(max(1, nbytes))
        except self._runtime.CUDARuntimeError as error:
            if error.status != OUT_OF_MEMORY:
                raise
            advice = "Use a smaller batch size or a smaller model."
            raise DeviceMemoryError(
                f"The GPU has no room for {nbytes / 2**20:,.0f} MB more. {advice}"
            ) from error
        return Span(memory.ptr, nbytes, memory)

    def pinned(self, size: int, dtype: DType) -> Array:
        """Returns host memory that the GPU can copy to and from by itself."""
        return np.frombuffer(self._cuda.alloc_pinned_memory(max(1, size * dtype.itemsize)), dtype, size)

    def upload(self, host: Array, address: int, stream: Any = None) -> None:
        """Queues a copy to the device. `host` must stay as it is until the stream gets there."""
        kind = self._runtime.memcpyHostToDevice
        self._runtime.memcpyAsync(address, host.ctypes.data, host.nbytes, kind, (stream or self.stream).ptr)

    def download(self, address: int, host: Array) -> None:
        kind = self._runtime.memcpyDeviceToHost
        self._runtime.memcpyAsync(host.ctypes.data, address, host.nbytes, kind, self.stream.ptr)

    def mark(self, stream: Any = None) -> Any:
        """Returns an event that happens once all the work so far is done."""
        event = self._cuda.Event(block=True, disable_timing=True)
        event.record(stream or self.stream)
        return event

    def new_stream(self) -> Any:
        return self._cuda.Stream(non_blocking=True)

    def compile(self, source: str, names: Sequence[str]) -> dict[str, Any]:
        try:
            module = self._cupy.RawModule(code=source, options=COMPILER_OPTIONS)
            return {name: module.get_function(name) for name in names}
        # CuPy raises the second for missing headers, and for code that the driver will not load.
        except (self._cuda.compiler.CompileException, RuntimeError) as error:
            cause = textwrap.shorten(str(error), MAX_CAUSE_CHARACTERS)
            raise EngineError(
                f"The kernels could not be compiled for `cuda:{self._device.id}` ({cause}). "
                "Run `layersmith doctor` to check the installation. Until then, train on `cpu`."
            ) from error

    def launcher(
        self, function: Any, blocks: int, addresses: Sequence[int], is_timed: bool, moment: int
    ) -> Call:
        # CuPy passes each number at its own width, whatever the kernel declares.
        arguments = (*map(np.uint64, addresses), *[np.int32(moment)] * is_timed)
        return lambda: function((blocks,), (THREADS,), arguments)

    def capture(self, calls: Sequence[Call], waits: Sequence[Sequence[int]]) -> Call:
        """Records the calls as one graph, in which each waits for those that `waits` numbers."""
        capture, tails = Capture(self._toolkit.driver, self.stream.ptr), list[list[int]]()
        was_collecting = gc.isenabled()
        gc.disable()  # Freeing device memory would spoil the capture.
        try:
            self.stream.begin_capture()
            try:
                for call, earlier in zip(calls, waits, strict=True):
                    capture.wait_for([node for number in earlier for node in tails[number]])
                    call()
                    tails.append(capture.tail())
                # A capture ends only once all its branches have joined.
                ends = set(range(len(calls))).difference(*waits)
                capture.wait_for([node for number in sorted(ends) for node in tails[number]])
            finally:
                graph = self.stream.end_capture()
        finally:
            if was_collecting:
                gc.enable()
        graph.upload(self.stream)
        return lambda: graph.launch(self.stream)
