"""A stand-in for CuPy and its GPU, with CuPy's own signatures.

Work on a stream runs only once something waits for it, so a missing wait gives a wrong result. Memory starts
as NaNs. During a capture, anything but a launch is a fault. A graph runs its last ready node first.

As in CUDA 12 and later, each thread starts on device 0, and setting a device makes a context there. So does
any call that needs a context, a destructor's too, on the device that its thread is on.
"""

import ctypes
import threading
from collections import Counter, deque
from graphlib import TopologicalSorter
from types import SimpleNamespace

import cupy
import numpy as np
from cupy import cuda
from cupy.cuda import runtime

from tests.engine.support.cuda_host import build
from tests.engine.support.signatures import like

libc = ctypes.CDLL(None)
libc.free.argtypes = (ctypes.c_void_p,)
MAX_POISONED = 2**23
# Replicas compile on threads here, and CuPy's first load of NVRTC fails when two do it at once.
COMPILING = threading.Lock()


class _ThreadState(threading.local):
    def __init__(self):
        self.device, self.has_context = 0, False
        self.earlier_devices, self.streams = [], []


class Gpu:
    def __init__(
        self,
        number=0,
        *,
        backwards=False,
        memory_bytes=2**34,
        flags=(),
        sabotage=("", ""),
        captures=True,
        optimises=False,
    ):
        self.number, self.thread, self.contexts = number, _ThreadState(), set()
        self.backwards, self.memory_bytes, self.flags = backwards, memory_bytes, flags
        self.sabotage, self.captures = sabotage, captures
        # NVRTC's code is not run here, so few tests have it optimised, which takes most of its time.
        self.options = () if optimises else ("--Ofast-compile=max",)
        self.counts = Counter()
        self.streams, self.capturing = {}, None
        self.allocations, self.pinned, self.faults = {}, [], []

    def __del__(self):
        for address in self.allocations:
            libc.free(address)

    @property
    def current(self):
        """The streams that this thread has entered, or none while it is on another device."""
        return self.thread.streams if self.thread.device == self.number else []

    def set_device(self, number):
        self.thread.device = number
        self.need_context()

    def need_context(self):
        self.thread.has_context = True
        self.contexts.add(self.thread.device)

    def forbid_capture(self, what):
        self.need_context()
        self.counts[what] += 1
        assert self.capturing is None, f"{what} during a capture"

    def enqueue(self, stream, work):
        assert self.current, "the device is not current"
        if self.faults:
            raise self.faults.pop()
        if self.capturing is not None:
            assert self.streams[stream] is self.capturing
            self.capturing.recorded.append((work, self.capturing.tail))
            self.capturing.tail = [len(self.capturing.recorded)]
        else:
            self.streams[stream].queue.append(work)

    def array(self, address, dtype, shape, strides):
        """Refuses one that leaves its allocation."""
        start = max(each for each in self.allocations if each <= address)
        block = (ctypes.c_char * self.allocations[start]).from_address(start)
        return np.ndarray(
            shape, dtype, block, address - start, [step * np.dtype(dtype).itemsize for step in strides]
        )

    def module(self):
        fake_runtime = _Runtime(self)
        made = {kind.__name__: _bound(kind, self) for kind in (Device, Stream, Event, Memory)}
        pinned = fake_runtime.alloc_pinned_memory
        made |= {"runtime": fake_runtime, "driver": _DriverApi(self), "compiler": cuda.compiler}
        return SimpleNamespace(
            RawModule=_bound(RawModule, self), cuda=SimpleNamespace(**made, alloc_pinned_memory=pinned)
        )


def _bound(kind, gpu):
    return type(kind.__name__, (kind,), {"gpu": gpu})


class _DriverApi:
    def __init__(self, gpu):
        self.gpu = gpu

    @like(cuda.driver.ctxGetCurrent)
    def ctxGetCurrent(self):
        return int(self.gpu.thread.has_context)


class DriverLibrary:
    """A node is its number in the capture, from 1."""

    def __init__(self, gpu):
        self.gpu = gpu

    def cuStreamGetCaptureInfo_v2(self, stream, status, id_, graph, nodes, count):
        tail = self.gpu.streams[stream.value].tail
        self._tail = (ctypes.c_void_p * len(tail))(*tail)
        nodes._obj.contents, count._obj.value = ctypes.c_void_p.from_buffer(self._tail), len(tail)

    def cuStreamUpdateCaptureDependencies(self, stream, nodes, count, flags):
        assert flags == 1 and self.gpu.streams[stream.value] is self.gpu.capturing
        self.gpu.capturing.tail = nodes[: count.value]


class _Runtime:
    CUDARuntimeError = runtime.CUDARuntimeError
    memcpyHostToDevice, memcpyDeviceToHost = runtime.memcpyHostToDevice, runtime.memcpyDeviceToHost

    def __init__(self, gpu):
        self.gpu = gpu

    @like(runtime.memGetInfo)
    def memGetInfo(self):
        self.gpu.need_context()
        return self.gpu.memory_bytes - self.gpu.counts["bytes"], self.gpu.memory_bytes

    @like(runtime.memcpyAsync)
    def memcpyAsync(self, dst, src, size, kind, stream):
        self.gpu.forbid_capture("a copy")
        self.gpu.array(dst if kind == runtime.memcpyHostToDevice else src, np.uint8, [size], [1])
        self.gpu.enqueue(stream, lambda: ctypes.memmove(dst, src, size))

    @like(cuda.alloc_pinned_memory)
    def alloc_pinned_memory(self, size):
        self.gpu.forbid_capture("pinning")
        self.gpu.pinned.append(bytearray(b"\xff" * size))
        return self.gpu.pinned[-1]


