"""The scalar expressions that kernels compute.

Equal expressions are one object, so sharing is found by identity and nothing is computed twice.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MethodType
from typing import Any

import numpy as np

from engine.kernels.buffer import Buffer, View
from engine.kernels.dtypes import BFLOAT16, BOOL, FLOAT32, INT32, DType, is_float
from engine.kernels.index import Index, Loop, loops_of

COMPARISONS = frozenset({"lt", "le", "eq"})
# `dot` is a sum of products whose two factors stay plain loads, so that a backend can tile it.
# `scatter` adds each term to the element of its store's view that the term's own position picks.
REDUCTIONS = frozenset({"sum", "greatest", "least", "dot", "scatter"})
COMBINERS = {"sum": "add", "dot": "add", "greatest": "max", "least": "min"}
COSTLY = frozenset({"exp", "log", "sqrt", "tanh", "erf", "sin", "cos", "atan", "fmod", "div"})

_NO_LOOPS: frozenset[Loop] = frozenset()
# The loads of one kernel mostly have the same loops.
_set_of = functools.lru_cache(256)(frozenset[Loop])
# A `WeakValueDictionary` would run more Python for each node than all the rest of making it.
_interned: dict[object, weakref.ref[Expr]] = {}
_forget = _interned.pop


class Expr:
    """`detail` is a constant's value, an index, a load's view, a reduction's loops or a library's call."""

    __slots__ = ("__weakref__", "args", "detail", "dtype", "loops", "op")
    op: str
    args: tuple[Expr, ...]
    dtype: DType
    detail: Any
    loops: frozenset[Loop]  # those that its value varies with

    def __new__(cls, op: str, args: tuple[Expr, ...], dtype: DType, detail: Any = None) -> Expr:
        if op == "load":  # A view's own hash would run Python.
            key: object = (args, dtype, detail.buffer, detail.index, detail.lookup_axis)
        else:
            key = (op, args, dtype, repr(detail) if op == "const" else detail)
        if (held := _interned.get(key)) is not None and (known := held()) is not None:
            return known
        self = object.__new__(cls)
        self.op, self.args, self.dtype, self.detail = op, args, dtype, detail
        loops = args[0].loops if args else _NO_LOOPS
        for arg in args:
            # A set is larger than all the rest of a node, so most nodes share an argument's.
            if arg.loops is not loops and not arg.loops <= loops:
                loops = arg.loops if loops <= arg.loops else loops | arg.loops
        if op in ("load", "index"):
            loops = loops | _set_of(detail.loops) if args else _set_of(detail.loops)
        elif op in REDUCTIONS:
            loops = loops.difference(detail)
        self.loops = loops
        _interned[key] = weakref.ref(self, MethodType(_forget, key))
        return self

    @property
    def view(self) -> View:
        assert isinstance(self.detail, View)
        return self.detail

    def __add__(self, other: Operand) -> Expr:
        return apply("add", self, other)

    def __radd__(self, other: Operand) -> Expr:
        return apply("add", other, self)

    def __sub__(self, other: Operand) -> Expr:
        return apply("sub", self, other)

    def __rsub__(self, other: Operand) -> Expr:
        return apply("sub", other, self)

    def __mul__(self, other: Operand) -> Expr:
        return apply("mul", self, other)

    def __rmul__(self, other: Operand) -> Expr:
        return apply("mul", other, self)

    def __truediv__(self, other: Operand) -> Expr:
        return apply("div", self, other)

    def __rtruediv__(self, other: Operand) -> Expr:
        return apply("div", other, self)

    def __lt__(self, other: Operand) -> Expr:
        return apply("lt", self, other)

    def __gt__(self, other: Operand) -> Expr:
        return apply("lt", other, self)

    def __or__(self, other: Operand) -> Expr:
        return apply("or", self, other)

    def __and__(self, other: Operand) -> Expr:
        return apply("and", self, other)

    def __xor__(self, other: Operand) -> Expr:
        return apply("xor", self, other)

    def __rshift__(self, bits: int) -> Expr:
        """Shifts zeros in, whatever the sign."""
        return apply("shr", self, bits)

    def __lshift__(self, bits: int) -> Expr:
        return apply("shl", self, bits)

    def equals(self, other: Operand) -> Expr:
        return apply("eq", self, other)

    def is_nan(self) -> Expr:
        return self.equals(self) ^ True

    def cast(self, dtype: DType) -> Expr:
        return self if dtype == self.dtype else Expr("cast", (self,), dtype)


Operand = Expr | float


def const(value: float, dtype: DType) -> Expr:
    return Expr("const", (), dtype, (_rounded if value else _rounded.__wrapped__)(value, dtype))


@functools.lru_cache(1024, typed=True)  # It is not asked for a zero, as it cannot tell their signs apart.
def _rounded(value: float, dtype: DType) -> Any:
    with np.errstate(over="ignore"):
        return np.asarray(value).astype(dtype).item()


def position(index: Index, dtype: DType = INT32) -> Expr:
    return Expr("index", (), dtype, index) if index.terms else const(index.offset, dtype)


def load(buffer: Buffer, index: Sequence[Index]) -> Expr:
    return load_view(View(buffer, tuple(index)))


def load_view(view: View) -> Expr:
    return Expr("load", (), view.buffer.dtype, view)


def look_up(buffer: Buffer, index: Sequence[Index], axis: int, where: Expr) -> Expr:
    """Loads with `where` as the index of `axis`. It is clamped, so that no data can reach other memory."""
    others = (*index[:axis], Index(), *index[axis:])
    return Expr("load", (clamped(where, buffer.shape[axis]),), buffer.dtype, View(buffer, others, axis))


def scatter(value: Expr, where: Expr, size: int, indices: Iterable[Index]) -> Expr:
    return Expr("scatter", (value, clamped(where, size)), value.dtype, loops_of(indices))


def place(value: Expr, where: Expr) -> Expr:
    """Stores `value` at index `where` of its store's lookup axis, or nowhere if that is negative.

    No two iterations may pick one element, and nothing clamps `where`.
    """
    return Expr("place", (value, where), value.dtype)


def clamped(where: Expr, size: int) -> Expr:
    return apply("min", apply("max", where, 0), size - 1)


def apply(op: str, *operands: Operand) -> Expr:
    args = _alike(operands)
    if op == "mul":
        return _product(*args)
    return Expr(op, args, BOOL if op in COMPARISONS else args[0].dtype)


def select(condition: Expr, chosen: Operand, otherwise: Operand) -> Expr:
    values = _alike((chosen, otherwise))
    return Expr("select", (condition, *values), values[0].dtype)


def narrow(value: Expr) -> Expr:
    return Expr("narrow", (value,), BFLOAT16)


def widen(value: Expr) -> Expr:
    return Expr("widen", (value,), FLOAT32)


def reduce(op: str, value: Expr, indices: Iterable[Index]) -> Expr:
    loops = loops_of(indices)
    return Expr(op, (value,), value.dtype, loops) if loops else value


def dot(left: Expr, right: Expr, indices: Iterable[Index]) -> Expr:
    loops, dtype = loops_of(indices), FLOAT32 if left.dtype == BFLOAT16 else left.dtype
    return Expr("dot", (left, right), dtype, loops) if loops else left * right


def reduce_like(reduction: Expr, args: Sequence[Expr], indices: Iterable[Index]) -> Expr:
    if reduction.op == "scatter":
        return Expr("scatter", tuple(args), reduction.dtype, loops_of(indices))
    return dot(args[0], args[1], indices) if reduction.op == "dot" else reduce(reduction.op, args[0], indices)


def identity_of(reduction: Expr) -> Expr:
    """What a reduction's accumulator starts from."""
    dtype = reduction.dtype
    if reduction.op in ("sum", "dot"):
        return const(0, dtype)
    low, high = (-np.inf, np.inf) if is_float(dtype) else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return const(low if reduction.op == "greatest" else high, dtype)


