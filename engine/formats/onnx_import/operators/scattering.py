"""Converts the ops that write at positions."""

import math

import numpy as np

from engine.formats.onnx_import.call import Call, axis_of, operator
from engine.formats.onnx_import.errors import COUNTS_ACROSS_ROWS, require
from engine.formats.onnx_import.operators.gathering import checked, flat_positions, take_along, within_rows
from engine.formats.onnx_import.operators.terms import Term
from engine.formats.onnx_import.operators.windows import tap_positions, windows_of
from engine.formats.onnx_import.steps import layer
from engine.formats.onnx_import.values import Known, Rows, Value, leader
from engine.ops.positions import resized


def add_along(x: Term, index: Term, updates: Term, axis: int) -> Term:
    values = [x.value, index.value, updates.value]
    if isinstance(x.value, Known) and isinstance(index.value, Known) and isinstance(updates.value, Known):
        x.call.folding.spend(x.shape)
        total, places = x.value.array.copy(), list(np.indices(x.shape, sparse=True))
        places[axis] = index.value.array
        np.add.at(total, tuple(places), updates.value.array)
        return x.like(total)
    rows = leader(values, [axis])
    return Term(x.call, rows.holding(layer("ScatterAdd", *map(rows.beside, values), axis=rows.inner(axis))))


def _hits(index: Term, size: int, axis: int) -> Term:
    """Returns which updates are for each position of the axis, along a new axis after it."""
    return index.from_start(size).unsqueezed(axis).equals(index.counting(size, axis, index.rank + 1))


def scattered(x: Term, index: Term, updates: Term, axis: int, reduction: str) -> Term:
    """Scatters `updates` into `x`, which differ along the axis alone.

    On the others `index` may have size 1.
    """
    size, index = x.shape[axis], checked(index, x.shape[axis])
    require(resized(updates.shape, axis, size) == x.shape and index.shape[axis] == updates.shape[axis])
    if reduction == "add":
        return add_along(x, index, updates, axis)
    if reduction in ("mul", "max", "min"):
        hits, name = _hits(index, size, axis), reduction.title()
        terms = updates.unsqueezed(axis).where(hits, 1 if reduction == "mul" else x.unsqueezed(axis + 1))
        return x.op(name, terms.reduced("Prod" if reduction == "mul" else name, axis + 1))
    require(reduction in ("none", "mean"))
    lines = resized(index.shape, axis, size)
    if reduction == "none" and isinstance(index.value, Known):
        x.call.folding.spend(lines)
        origins, numbers = np.indices(lines, sparse=True)[axis], np.indices(index.shape, sparse=True)[axis]
        origins = np.broadcast_to(origins, lines).copy()
        np.put_along_axis(origins, index.value.array, numbers + size, axis)
        return take_along(x.joined(axis, updates), index.like(origins), axis)
    counts = add_along(x.filled(0, lines), index, x.filled(1, index.shape), axis)
    if reduction == "mean":
        total, counts = add_along(x, index, updates, axis), counts + 1
        return (total - total % counts if x.is_whole else total) / counts
    # ONNX forbids two updates for one position. Where they are equal, their mean is right all the same.
    return (add_along(x.filled(0, lines), index, updates, axis) / counts.op("Max", 1)).where(counts > 0, x)


@operator("Scatter", "ScatterElements")
def _scatter_elements(call: Call) -> Value:
    x, index, updates = (Term(call, value) for value in call.values())
    axis = axis_of(call["axis"], x.rank)
    require(index.shape == updates.shape and index.rank == x.rank)
    untouched = []
    for other, used in enumerate(index.shape):
        if other != axis and used < x.shape[other]:
            untouched.append((other, x.taken(other, range(used, x.shape[other]))))
            x = x.taken(other, range(used))
    y = scattered(x, index, updates, axis, call["reduction"] or "none")
    for other, rest in reversed(untouched):
        y = y.joined(other, rest)
    return y.value


