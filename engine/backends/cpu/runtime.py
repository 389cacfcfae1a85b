"""Generates the native loop in which every thread replays a plan's stages, with no Python in between.

A thread claims its own share of a stage, then waits for the others. If one is slow to start, because its
core is busy, a waiting thread takes its share, so a missing thread costs speed and never stalls the step.
"""

import ctypes
import itertools
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor

import numpy as np

from engine.backends.base import aligned_zeros
from engine.backends.cpu.ir import Function
from engine.backends.cpu.jit import load_functions
from engine.backends.cpu.processor import Processor
from engine.backends.cpu.schedule import Stage
from engine.kernels.dtypes import INT64, UINT8, Array

SPINS_BEFORE_HELPING = 256
SPINS_BEFORE_YIELDING = 1024
COUNTER_STRIDE = 16  # between two counters, so that each has a cache line to itself
# A call fills a cache line: its code, the five arguments, its ticks so far, and the kernel's number.
CALL_WORDS, TICKS, KERNEL = 8, 6, 7
HEADER = (
    "define void @kernel(ptr %calls, ptr %bounds, ptr %counters, ptr %yield,"
    " i64 %stages, i64 %rounds, i64 %threads, i64 %me) nounwind"
)
_Entry = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4, *[ctypes.c_int64] * 4)


class Replay:
    def __init__(
        self,
        stages: Sequence[Stage],
        functions: Mapping[tuple[int, int], tuple[int, int]],
        panel_bytes: int,
        processor: Processor,
        pool: Executor,
    ) -> None:
        """Takes in `functions`, by kernel and replica, the address of the code and of its buffer table."""
        shares = [share for stage in stages for share in stage]
        self._stages, self.threads, self._pool = len(stages), len(stages[0]) if stages else 1, pool
        self._panels = [aligned_zeros(panel_bytes, UINT8) for _ in range(self.threads)]
        panels = itertools.cycle([panel.ctypes.data for panel in self._panels])
        calls = [
            (*functions[call.kernel, call.replica], call.begin, call.end, call.time, panel, 0, call.kernel)
            for share, panel in zip(shares, panels, strict=False)
            for call in share
        ]
        self._calls = aligned_zeros(len(calls) * CALL_WORDS, INT64).reshape(-1, CALL_WORDS)
        self._calls[:] = np.reshape(calls, self._calls.shape)
        self._bounds = np.cumsum([0, *map(len, shares)], dtype=INT64)
        (self._code,) = load_functions([runtime_source(processor)], processor)
        self._entry = _Entry(self._code.address)
        if sys.platform == "win32":
            give_way = ctypes.windll.kernel32.SwitchToThread
        else:
            give_way = ctypes.CDLL(None).sched_yield
        self._give_way = ctypes.cast(give_way, ctypes.c_void_p)

    def ticks(self) -> Array:
        """Returns the time that each kernel has taken so far on all threads, in the processor's own unit."""
        return np.bincount(self._calls[:, KERNEL], self._calls[:, TICKS])

    def __call__(self, times: int) -> None:
        if times * self._stages < 1:
            return
        counters = aligned_zeros((self.threads + 1) * COUNTER_STRIDE, INT64)
        tables = [array.ctypes.data_as(ctypes.c_void_p) for array in (self._calls, self._bounds, counters)]
        shared = (*tables, self._give_way, self._stages, times * self._stages, self.threads)
        helpers = [self._pool.submit(self._entry, *shared, me) for me in range(1, self.threads)]
        self._entry(*shared, 0)
        for helper in helpers:
            if not helper.cancel():
                helper.result()


def runtime_source(processor: Processor) -> str:
    """Returns the loop's source.

    Counter 0 counts finished shares, and counter s + 1 the claims on share s.
    """
    function = Function()
    saved = _flush_denormals(function, processor)
    with function.loop("%rounds") as round_:
        _run_share(function, round_, "%me")
        target = function.let(f"mul i64 {function.let(f'add i64 {round_}, 1')}, %threads")
        with function.loop(2**62) as spins:
            finished = function.let("load atomic i64, ptr %counters acquire, align 8")
            with function.when(function.let(f"icmp sge i64 {finished}, {target}")):
                function.do("br label %met\n  never:")
            if processor.is_x86:
                function.call("void", "llvm.x86.sse2.pause")
            is_time_to_help = function.let(f"icmp eq i64 {spins}, {SPINS_BEFORE_HELPING}")
            with function.when(is_time_to_help), function.loop("%threads") as share:
                _run_share(function, round_, share)
            with function.when(function.let(f"icmp ugt i64 {spins}, {SPINS_BEFORE_YIELDING}")):
                function.let("call i32 %yield()")
        function.do("br label %met\n  met:")
    _set_float_mode(function, processor, saved)
    return function.text(HEADER)


def _run_share(function: Function, round_: str, share: str) -> None:
    let = function.let

    def word(table: str, number: int | str, type_: str = "i64") -> str:
        return let(f"load {type_}, ptr {function.offset(table, INT64, number)}")

    claims = function.offset(
        "%counters", INT64, let(f"mul i64 {let(f'add i64 {share}, 1')}, {COUNTER_STRIDE}")
    )
    attempt = let(f"cmpxchg ptr {claims}, i64 {round_}, i64 {let(f'add i64 {round_}, 1')} acq_rel monotonic")
    with function.when(let(f"extractvalue {{i64, i1}} {attempt}, 1")):
        stage = let(f"urem i64 {round_}, %stages")
        bounds = function.offset(
            "%bounds", INT64, let(f"add i64 {let(f'mul i64 {stage}, %threads')}, {share}")
        )
        first, end = word(bounds, 0), word(bounds, 1)
        with function.when(let(f"icmp ult i64 {first}, {end}")), function.loop(end, first) as number:
            call = function.offset("%calls", INT64, let(f"mul i64 {number}, {CALL_WORDS}"))
            code, buffers, panel = (word(call, field, "ptr") for field in (0, 1, 5))
            numbers = ", ".join(f"i64 {word(call, field)}" for field in (2, 3, 4))
            before = let(f"sub i64 {word(call, TICKS)}, {_clock(function)}")
            function.do(f"call void {code}(ptr {buffers}, {numbers}, ptr {panel})")
            ticks = let(f"add i64 {before}, {_clock(function)}")
            function.do(f"store i64 {ticks}, ptr {function.offset(call, INT64, TICKS)}")
        let("atomicrmw add ptr %counters, i64 1 acq_rel")


def _clock(function: Function) -> str:
    return function.call("i64", "llvm.readcyclecounter")


def _flush_denormals(function: Function, processor: Processor) -> str:
    """Turns off denormals, which are slow and fill decaying optimizer state. Returns the mode to restore."""
    if processor.is_x86:
        slot = function.slot("i32")
        function.call("void", "llvm.x86.sse.stmxcsr", f"ptr {slot}")
        saved = function.let(f"load i32, ptr {slot}")
        _set_float_mode(function, processor, function.let(f"or i32 {saved}, {0x8040}"))
    else:
        saved = function.call("i64", "llvm.aarch64.get.fpcr")
        _set_float_mode(function, processor, function.let(f"or i64 {saved}, {1 << 24}"))
    return saved


def _set_float_mode(function: Function, processor: Processor, mode: str) -> None:
    if processor.is_x86:
        slot = function.slot("i32")
        function.do(f"store i32 {mode}, ptr {slot}")
        function.call("void", "llvm.x86.sse.ldmxcsr", f"ptr {slot}")
    else:
        function.call("void", "llvm.aarch64.set.fpcr", f"i64 {mode}")