def walk(roots: Iterable[Expr]) -> list[Expr]:
    """Every distinct node, arguments first."""
    seen: dict[Expr, None] = {}
    _visit(roots, seen)
    return list(seen)


def _visit(nodes: Iterable[Expr], seen: dict[Expr, None]) -> None:
    # As a closure it would refer to itself, and keep every node alive until the next garbage collection.
    for node in nodes:
        if node not in seen:
            if node.args:
                _visit(node.args, seen)
            seen[node] = None


def rewrite(
    roots: Sequence[Expr],
    rule: Callable[[Expr], Expr] | None = None,
    given: Mapping[Expr, Expr] | None = None,
) -> list[Expr]:
    """Rebuilds expressions from the leaves up. A node becomes what is `given` for it, or passes `rule`."""
    done = dict(given or {})
    for root in roots:
        if root not in done:
            _rewrite(root, rule, done)
    return [done[root] for root in roots]


def _rewrite(node: Expr, rule: Callable[[Expr], Expr] | None, done: dict[Expr, Expr]) -> Expr:
    result = node
    if node.args:
        rebuilt = []
        for arg in node.args:
            rebuilt.append(done.get(arg) or _rewrite(arg, rule, done))
        if (args := tuple(rebuilt)) != node.args:
            result = _product(*args) if node.op == "mul" else Expr(node.op, args, node.dtype, node.detail)
    done[node] = result = rule(result) if rule else result
    return result


def substitute(
    roots: Sequence[Expr], mapping: Mapping[Loop, Index], change: Callable[[View], View] | None = None
) -> list[Expr]:
    """Replaces loops. A reduced loop may become another loop, or nothing."""

    def rule(node: Expr) -> Expr:
        if node.op == "index":
            return position(node.detail.substitute(mapping), node.dtype)
        if node.op == "load":
            return Expr(
                "load", node.args, node.dtype, change(node.view) if change else node.view.substitute(mapping)
            )
        if node.op in REDUCTIONS and mapping:
            return reduce_like(node, node.args, [mapping.get(loop, loop.index) for loop in node.detail])
        return node

    return rewrite(roots, rule)


def fuse_multiply_add(node: Expr) -> Expr:
    """A rewrite rule. Were this left to a compiler, one formula could round differently in two places."""
    if node.op == "add" and is_float(node.dtype):
        for product, term in (node.args, node.args[::-1]):
            if product.op == "mul":
                return Expr("fma", (*product.args, term), node.dtype)
    return node


def _alike(operands: Sequence[Operand]) -> tuple[Expr, ...]:
    nodes = [operand for operand in operands if isinstance(operand, Expr)]
    if len(nodes) < len(operands):
        nodes = [each if isinstance(each, Expr) else const(each, nodes[0].dtype) for each in operands]
    return tuple(nodes)


def _product(left: Expr, right: Expr) -> Expr:
    if left.op == "const" and left.detail == 1:
        return right
    return left if right.op == "const" and right.detail == 1 else Expr("mul", (left, right), left.dtype)
