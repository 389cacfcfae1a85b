"""Writes the statements of one CUDA C kernel. Bare NVRTC has no headers, so none is used."""

import itertools
import math
import struct
from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from engine.kernels.buffer import Buffer, View
from engine.kernels.dtypes import BFLOAT16, BOOL, FLOAT32, FLOAT64, INT32, INT64, UINT8, DType, is_float
from engine.kernels.expr import Expr
from engine.kernels.index import Index, Loop, trip_count
from engine.kernels.kernel import Kernel, Store

Known = dict[Expr | Loop, str]  # the names of what has been worked out

THREADS = 256  # in every block
PRELUDE = """\
template <class T, int count> struct alignas(sizeof(T) * count) Vector { T lanes[count]; };

static __device__ __forceinline__ unsigned short narrow(float value) {
  unsigned bits = __float_as_int(value);
  return value != value ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

static __device__ __forceinline__ float widen(unsigned short value) {
  return __int_as_float((unsigned)value << 16);
}
"""
TYPES = {
    BFLOAT16: "unsigned short",
    FLOAT32: "float",
    FLOAT64: "double",
    INT32: "int",
    INT64: "long long",
    UINT8: "unsigned char",
    BOOL: "bool",
}
UNSIGNED = {INT32: "unsigned", INT64: "unsigned long long", UINT8: "unsigned", BOOL: "unsigned"}
COMPARISONS = {"lt": "<", "le": "<=", "eq": "=="}
OPERATORS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "div": "/",
    "and": "&",
    "or": "|",
    "xor": "^",
    "shl": "<<",
    "shr": ">>",
}
FUNCTIONS = {
    "abs": "fabs",
    "exp": "exp",
    "log": "log",
    "sqrt": "sqrt",
    "tanh": "tanh",
    "erf": "erf",
    "sin": "sin",
    "cos": "cos",
    "atan": "atan",
    "floor": "floor",
    "rint": "rint",
    "fmod": "fmod",
    "fma": "fma",
}


def literal(number: float, dtype: DType) -> str:
    if not is_float(dtype):
        return f"({TYPES[dtype]}){int(number) % 2**64}ull" if number < 0 else f"({TYPES[dtype]}){int(number)}"
    if math.isfinite(number):
        return f"{number!r}{'f' * (dtype == FLOAT32)}"
    return f"({TYPES[dtype]})__int_as_float({struct.unpack('i', struct.pack('f', number))[0]})"


def formula(op: str, args: Sequence[str], dtype: DType) -> str:
    if op == "cast":
        return f"({TYPES[dtype]}){args[0]}"
    if op in ("narrow", "widen"):
        return f"{op}({args[0]})"
    if op == "select":
        return f"{args[0]} ? {args[1]} : {args[2]}"
    if op in FUNCTIONS:
        return f"{FUNCTIONS[op]}{'f' * (dtype == FLOAT32)}({', '.join(args)})"
    a, b = args
    if op in ("max", "min"):
        # Unlike fmaxf, this lets a NaN through.
        return f"{a} {'>' if op == 'max' else '<'} {b}{f' || {a} != {a}' * is_float(dtype)} ? {a} : {b}"
    if op in COMPARISONS or is_float(dtype):
        return f"{a} {(COMPARISONS | OPERATORS)[op]} {b}"
    # Integers wrap around, which C promises only of unsigned ones.
    return f"({TYPES[dtype]})(({UNSIGNED[dtype]}){a} {OPERATORS[op]} ({UNSIGNED[dtype]}){b})"


class Function(NamedTuple):
    """Holds the source of `NAME(block, shared memory, the kernel's buffers, and within a loop the time)`."""

    source: str
    pointer_types: list[str]
    parameters: list[str]  # for the buffers
    blocks: int
    shared_bytes: int


