"""Converts Fourier transforms to fixed products, and converts running totals."""

import math
from collections.abc import Callable

import numpy as np

from engine.formats.onnx_import.call import ON_WHOLE_NUMBERS, Call, axis_of, operator
from engine.formats.onnx_import.errors import require
from engine.formats.onnx_import.operators.gathering import take_along
from engine.formats.onnx_import.operators.terms import Term
from engine.formats.onnx_import.values import Known, Value

# The factors of 1, cos t and cos 2t.
WINDOWS = {
    "HannWindow": (0.5, -0.5, 0),
    "HammingWindow": (25 / 46, -21 / 46, 0),
    "BlackmanWindow": (0.42, -0.5, 0.08),
}


def _transformed(x: Term, length: int, inverse: bool, onesided: bool) -> Term:
    """Transforms the last axis but one. The last has the real parts, and perhaps the imaginary ones."""
    size, parts = x.shape[-2:]
    require(parts in (1, 2) and length > 0)
    x.call.folding.spend((size * parts, max(size, length), 2))
    units = np.kron(np.eye(size), np.array([[1], [1j]])[:parts])
    if inverse and onesided:
        table = np.fft.irfft(units, length)[..., None]
    else:
        waves = (np.fft.ifft if inverse else np.fft.fft)(units, length)
        table = np.stack([waves.real, waves.imag], -1)[:, : length // 2 + 1 if onesided else None]
    y = x.reshaped(*x.shape[:-2], size * parts).times(table.reshape(len(table), -1))
    return y.reshaped(*x.shape[:-2], *table.shape[1:])


@operator("DFT")
def _fourier(call: Call) -> Value:
    x, axis, length = Term.given(call), call.number("axis", 2), call.number("", 1)
    axis, inverse, onesided = axis_of(-2 if axis is None else axis, x.rank), call["inverse"], call["onesided"]
    require(axis < x.rank - 1)
    if length is None:
        length = 2 * (x.shape[axis] - 1) if inverse and onesided else x.shape[axis]
    return _transformed(x.moved(axis, -2), length, inverse, onesided).moved(-2, axis).value


@operator("STFT")
def _short_time_fourier(call: Call) -> Value:
    x, step = Term.given(call), call.number("", 1)
    x = x.unsqueezed(-1) if x.rank == 2 else x
    rows, size, parts = x.shape
    length = call.number("", 3) or (call.value(2).shape[0] if call.has(2) else size)
    require(step > 0 and 0 < length <= size)
    call.folding.spend((count := (size - length) // step + 1, length))
    places = Known((np.arange(count)[:, None] * step + np.arange(length)).reshape(1, -1, 1))
    frames = take_along(x, Term(call, places), 1).reshaped(rows, count, length, parts)
    if call.has(2):
        frames = frames * Term(call, Known(call.weight(2).reshape(length, 1)))
    return _transformed(frames, length, False, call["onesided"]).value


@operator(*WINDOWS)
def _window(call: Call) -> Known:
    require(call["output_datatype"] == 1, "gives another type than float32, and layers take float32")
    call.folding.spend((size := call.number("", 0), 3))
    angles = np.arange(size) * 2 * math.pi / (size if call["periodic"] else size - 1)
    return Known((np.cos(np.outer(angles, range(3))) @ WINDOWS[call.op]).astype(np.float32))


def _add_exponentials(a: Term, b: Term) -> Term:
    peak = a.op("Max", b)
    return (peak + ((a - peak).op("Exp") + (b - peak).op("Exp")).op("Log")).unless(peak.op("IsInf"), peak)


RUNNING: dict[str, Callable[[Term, Term], Term]] = {
    "CumSum": Term.__add__,
    "CumProd": Term.__mul__,
    "LogCumSumExp": _add_exponentials,
}


@operator("CumProd", "LogCumSumExp")
def _running(call: Call) -> Value:
    """Computes a running total in rounds, each of which doubles how far back a position has reached."""
    x = Term.given(call)
    axis = axis_of(call.number("axis", 1), x.rank)
    size, x = x.shape[axis], x.reversed(axis) if call["reverse"] else x
    if call["exclusive"]:
        first = x.filled(call.op == "CumProd", (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
        x = first.joined(axis, x).taken(axis, range(size))
    for reach in (2**power for power in range((size - 1).bit_length())):
        later = RUNNING[call.op](x.taken(axis, range(size - reach)), x.taken(axis, range(reach, size)))
        x = x.taken(axis, range(reach)).joined(axis, later)
    return (x.reversed(axis) if call["reverse"] else x).value


ON_WHOLE_NUMBERS["CumSum"] = _running
