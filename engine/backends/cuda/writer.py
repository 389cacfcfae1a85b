"""Writes the statements of one CUDA C kernel. Bare NVRTC has no headers, so none is used."""

import itertools
import math
import struct
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from engine.kernels.buffer import Buffer, View
from engine.kernels.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, UINT8, DType, is_float
from engine.kernels.expr import Expr
from engine.kernels.index import Index, Loop, trip_count
from engine.kernels.kernel import Kernel

TYPES = {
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


class Writer:
    def __init__(self, kernel: Kernel, arguments: Sequence[Buffer]) -> None:
        self.kernel = kernel
        self._arguments = {buffer: f"b{number}" for number, buffer in enumerate(arguments)}
        self._lines: list[str] = []
        self._numbers = itertools.count()
        largest = max(buffer.size for buffer in kernel.buffers)
        terms = max((trip_count(node.detail) for node in kernel.reductions), default=1)
        self.index_type = "int" if max(largest, terms) < 2**30 else "long long"
        self.known: ChainMap[Expr | Loop, str] = ChainMap(
            {kernel.time: f"({self.index_type})moment"} if kernel.time else {}
        )

    def text(self, threads: int) -> str:
        parameters = [
            f"{'const ' * (buffer not in self.kernel.writes)}{TYPES[buffer.dtype]}* __restrict__ {name}"
            for buffer, name in self._arguments.items()
        ]
        parameters += ["int moment"] if self.kernel.time else []
        header = f'extern "C" __global__ void __launch_bounds__({threads}) kernel({", ".join(parameters)}) {{'
        return "\n".join([header, *self._lines, "}", ""])

    def line(self, text: str) -> None:
        self._lines.append("  " * len(self.known.maps) + text)

    def let(self, type_: str, value: str) -> str:
        name = f"v{next(self._numbers)}"
        self.line(f"{type_} {name} = {value};")
        return name

    @contextmanager
    def block(self, opening: str) -> Iterator[None]:
        self.line(opening + " {")
        self.known = self.known.new_child()
        yield
        self.known = self.known.parents
        self.line("}")

    @contextmanager
    def loop(self, end: int, begin: str = "0", step: int = 1, *, unrolled: bool = False) -> Iterator[str]:
        name = f"i{next(self._numbers)}"
        if unrolled:
            self.line("#pragma unroll")
        with self.block(f"for ({self.index_type} {name} = {begin}; {name} < {end}; {name} += {step})"):
            yield name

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
                text = self._element(node.view, *args)
            else:
                text = formula(node.op, args, node.dtype)
            self.known[node] = self.let(TYPES[node.dtype], text)
        return self.known[node]

    def store_all(self) -> None:
        values = [self.value(store.value) for store in self.kernel.stores]
        for store, value in zip(self.kernel.stores, values, strict=True):
            self.line(f"{self._element(store.view)} = {value};")

    def add_scattered(self) -> None:
        term, row = map(self.value, self.kernel.values[0].args)
        self.line(f"{self._element(self.kernel.stores[0].view, row)} += {term};")

    def _index(self, index: Index) -> str:
        terms = [self.known[loop] + f" * {step}" * (step != 1) for loop, step in index.terms]
        return " + ".join(terms + [str(index.offset)] * (index.offset != 0 or not terms))

    def _element(self, view: View, picked: str | None = None) -> str:
        lookup = f" + ({self.index_type}){picked} * {view.lookup_stride}" if picked else ""
        return f"{self._arguments[view.buffer]}[{self._index(view.address)}{lookup}]"