class Writer:
    def __init__(self, kernel: Kernel, arguments: Sequence[Buffer]) -> None:
        self.kernel = kernel
        self._arguments = {buffer: f"b{number}" for number, buffer in enumerate(arguments)}
        self._lines: list[str] = []
        self._numbers = itertools.count()
        self._depth = 1
        self._shared_bytes = 0
        largest = max(buffer.size for buffer in kernel.buffers)
        terms = max((trip_count(node.detail) for node in kernel.reductions), default=1)
        self.index_type = "int" if max(largest, terms) < 2**30 else "long long"
        self.known: ChainMap[Expr | Loop, str] = ChainMap(
            {kernel.time: f"({self.index_type})moment"} if kernel.time else {}
        )

    def function(self, blocks: int) -> Function:
        types = [f"{'const ' * (b not in self.kernel.writes)}{TYPES[b.dtype]}*" for b in self._arguments]
        parameters = [f"{type_} __restrict__ b{number}" for number, type_ in enumerate(types)]
        signature = ", ".join(
            ["unsigned block", "void* shared", *parameters, *["int moment"] * bool(self.kernel.time)]
        )
        source = "\n".join(
            [f"static __device__ __forceinline__ void NAME({signature}) {{", *self._lines, "}", ""]
        )
        return Function(source, types, parameters, blocks, self._shared_bytes)

    def line(self, text: str) -> None:
        self._lines.append("  " * self._depth + text)

    def lines(self, texts: Iterable[str]) -> None:
        for text in texts:
            self.line(text)

    def share(self, dtype: DType, *sizes: int) -> list[str]:
        """Declares arrays in the block's shared memory. Those of an earlier call are overwritten."""
        self._shared_bytes = max(self._shared_bytes, sum(sizes) * dtype.itemsize)
        type_ = f"{TYPES[dtype]}*"
        return [self.let(type_, f"({type_})shared + {sum(sizes[:n])}") for n in range(len(sizes))]

    def let(self, type_: str, value: str) -> str:
        name = f"v{next(self._numbers)}"
        self.line(f"{type_} {name} = {value};")
        return name

    @contextmanager
    def scope(self, known: Known | None = None) -> Iterator[None]:
        """Opens a scope whose values are not used again outside it, but are added to `known`."""
        self.known = self.known.new_child(known)
        yield
        self.known = self.known.parents

    @contextmanager
    def block(self, opening: str) -> Iterator[None]:
        self.line(opening + " {")
        self._depth += 1
        with self.scope():
            yield
        self._depth -= 1
        self.line("}")

    @contextmanager
    def loop(self, end: int, begin: str = "0", step: int = 1, *, unroll: int = 0) -> Iterator[str]:
        name = f"i{next(self._numbers)}"
        if unroll:
            self.line(f"#pragma unroll {unroll}")
        with self.block(f"for ({self.index_type} {name} = {begin}; {name} < {end}; {name} += {step})"):
            yield name

    def take_output(self, loops: Sequence[Loop], per_block: int, slot: str) -> str:
        """Returns the condition to store. A thread past the end repeats the last output, for the barriers."""
        outputs, index = trip_count(loops), self.index_type
        position = self.let(index, f"({index})block * {per_block} + {slot}")
        is_inside = f"{position} < {outputs}" if outputs % per_block else "true"
        self.unravel(self.let(index, f"{is_inside} ? {position} : {outputs - 1}"), loops)
        return is_inside

    def unravel(self, position: str, loops: Sequence[Loop]) -> None:
        """Gives the loops, outermost first, their values at a row-major position."""
        for number, loop in enumerate(loops):
            inside = trip_count(loops[number + 1 :])
            digit = position + f" / {inside}" * (inside > 1) + f" % {loop.size}" * (number > 0)
            self.known[loop] = self.let(self.index_type, digit)

    def value(self, node: Expr) -> str:
        if node.op == "const":
            return literal(node.detail, node.dtype)
        if node not in self.known:
            args = [self.value(arg) for arg in node.args]
            if node.op == "index":
                text = self._index(node.detail)
            elif node.op == "load":
                text = self.element(node.view, *args)
            else:
                text = formula(node.op, args, node.dtype)
            self.known[node] = self.let(TYPES[node.dtype], text)
        return self.known[node]

    def stores(self, stores: Sequence[Store] | None = None) -> list[str]:
        """Works out the values, and returns the statements that store them: by default, all the kernel's."""
        return [self._store(store) for store in stores or self.kernel.stores]

    def _store(self, store: Store) -> str:
        if store.value.op != "place":
            return f"{self.element(store.view)} = {self.value(store.value)};"
        value, where = map(self.value, store.value.args)
        return f"if ({where} >= 0) {self.element(store.view, where)} = {value};"

    def _index(self, index: Index) -> str:
        terms = [self.known[loop] + f" * {step}" * (step != 1) for loop, step in index.terms]
        return " + ".join(terms + [str(index.offset)] * (index.offset != 0 or not terms))

    def element(self, view: View, picked: str | None = None) -> str:
        lookup = f" + ({self.index_type}){picked} * {view.lookup_stride}" if picked else ""
        return f"{self._arguments[view.buffer]}[{self._index(view.address)}{lookup}]"
