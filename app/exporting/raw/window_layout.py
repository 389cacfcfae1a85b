"""Writes `lay_out_windows`, which places a model's windows along a clip."""

from typing import NamedTuple

import numpy as np

from app.exporting.raw.graph import RawGraph, integer
from app.exporting.raw.sizes import real, size_of, up_to, whole
from app.learning.window_layout import BACKGROUND_QUANTILE, FRAGMENT_SHARE, MAX_BACKGROUND, QUIET
from engine.formats.onnx_export.builder import Operand

_END = np.iinfo(np.int64).max


class Layout(NamedTuple):
    starts: str
    """Holds the first frame of each window that has a weight."""
    weights: str
    loudest: str
    """Holds the first frame of the loudest window, as a list of one."""


def laid_out(g: RawGraph, energies: str, size: int) -> Layout:
    """Returns windows of `size` frames, given each frame's energy as float64."""
    sound, hop, zero = _above_background(g, energies), integer(size // 2), integer(0)
    count, centred = size_of(g, sound, 0), _loudest_start(g, sound, size)
    last, loudest = g.op("Sub", count, integer(size)), g.op("Unsqueeze", centred, [0])
    grid = g.op("Range", g.op("Sub", g.op("Mod", centred, hop), hop), g.op("Add", last, hop), hop)
    grid = _between(g, grid, g.op("Min", centred, zero), g.op("Max", centred, last))
    starts = g.op("Unique", g.op("Concat", grid, loudest, axis=0))
    stops, is_loudest = g.op("Add", starts, integer(size)), g.op("Equal", starts, centred)
    within = _sums(g, sound, starts, stops)
    is_fragment = _are_fragments(g, within, _sums(g, sound, _later(g, starts), _earlier(g, stops)))
    offsets = g.op("Sub", up_to(g, count), centred)
    is_heard = g.op("Equal", offsets, _between(g, offsets, zero, integer(size - 1)))
    shares = _sums(g, g.op("Where", is_heard, 0, sound), starts, stops)
    most = g.op("Compress", within, is_loudest)
    shares = g.op(
        "Where", g.op("Or", is_fragment, g.op("LessOrEqual", shares, g.op("Mul", most, QUIET))), 0, shares
    )
    shares = g.op("Where", is_loudest, g.op("Where", g.op("Greater", most, 0), most, 1), shares)
    counts = g.op("Greater", shares, 0)
    weights = g.op("Sqrt", g.op("Compress", shares, counts))
    return Layout(g.op("Compress", starts, counts), g.op("Div", weights, g.op("ReduceSum", weights)), loudest)


def _above_background(g: RawGraph, energies: str) -> str:
    ordered, _ = g.ops("TopK", 2, energies, g.op("Shape", energies), largest=0)
    last = g.op("Sub", size_of(g, energies, 0), integer(1))
    place = g.op("Mul", real(g, last), BACKGROUND_QUANTILE)
    below = whole(g, place)
    low = g.op("Gather", ordered, below)
    high = g.op("Gather", ordered, g.op("Min", g.op("Add", below, integer(1)), last))
    quantile = g.op("Add", low, g.op("Mul", g.op("Sub", high, low), g.op("Sub", place, real(g, below))))
    background = g.op(
        "Min", g.op("Mul", quantile, 2), g.op("Mul", g.op("ReduceMax", energies), MAX_BACKGROUND)
    )
    sound = g.op("Max", g.op("Sub", energies, background), 0)
    return g.op("Where", g.op("Less", sound, g.op("Mul", g.op("ReduceMax", sound), QUIET)), 0, sound)


def _loudest_start(g: RawGraph, sound: str, size: int) -> str:
    count, is_heard = size_of(g, sound, 0), g.op("Greater", sound, 0)
    # Where all are alike, the first and the last of the highest are the clip's own ends.
    flags = g.cast(g.op("And", is_heard, g.op("Greater", count, integer(size))), np.int32)
    first, final = (g.op("ArgMax", flags, keepdims=0, select_last_index=each) for each in (0, 1))
    last = g.op("Sub", final, integer(size - 1))
    best = g.op(
        "Sub", g.op("ArgMax", _tapered_sums(g, g.op("Sqrt", sound), size), keepdims=0), integer(size - 1)
    )
    return _between(g, best, g.op("Min", first, last), g.op("Max", first, last))


def _tapered_sums(g: RawGraph, values: str, size: int) -> str:
    """Returns twice the convolution with a Hann window, from running sums, as `Conv` lacks float64."""
    count, frequency = size_of(g, values, 0), 2 * np.pi / (size + 1)
    stops = g.op("Range", integer(1), g.op("Add", count, integer(size)), integer(1))
    starts = g.op("Sub", stops, integer(size))
    sums = _sums(g, values, starts, stops)
    for phase in (0, np.pi / 2):  # cos(a - b) = sin a sin b + cos a cos b
        at_frames, at_stops = (
            g.op("Sin", g.op("Add", g.op("Mul", real(g, each), frequency), phase))
            for each in (up_to(g, count), stops)
        )
        sums = g.op(
            "Sub", sums, g.op("Mul", at_stops, _sums(g, g.op("Mul", values, at_frames), starts, stops))
        )
    return sums


def _are_fragments(g: RawGraph, within: str, shared: str) -> str:
    def is_in(own: str, other: str, padding: list[int]) -> str:
        is_shared = g.op("GreaterOrEqual", shared, g.op("Mul", own, FRAGMENT_SHARE))
        flags, no = g.op("And", g.op("Less", own, other), is_shared), [np.zeros(n, bool) for n in padding]
        return g.op("Concat", no[0], flags, no[1], axis=0)

    earlier, later = _earlier(g, within), _later(g, within)
    return g.op("Or", is_in(earlier, later, [0, 1]), is_in(later, earlier, [1, 0]))


def _sums(g: RawGraph, values: str, starts: str, stops: str) -> str:
    totals, count = g.op("Pad", g.op("CumSum", values, integer(0)), [1, 0]), size_of(g, values, 0)
    return g.op(
        "Sub", *(g.op("Gather", totals, _between(g, each, integer(0), count)) for each in (stops, starts))
    )


def _between(g: RawGraph, values: str, low: Operand, high: Operand) -> str:
    return g.op("Min", g.op("Max", values, low), high)


def _earlier(g: RawGraph, values: str) -> str:
    return g.op("Slice", values, [0], [-1])


def _later(g: RawGraph, values: str) -> str:
    return g.op("Slice", values, [1], [_END])
