"""The reference backend interprets any target's plan with NumPy."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from engine.backends.base import HostBackend, Memory, Runner
from engine.backends.numpy_calls import attend, convolve
from engine.kernels.buffer import Buffer, View
from engine.kernels.dtypes import BFLOAT16, Array, as_tf32, narrowed, widened
from engine.kernels.expr import Expr
from engine.kernels.index import Index, Loop
from engine.kernels.kernel import Kernel
from engine.kernels.library_calls import Call, ConvolutionCall, call_of
from engine.kernels.plan import Plan, Target


def _shift_zeros_in(value: Array, bits: Array) -> Array:
    unsigned = f"u{value.itemsize}"
    return np.asarray(value.view(unsigned) >> bits.view(unsigned)).view(value.dtype)


FUNCTIONS: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "min": np.minimum,
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
    "erf": np.vectorize(math.erf, otypes=[float]),
    "sin": np.sin,
    "cos": np.cos,
    "atan": np.arctan,
    "floor": np.floor,
    "rint": np.rint,
    "fmod": np.fmod,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shl": np.left_shift,
    "shr": _shift_zeros_in,
    "select": np.where,
    "cast": np.asarray,
    "narrow": narrowed,
    "widen": widened,
}
REDUCERS: dict[str, Callable[..., Array]] = {"sum": np.sum, "greatest": np.max, "least": np.min}


class NumpyBackend(HostBackend):
    name = "numpy"

    def __init__(self, target: Target | None = None) -> None:
        super().__init__()
        self.target = target or Target()

    def load(self, plan: Plan, externals: Mapping[Buffer, Memory]) -> Runner:
        memory = self.bind(plan, externals)
        interpreters = [_Interpreter(kernel, memory) for kernel in plan.kernels]

        def run(times: int) -> None:
            with np.errstate(all="ignore"):
                for _ in range(times):
                    for number, moment in plan.sequence():
                        interpreters[number].run(moment)

        return run


class _Interpreter:
    """Runs one kernel. Every value is an array with one axis for each of the kernel's loops."""

    def __init__(self, kernel: Kernel, memory: Mapping[Buffer, Array]) -> None:
        self.kernel, self.memory = kernel, memory
        reduced = [loop for node in kernel.reductions for loop in node.detail]
        self.loops: list[Loop] = list(dict.fromkeys([*kernel.loops, *reduced]))
        self.moment = 0

    def run(self, moment: int) -> None:
        self.moment = moment
        if called := call_of(self.kernel):
            self._call(*called)
            return
        values: dict[Expr, Array] = {}
        for node in self.kernel.nodes:
            if node.op == "scatter":
                self._scatter(node, *(values[arg] for arg in node.args))
                return
            if node.op == "place":
                continue
            result = self._evaluate(node, [values[arg] for arg in node.args])
            values[node] = np.asarray(result).astype(node.dtype, copy=False)
        # A load is a view, and one of these stores may be about to overwrite it.
        results = {store: values[store.value].copy() for store in self.kernel.stores if store.value in values}
        for store in self.kernel.stores:
            if store in results:
                self._strided(store.view)[...] = results[store]
            else:
                self._place(store.view, *(values[arg] for arg in store.value.args))

    def _evaluate(self, node: Expr, args: list[Array]) -> Array:
        if node.op == "const":
            return np.full([1] * len(self.loops), node.detail, node.dtype)
        if node.op == "index":
            return self._positions(node.detail)
        if node.op == "load" and args:
            picked = args[0].astype(np.int64) * node.view.lookup_stride
            return self.memory[node.view.buffer].take(self._positions(node.view.address) + picked)
        if node.op == "load":
            return self._strided(node.view)
        if node.op == "dot":
            return self._contract(node, args)
        if node.op in REDUCERS:
            axes = tuple(self.loops.index(loop) for loop in node.detail)
            terms = np.broadcast_to(args[0], self._shape(node.loops | set(node.detail)))
            # NumPy adds one row at a time along outer axes, which drifts in float32.
            precise = {"dtype": np.float64} if node.op == "sum" and node.dtype.kind == "f" else {}
            return REDUCERS[node.op](terms, axis=axes, keepdims=True, **precise)
        return FUNCTIONS[node.op](*args)

    def _call(self, call: Call, views: Mapping[str, View]) -> None:
        def run_of(role: str) -> Array:
            first, last = views[role].address.bounds
            return self.memory[views[role].buffer][first : last + 1]

        given = [self._factor(run_of(role)) for role in call.given]
        results = [convolve(call, *given)] if isinstance(call, ConvolutionCall) else attend(call, given)
        for role, result in zip(call.found, results, strict=True):
            run_of(role)[...] = narrowed(result) if views[role].buffer.dtype == BFLOAT16 else result

    def _factor(self, values: Array) -> Array:
        return as_tf32(values) if self.kernel.library == "tf32" else widened(values)

    def _scatter(self, node: Expr, terms: Array, rows: Array) -> None:
        view = self.kernel.stores[0].view
        places = self._positions(view.address) + rows.astype(np.int64) * view.lookup_stride
        shape = self._shape(frozenset(self.loops))
        np.add.at(self.memory[view.buffer], np.broadcast_to(places, shape), np.broadcast_to(terms, shape))

    def _place(self, view: View, values: Array, rows: Array) -> None:
        places = self._positions(view.address) + rows.astype(np.int64) * view.lookup_stride
        places, values, is_stored = np.broadcast_arrays(places, values, rows >= 0)
        self.memory[view.buffer][places[is_stored]] = values[is_stored]

    def _contract(self, node: Expr, args: list[Array]) -> Array:
        operands: list[object] = []
        for arg, value in zip(node.args, args, strict=True):
            loops = arg.loops | set(node.detail)
            axes = [axis for axis, loop in enumerate(self.loops) if loop in loops]
            spread = np.broadcast_to(self._factor(value), self._shape(loops))
            operands += [spread.reshape([self.loops[axis].size for axis in axes]), axes]
        kept = [axis for axis, loop in enumerate(self.loops) if loop in node.loops]
        return np.reshape(np.einsum(*operands, kept, optimize=True), self._shape(node.loops))  # type: ignore[call-overload]

    def _shape(self, varying: frozenset[Loop]) -> list[int]:
        return [loop.size if loop in varying else 1 for loop in self.loops]

    def _first(self, index: Index) -> int:
        return index.offset + (self.moment * index.step(self.kernel.time) if self.kernel.time else 0)

    def _positions(self, index: Index) -> Array:
        total = np.full([1] * len(self.loops), self._first(index))
        for loop in index.loops:
            total = total + np.arange(loop.size).reshape(self._shape(frozenset([loop]))) * index.step(loop)
        return total

    def _strided(self, view: View) -> Array:
        flat, address = self.memory[view.buffer], view.address
        strides = [address.step(loop) * flat.itemsize for loop in self.loops]
        # Unlike as_strided, this constructor refuses a view that leaves its buffer.
        shape = self._shape(frozenset(address.loops))
        return np.ndarray(shape, flat.dtype, flat, self._first(address) * flat.itemsize, strides)
