"""Writes one LLVM function as text: values, control flow and vector memory access."""

import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from engine.kernels.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, UINT8, DType, is_float

SCALAR_TYPES = {FLOAT32: "float", FLOAT64: "double", INT32: "i32", INT64: "i64", UINT8: "i8", BOOL: "i1"}


def type_of(dtype: DType, lanes: int) -> str:
    return SCALAR_TYPES[dtype] if lanes == 1 else f"<{lanes} x {SCALAR_TYPES[dtype]}>"


def suffix_of(dtype: DType, lanes: int) -> str:
    """Returns a type as the name of an overloaded intrinsic spells it."""
    scalar = f"f{dtype.itemsize * 8}" if is_float(dtype) else SCALAR_TYPES[dtype]
    return scalar if lanes == 1 else f"v{lanes}{scalar}"


class Value(NamedTuple):
    name: str
    dtype: DType
    lanes: int = 1

    @property
    def type(self) -> str:
        return type_of(self.dtype, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def constant(number: float, dtype: DType) -> Value:
    if is_float(dtype):
        return Value(f"0x{struct.pack('>d', number).hex()}", dtype)
    return Value(str(int(number)), dtype)


def constants(numbers: Sequence[int], dtype: DType) -> Value:
    return Value(f"<{', '.join(str(constant(number, dtype)) for number in numbers)}>", dtype, len(numbers))


class Function:
    def __init__(self) -> None:
        self._declarations: dict[str, None] = {}
        self._tables: dict[tuple[int, ...], str] = {}
        self._slots: list[str] = []
        self._lines: list[str] = []
        self._numbers = itertools.count()

    def text(self, header: str) -> str:
        body = "\n  ".join([f"{header} {{", *self._slots, *self._lines, "ret void"])
        return "\n".join([*self._declarations, body, "}"])

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def let(self, instruction: str) -> str:
        name = f"%v{next(self._numbers)}"
        self.do(f"{name} = {instruction}")
        return name

    def call(self, result_type: str, function: str, *args: Value | str) -> str:
        """Emits a call. An argument given as text starts with its type."""
        types = [arg.type if isinstance(arg, Value) else arg.rpartition(" ")[0] for arg in args]
        self._declarations[f"declare {result_type} @{function}({', '.join(types)})"] = None
        instruction = f"call {result_type} @{function}({', '.join(map(str, args))})"
        if result_type != "void":
            return self.let(instruction)
        self.do(instruction)
        return ""

    def table(self, numbers: Sequence[int]) -> str:
        """Returns the address of a table of these constants."""
        name = self._tables.setdefault(tuple(numbers), f"@table{len(self._tables)}")
        entries = ", ".join(f"i32 {number}" for number in numbers)
        self._declarations[f"{name} = private constant [{len(numbers)} x i32] [{entries}]"] = None
        return name

    def prefetch(self, pointer: str) -> None:
        """Emits a prefetch, whose address need not be valid."""
        self.call("void", "llvm.prefetch.p0", f"ptr {pointer}", "i32 0", "i32 3", "i32 1")

    def slot(self, type_: str) -> str:
        """Returns a mutable local, which the optimizer turns into a register."""
        name = f"%s{next(self._numbers)}"
        self._slots.append(f"{name} = alloca {type_}")
        return name

    @contextmanager
    def loop(self, end: int | str, begin: int | str = 0) -> Iterator[str]:
        """Emits a loop that runs at least once."""
        if (begin, end) == (0, 1):
            yield "0"
            return
        n = next(self._numbers)
        self._lines += [f"br label %enter{n}", f"enter{n}:", f"br label %loop{n}", f"loop{n}:"]
        self.do(f"%i{n} = phi i64 [{begin}, %enter{n}], [%next{n}, %latch{n}]")
        yield f"%i{n}"
        self._lines += [f"br label %latch{n}", f"latch{n}:", f"%next{n} = add nuw nsw i64 %i{n}, 1"]
        more = self.let(f"icmp ne i64 %next{n}, {end}")
        self._lines += [f"br i1 {more}, label %loop{n}, label %exit{n}", f"exit{n}:"]

    @contextmanager
    def when(self, condition: str) -> Iterator[None]:
        n = next(self._numbers)
        self._lines += [f"br i1 {condition}, label %then{n}, label %after{n}", f"then{n}:"]
        yield
        self._lines += [f"br label %after{n}", f"after{n}:"]

    @contextmanager
    def block(self) -> Iterator[Callable[[str], None]]:
        """Yields a function that emits a jump to the block's end, on a condition."""
        end = f"end{next(self._numbers)}"

        def leave_if(condition: str) -> None:
            stay = f"stay{next(self._numbers)}"
            self._lines += [f"br i1 {condition}, label %{end}, label %{stay}", f"{stay}:"]

        yield leave_if
        self._lines += [f"br label %{end}", f"{end}:"]

    def splat(self, value: Value, lanes: int) -> Value:
        if value.lanes == lanes:
            return value
        if not value.name.startswith("%"):
            return Value(f"splat ({value})", value.dtype, lanes)
        wide = type_of(value.dtype, lanes)
        first = self.let(f"insertelement {wide} poison, {value}, i32 0")
        spread = self.let(f"shufflevector {wide} {first}, {wide} poison, <{lanes} x i32> zeroinitializer")
        return Value(spread, value.dtype, lanes)

    def shuffle(self, a: Value, b: Value, picks: Sequence[int]) -> Value:
        return Value(self.let(f"shufflevector {a}, {b}, {constants(picks, INT32)}"), a.dtype, len(picks))

    def transpose(self, rows: Sequence[Value]) -> list[Value]:
        """Transposes a square of vectors, by interleaving its two halves log₂ n times."""
        lanes, half = len(rows), len(rows) // 2
        for _ in range(lanes.bit_length() - 1):
            rows = [
                self.shuffle(upper, lower, [start + lane // 2 + lane % 2 * lanes for lane in range(lanes)])
                for upper, lower in zip(rows[:half], rows[half:], strict=True)
                for start in (0, half)
            ]
        return list(rows)

    def offset(self, pointer: str, dtype: DType, elements: int | str | Value) -> str:
        """Gives a pointer for each lane of a vector of offsets."""
        if elements == 0:
            return pointer
        index = elements if isinstance(elements, Value) else f"i64 {elements}"
        return self.let(f"getelementptr {SCALAR_TYPES[_stored(dtype)]}, ptr {pointer}, {index}")

    def load(
        self, pointer: str, dtype: DType, lanes: int = 1, active: int = 1, *, scattered: bool = False
    ) -> Value:
        """Emits a load in which only the first `active` lanes touch memory, and the others are zero."""
        zero = Value("zeroinitializer", _stored(dtype), lanes)
        if active == lanes and not scattered:
            name = self.let(f"load {zero.type}, ptr {pointer}, align {dtype.itemsize}")
        else:
            function, access = _masked("gather" if scattered else "load", pointer, zero, active)
            name = self.call(zero.type, function, *access, zero)
        if dtype == BOOL:
            name = self.let(f"icmp ne {zero.type} {name}, zeroinitializer")
        return Value(name, dtype, lanes)

    def store(self, value: Value, pointer: str, active: int = 1, *, scattered: bool = False) -> None:
        if value.dtype == BOOL:
            value = Value(self.let(f"zext {value} to {type_of(UINT8, value.lanes)}"), UINT8, value.lanes)
        if active == value.lanes and not scattered:
            self.do(f"store {value}, ptr {pointer}, align {value.dtype.itemsize}")
        else:
            function, access = _masked("scatter" if scattered else "store", pointer, value, active)
            self.call("void", function, value, *access)


def first_lanes(active: int, lanes: int) -> Value:
    return constants([lane < active for lane in range(lanes)], BOOL)


def _masked(action: str, pointer: str, like: Value, active: int) -> tuple[str, list[Value | str]]:
    many = action in ("gather", "scatter")
    function = f"llvm.masked.{action}.{suffix_of(like.dtype, like.lanes)}.{f'v{like.lanes}' * many}p0"
    where = f"<{like.lanes} x ptr> {pointer}" if many else f"ptr {pointer}"
    return function, [where, f"i32 {like.dtype.itemsize}", first_lanes(active, like.lanes)]


def _stored(dtype: DType) -> DType:
    return UINT8 if dtype == BOOL else dtype
