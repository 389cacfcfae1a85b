"""Writes the scalar ops of an expression as LLVM instructions on scalars or vectors."""

from collections.abc import Sequence

from engine.backends.cpu.ir import Function, Value, suffix_of, type_of
from engine.kernels.dtypes import BOOL, DType, is_float

FLOAT_OPS = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv", "fmod": "frem"}
FLOAT_OPS |= {"lt": "fcmp olt", "le": "fcmp ole", "eq": "fcmp oeq"}
INTEGER_OPS = {"lt": "icmp {sign}lt", "le": "icmp {sign}le", "eq": "icmp eq", "shr": "lshr"}
INTRINSICS = {"abs": "fabs", "sqrt": "sqrt", "exp": "exp", "log": "log", "tanh": "tanh", "fma": "fmuladd"}
INTRINSICS |= {name: name for name in ("sin", "cos", "floor", "rint")}


def compute(function: Function, op: str, operands: Sequence[Value], dtype: DType) -> Value:
    """Emits one op without fast-math flags, so a NaN always surfaces and a formula always rounds one way."""
    lanes = max(operand.lanes for operand in operands)
    args = [function.splat(operand, lanes) for operand in operands]
    return Value(_instruction(function, op, args, dtype), dtype, lanes)


def _instruction(function: Function, op: str, args: list[Value], dtype: DType) -> str:
    first = args[0]
    result, suffix = type_of(dtype, first.lanes), suffix_of(dtype, first.lanes)
    sign = "s" if first.dtype.kind == "i" else "u"
    if op == "cast":
        return _cast(function, first, dtype)
    if op == "bitcast":
        return function.let(f"bitcast {first} to {result}")
    if op == "select":
        return function.let(f"select {first}, {args[1]}, {args[2]}")
    if op in ("erf", "atan"):
        return _each_lane(function, op, first)
    if op in INTRINSICS:
        return function.call(result, f"llvm.{INTRINSICS[op]}.{suffix}", *args)
    if op in ("max", "min") and not is_float(dtype):
        return function.call(result, f"llvm.{sign}{op}.{suffix}", *args)
    if op in ("max", "min"):
        wins = function.let(f"fcmp {'ogt' if op == 'max' else 'olt'} {first}, {args[1].name}")
        mask = type_of(BOOL, first.lanes)
        chosen = function.let(f"select {mask} {wins}, {first}, {args[1]}")
        is_nan = function.let(f"fcmp uno {first}, {first.name}")
        return function.let(f"select {mask} {is_nan}, {first}, {result} {chosen}")
    name = FLOAT_OPS[op] if is_float(first.dtype) else INTEGER_OPS.get(op, op).format(sign=sign)
    return function.let(f"{name} {first}, {args[1].name}")


def _cast(function: Function, value: Value, dtype: DType) -> str:
    source, result = value.dtype, type_of(dtype, value.lanes)
    if dtype == BOOL:
        return function.let(f"{'fcmp une' if is_float(source) else 'icmp ne'} {value}, zeroinitializer")
    if is_float(source) and not is_float(dtype):
        # The plain conversion is undefined out of range.
        name = f"llvm.fpto{'s' if dtype.kind == 'i' else 'u'}i.sat"
        return function.call(
            result, f"{name}.{suffix_of(dtype, value.lanes)}.{suffix_of(source, value.lanes)}", value
        )
    widens = source == BOOL or source.itemsize < dtype.itemsize
    if is_float(source):
        instruction = "fpext" if widens else "fptrunc"
    elif is_float(dtype):
        instruction = "sitofp" if source.kind == "i" else "uitofp"
    else:
        instruction = "trunc" if not widens else "sext" if source.kind == "i" else "zext"
    return function.let(f"{instruction} {value} to {result}")


def _each_lane(function: Function, name: str, value: Value) -> str:
    """Calls the C library, for a float64 function that LLVM has no intrinsic for."""
    if value.lanes == 1:
        return function.call("double", name, value)
    result = "poison"
    for lane in range(value.lanes):
        one = function.call("double", name, "double " + function.let(f"extractelement {value}, i32 {lane}"))
        result = function.let(f"insertelement {value.type} {result}, double {one}, i32 {lane}")
    return result
