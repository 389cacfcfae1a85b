"""Generates the native loop in which every thread replays a plan's stages, with no Python in between.

Each thread has a share of the stages, and a counter of its own that says how far that share has come. A share
starts when its team's counters have reached it. If a thread is slow to start its share, because its core is
busy, a waiting one takes it, so a missing thread costs speed and never stalls the step.
"""

import ctypes
import functools
import itertools
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Executor

import numpy as np

from engine.backends.base import aligned_zeros
from engine.backends.cpu.ir import Function
from engine.backends.cpu.jit import load_functions
from engine.backends.cpu.processor import Processor
from engine.backends.cpu.schedule import Stage
from engine.kernels.dtypes import INT64, UINT8, Array

SPINS_BETWEEN_LOOKS = 128  # for a share that could start, which its own thread then gets as long to claim
SPINS_BEFORE_YIELDING = 1024
COUNTER_STRIDE = 16  # between two counters, so that each has a cache line to itself
# A call fills a cache line: its code, the five arguments, its ticks so far, and the kernel's number.
CALL_WORDS, TICKS, KERNEL = 8, 6, 7
# A share has its first call and their end, its team's first thread and their end, and the number of stages to
# its thread's next work.
SHARE_WORDS = 5
HEADER = (
    "define void @kernel(ptr %calls, ptr %shares, ptr %counters, ptr %yield,"
    " i64 %stages, i64 %rounds, i64 %threads, i64 %me) nounwind"
)
_Entry = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4, *[ctypes.c_int64] * 4)


class Replay:
    def __init__(
        self,
        stages: Sequence[Stage],
        function_of: Callable[[int, int], tuple[int, int]],
        panel_bytes: int,
        processor: Processor,
        pool: Executor,
    ) -> None:
        """`function_of` gives the addresses of a kernel's code and of a replica's table of buffers."""
        function_of = functools.cache(function_of)
        shares = [share for stage in stages for share in stage]
        self._stages, self.threads, self._pool = len(stages), len(stages[0]) if stages else 1, pool
        self._panels = [aligned_zeros(panel_bytes, UINT8) for _ in range(self.threads)]
        panels = itertools.cycle([panel.ctypes.data for panel in self._panels])
        calls = [
            (*function_of(call.kernel, call.replica), call.begin, call.end, call.time, panel, 0, call.kernel)
            for share, panel in zip(shares, panels, strict=False)
            for call in share.calls
        ]
        self._calls = aligned_zeros(len(calls) * CALL_WORDS, INT64).reshape(-1, CALL_WORDS)
        self._calls[:] = np.reshape(calls, self._calls.shape)
        self._shares, self._starts = _share_table(stages, self.threads)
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
        counters = aligned_zeros(2 * self.threads * COUNTER_STRIDE, INT64)
        counters[::COUNTER_STRIDE] = self._starts.repeat(2)
        tables = [array.ctypes.data_as(ctypes.c_void_p) for array in (self._calls, self._shares, counters)]
        shared = (*tables, self._give_way, self._stages, times * self._stages, self.threads)
        helpers = [self._pool.submit(self._entry, *shared, me) for me in range(1, self.threads)]
        self._entry(*shared, 0)
        for helper in helpers:
            if not helper.cancel():
                helper.result()


def _share_table(stages: Sequence[Stage], threads: int) -> tuple[Array, Array]:
    """Returns the words of every share, and the first stage in which each thread has work."""
    shares = [share for stage in stages for share in stage]
    counts = np.array([len(share.calls) for share in shares], INT64)
    table = np.zeros((len(shares), SHARE_WORDS), INT64)
    table[:, 1] = counts.cumsum()
    table[:, 0] = table[:, 1] - counts
    table[:, 2:4] = np.reshape(
        [(share.team.start, min(share.team.stop, threads)) for share in shares], (-1, 2)
    )
    starts = np.zeros(threads, INT64)
    for thread in range(threads) if stages else ():
        busy = np.flatnonzero(counts[thread::threads])
        starts[thread] = busy[0]
        table[busy * threads + thread, 4] = np.diff(busy, append=busy[0] + len(stages))
    return table, starts