class Device:
    @like(cuda.Device)
    def __init__(self, device=None):
        self.id = device

    @like(cuda.Device.use)
    def use(self):
        self.gpu.set_device(self.id)

    def __enter__(self):
        self.gpu.thread.earlier_devices.append(self.gpu.thread.device)
        if self.gpu.thread.device != self.id:
            self.use()

    def __exit__(self, *error):
        self.gpu.set_device(self.gpu.thread.earlier_devices.pop())


class Memory:
    size = 0

    @like(cuda.Memory)
    def __init__(self, size):
        self.gpu.forbid_capture("an allocation")
        if self.gpu.counts["bytes"] + size > self.gpu.memory_bytes:
            raise runtime.CUDARuntimeError(2)
        address = ctypes.c_void_p()
        assert libc.posix_memalign(ctypes.byref(address), 256, ctypes.c_size_t(size)) == 0
        self.ptr, self.size = address.value, size
        self.gpu.allocations[self.ptr] = size
        self.gpu.counts["bytes"] += size
        ctypes.memset(self.ptr, 0xFF, min(size, MAX_POISONED))

    def __del__(self):
        """Freeing waits for the work so far. Whatever reads the memory after that finds NaNs."""
        if address := self.size and self.ptr:
            self.gpu.need_context()
            size = min(self.size, MAX_POISONED)
            self.gpu.counts["bytes"] -= self.size
            next(iter(self.gpu.streams.values())).queue.append(lambda: ctypes.memset(address, 0xFF, size))


class Stream:
    @like(cuda.Stream)
    def __init__(self, non_blocking=False):
        assert non_blocking
        self.gpu.need_context()
        self.device_id = self.gpu.thread.device
        self.ptr, self.queue, self.recorded = id(self), deque(), []
        self.gpu.streams[self.ptr] = self

    def __enter__(self):
        assert self.device_id == self.gpu.thread.device, "the stream is another device's"
        self.gpu.thread.streams.append(self)

    def __exit__(self, *error):
        self.gpu.thread.streams.pop()

    @like(cuda.Stream.synchronize)
    def synchronize(self):
        self.gpu.forbid_capture("a wait for the stream")
        while self.queue:
            self.queue.popleft()()
        if self.gpu.faults:
            raise self.gpu.faults.pop()

    @like(cuda.Stream.wait_event)
    def wait_event(self, event):
        self.gpu.enqueue(self.ptr, event.reach)

    @like(cuda.Stream.begin_capture)
    def begin_capture(self):
        self.gpu.capturing, self.recorded, self.tail = self, [], []

    @like(cuda.Stream.end_capture)
    def end_capture(self):
        self.gpu.capturing = None
        if not self.gpu.captures:
            raise RuntimeError("cudaErrorStreamCaptureInvalidated")
        ends = set(range(1, len(self.recorded) + 1)).difference(*(waits for _, waits in self.recorded))
        assert ends <= set(self.tail), "the capture has work that is not joined"
        return Graph(self.gpu, self.recorded)


class Event:
    @like(cuda.Event)
    def __init__(self, block=False, disable_timing=False):
        self.gpu.need_context()
        self.has_happened = False

    @like(cuda.Event.record)
    def record(self, stream=None):
        self.stream = stream
        self.gpu.enqueue(stream.ptr, lambda: setattr(self, "has_happened", True))

    @like(cuda.Event.synchronize)
    def synchronize(self):
        self.gpu.forbid_capture("a wait for an event")
        self.reach()

    def reach(self):
        while not self.has_happened:
            self.stream.queue.popleft()()


class Graph:
    def __init__(self, gpu, recorded):
        self.gpu, self.recorded = gpu, []
        sorter = TopologicalSorter({node: waits for node, (_, waits) in enumerate(recorded, 1)})
        sorter.prepare()
        ready = []
        while ready := sorted([*ready, *sorter.get_ready()]):
            sorter.done(node := ready.pop())
            self.recorded.append(recorded[node - 1][0])

    @like(cuda.Graph.upload)
    def upload(self, stream=None):
        self.gpu.forbid_capture("a graph's upload")

    @like(cuda.Graph.launch)
    def launch(self, stream=None):
        self.gpu.forbid_capture("a graph")
        for work in self.recorded:
            self.gpu.enqueue(stream.ptr, work)


class RawModule:
    @like(cupy.RawModule)
    def __init__(self, code=None, *, options=()):
        self.gpu.forbid_capture("compiling")
        with COMPILING:
            self.kernels = build(code.replace(*self.gpu.sabotage), options + self.gpu.options, self.gpu.flags)

    @like(cupy.RawModule.get_function)
    def get_function(self, name):
        gpu, kernel = self.gpu, self.kernels[name]

        def launch(grid, block, args):
            gpu.counts["a kernel"] += 1
            gpu.enqueue(gpu.current[-1].ptr, kernel.bound(*grid, *block, args, gpu.backwards))

        return launch