@operator("ScatterND")
def _scatter_by_coordinates(call: Call) -> Value:
    x, index, updates = (Term(call, value) for value in call.values())
    depth = index.shape[-1]
    flat, rest = flat_positions(index, x.shape[:depth]), x.shape[depth:]
    require(updates.shape == (*flat.shape, *rest))
    size, count, lead = math.prod(x.shape[:depth]), math.prod(flat.shape), list[int]()
    rows = next((each for each in (x.value, updates.value) if isinstance(each, Rows)), None)
    if rows and rows.own_axis == 0 and x.shape[0] == rows.batch and isinstance(flat.value, Known):
        lead, size, count = [rows.batch], size // rows.batch, count // rows.batch
        flat = flat.like(within_rows(flat.value.array, rows.batch, size))
    flat, updates = flat.reshaped(*lead, count, *[1] * len(rest)), updates.reshaped(*lead, count, *rest)
    y = scattered(x.reshaped(*lead, size, *rest), flat, updates, len(lead), call["reduction"] or "none")
    return y.reshaped(*x.shape).value


@operator("TensorScatter")
def _write_cache(call: Call) -> Value:
    cache, update = Term.given(call), Term.given(call, 1)
    axis = axis_of(call["axis"], cache.rank)
    require(axis and call["mode"] in ("linear", "circular"))
    places, length = cache.counting(cache.shape[axis], axis, cache.rank), update.shape[axis]
    if call.has(2):
        places = places - Term.given(call, 2).reshaped(cache.shape[0], *[1] * (cache.rank - 1))
    places = places % cache.shape[axis] if call["mode"] == "circular" else places
    inside = places.clipped(0, length - 1)
    return take_along(update, inside, axis).where(inside.equals(places), cache).value


@operator("MaxUnpool")
def _unpool(call: Call) -> Value:
    x, index, kernel = Term.given(call), Term.given(call, 1), call["kernel_shape"]
    strides, pads = call["strides"] or [1] * len(kernel), call["pads"] or [0] * 2 * len(kernel)
    settings = zip(x.shape[2:], kernel, strides, pads[: len(kernel)], pads[len(kernel) :], strict=True)
    sizes = ((size - 1) * stride + span - before - after for size, span, stride, before, after in settings)
    shape = call.setting("", 2) or [*x.shape[:2], *sizes]
    require(index.shape == x.shape and shape[0] == x.shape[0])
    rows, size, count = shape[0], math.prod(shape[1:]), math.prod(x.shape[1:])
    if isinstance(index.value, Known):
        index = index.like(within_rows(index.value.array, rows, size))
    else:
        require(rows == 1, COUNTS_ACROSS_ROWS)
    x, index = x.reshaped(rows, count), index.reshaped(rows, count)
    if isinstance(index.value, Known) or all(map(int.__le__, kernel, strides)):
        return scattered(x.filled(0, (rows, size)), index, x, 1, "none").reshaped(*shape).value
    # Windows that overlap may name one position twice, and then the last counts.
    last = x.counting(count).where(_hits(index, size, 1), -1).reduced("Max", 2)
    return take_along(x, last, 1).unless(last < 0, 0).reshaped(*shape).value


@operator("Col2Im")
def _fold_windows(call: Call) -> Value:
    x, sizes, kernel = Term.given(call), tuple(call.setting("", 1)), call.setting("", 2)
    windows = windows_of(call, sizes, kernel)
    counts = [
        (w.before + size + w.after - w.span) // w.stride + 1 for w, size in zip(windows, sizes, strict=True)
    ]
    taps = tap_positions(call, windows, sizes, counts).T
    require(x.rank == 3 and x.shape[2] == taps.shape[1])
    lead, size = (x.shape[0], x.shape[1] // len(taps)), math.prod(sizes)
    index = Term(call, Known(np.where(taps < 0, size, taps).reshape(1, 1, -1)))  # padding is left out
    y = add_along(x.filled(0, (1, 1, size)), index, x.reshaped(*lead, taps.size), 2)
    return y.reshaped(*lead, *sizes).value