def runtime_source(processor: Processor) -> str:
    """Returns the loop's source.

    A round is a stage of one run. A share's two counters hold its next round that is not finished, and its
    next that is not claimed.
    """
    function = Function()
    let, saved, spins = function.let, _flush_denormals(function, processor), function.slot("i64")
    function.do(f"store i64 0, ptr {spins}")
    with function.block() as stop_if, function.loop(2**62):
        _try_share(function, processor, "%me", spins, is_own=True)
        with function.block() as go_on_if:
            go_on_if(let(f"icmp slt i64 {_read(function, _counter(function, '%me'))}, %rounds"))
            with function.loop("%threads") as share:
                go_on_if(let(f"icmp slt i64 {_read(function, _counter(function, share))}, %rounds"))
            stop_if("true")
        waited = let(f"add i64 {let(f'load i64, ptr {spins}')}, 1")
        function.do(f"store i64 {waited}, ptr {spins}")
        with function.when(let(f"icmp ugt i64 {waited}, 1")):
            _pause(function, processor)
        is_time_to_look = let(f"icmp eq i64 {let(f'urem i64 {waited}, {SPINS_BETWEEN_LOOKS}')}, 0")
        with function.when(is_time_to_look), function.loop("%threads") as share:
            _try_share(function, processor, share, spins, is_own=False)
        with function.when(let(f"icmp ugt i64 {waited}, {SPINS_BEFORE_YIELDING}")):
            let("call i32 %yield()")
    _set_float_mode(function, processor, saved)
    return function.text(HEADER)


def _try_share(function: Function, processor: Processor, share: str, spins: str, *, is_own: bool) -> None:
    """Emits code that runs a share's next round, if that may start and no other thread has claimed it."""
    let = function.let

    def word(table: str, number: int | str, type_: str = "i64") -> str:
        return let(f"load {type_}, ptr {function.offset(table, INT64, number)}")

    with function.block() as give_up_if:
        finished = _counter(function, share)
        claimed, round_ = function.offset(finished, INT64, COUNTER_STRIDE), _read(function, finished)
        give_up_if(let(f"icmp sge i64 {round_}, %rounds"))
        stage = let(f"urem i64 {round_}, %stages")
        place = let(f"add i64 {let(f'mul i64 {stage}, %threads')}, {share}")
        words = function.offset("%shares", INT64, let(f"mul i64 {place}, {SHARE_WORDS}"))
        with function.loop(word(words, 3), word(words, 2)) as other:
            give_up_if(let(f"icmp slt i64 {_read(function, _counter(function, other))}, {round_}"))
        with function.loop(1 if is_own else SPINS_BETWEEN_LOOKS):
            give_up_if(let(f"icmp ne i64 {_read(function, claimed)}, {round_}"))
            if not is_own:
                _pause(function, processor)
        following = let(f"add i64 {round_}, {word(words, 4)}")
        attempt = let(f"cmpxchg ptr {claimed}, i64 {round_}, i64 {following} acq_rel monotonic")
        give_up_if(let(f"xor i1 {let(f'extractvalue {{i64, i1}} {attempt}, 1')}, true"))
        with function.loop(word(words, 1), word(words, 0)) as number:
            call = function.offset("%calls", INT64, let(f"mul i64 {number}, {CALL_WORDS}"))
            code, buffers, panel = (word(call, field, "ptr") for field in (0, 1, 5))
            numbers = ", ".join(f"i64 {word(call, field)}" for field in (2, 3, 4))
            before = let(f"sub i64 {word(call, TICKS)}, {_clock(function)}")
            function.do(f"call void {code}(ptr {buffers}, {numbers}, ptr {panel})")
            ticks = let(f"add i64 {before}, {_clock(function)}")
            function.do(f"store i64 {ticks}, ptr {function.offset(call, INT64, TICKS)}")
        function.do(f"store atomic i64 {following}, ptr {finished} release, align 8")
        function.do(f"store i64 0, ptr {spins}")


def _counter(function: Function, share: str) -> str:
    return function.offset("%counters", INT64, function.let(f"mul i64 {share}, {2 * COUNTER_STRIDE}"))


def _read(function: Function, counter: str) -> str:
    return function.let(f"load atomic i64, ptr {counter} acquire, align 8")


def _pause(function: Function, processor: Processor) -> None:
    if processor.is_x86:
        function.call("void", "llvm.x86.sse2.pause")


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
