"""Converts the ops that read an image between its pixels, at places that the model computes."""

import math
from collections.abc import Sequence

import numpy as np

from engine.formats.onnx_import.call import Call, operator
from engine.formats.onnx_import.errors import COUNTS_ACROSS_ROWS, SHAPED_BY_VALUES, require
from engine.formats.onnx_import.operators.gathering import take_along
from engine.formats.onnx_import.operators.terms import Term
from engine.formats.onnx_import.operators.windows import windows_of
from engine.formats.onnx_import.values import Value

# For each mode: the pixels that it blends, from the one at or before a place, and the weight of each as a
# polynomial in the distance from that pixel, from the highest power down.
BLENDS = {
    "linear": ([0, 1], [[-1, 1], [1, 0]]),
    "cubic": (
        [-1, 0, 1, 2],
        [[-0.75, 1.25, -1.25, 0.75], [1.5, -2.25, 1.5, -0.75], [-0.75, 0, 0.75, 0], [0, 1, 0, 0]],
    ),
}


def _taps(place: Term, mode: str) -> tuple[Term, Term]:
    """Returns the pixels that a place reads along one axis, and their weights, on a new last axis."""
    place = place.unsqueezed(-1)
    if mode == "nearest":
        return place.op("Round"), place.like(1)
    offsets, powers = map(np.array, BLENDS[mode])
    before = place.op("Floor")
    distance, weights = place - before, place.like(powers[0])
    for coefficients in powers[1:]:
        weights = weights * distance + coefficients
    return before + offsets, weights


def _mirrored(taps: Term, size: int, at_centres: bool) -> Term:
    period = max(1, 2 * size - 2 * at_centres)
    taps = taps % period
    return taps.op("Min", period - (not at_centres) - taps)


def blended(x: Term, places: Sequence[Term], mode: str, padding: str, at_centres: bool = False) -> Term:
    """Returns each place's weighted pixels, on a new last axis. `places` has one for each spatial axis."""
    lead, sizes = x.shape[: -len(places)], x.shape[-len(places) :]
    index, weights = x.counting(1), x.like(np.ones(1))
    for axis, (place, size) in enumerate(zip(places, sizes, strict=True)):
        taps, shares = _taps(place, mode)
        inside = (_mirrored(taps, size, at_centres) if padding == "reflection" else taps).clipped(0, size - 1)
        if padding == "zeros":
            shares = shares.where(inside.equals(taps), 0)
        if axis:
            index = index.unsqueezed(-1) * size + inside.whole().unsqueezed(-2)
            index = index.reshaped(*index.shape[:-2], math.prod(index.shape[-2:]))
            weights = weights.unsqueezed(-1) * shares.unsqueezed(-2) if shares.rank else shares
            weights = weights.reshaped(*index.shape) if shares.rank else shares
        else:
            index, weights = inside.whole(), shares
    flat = index.reshaped(*index.shape[:-2], math.prod(index.shape[-2:]))
    return (
        take_along(x.reshaped(*lead, math.prod(sizes)), flat, -1).reshaped(*lead, *index.shape[-2:]) * weights
    )


@operator("GridSample")
def _sample_grid(call: Call) -> Value:
    x, grid, at_centres = Term.given(call), Term.given(call, 1), bool(call["align_corners"])
    mode, padding = call["mode"].removeprefix("bi"), call["padding_mode"]
    require(mode in (*BLENDS, "nearest") and padding in ("zeros", "border", "reflection"))
    require(grid.rank == x.rank and grid.shape[-1] == x.rank - 2 and grid.shape[0] == x.shape[0])
    points = grid.reshaped(x.shape[0], 1, math.prod(grid.shape[1:-1]), x.rank - 2)
    places = []
    for axis, size in enumerate(x.shape[2:]):
        share = points.at(-1, x.rank - 3 - axis) + 1
        places.append(share * 0.5 * (size - 1) if at_centres else (share * size - 1) * 0.5)
    y = blended(x, places, mode, padding, at_centres).reduced("Sum", -1)
    return y.reshaped(*x.shape[:2], *grid.shape[1:-1]).value


@operator("AffineGrid")
def _affine_grid(call: Call) -> Value:
    theta, sizes = Term.given(call), call.setting("", 1)[2:]
    require(theta.shape[1:] == (len(sizes), len(sizes) + 1))
    call.folding.spend((*sizes, len(sizes) + 1))
    reaches = [1 if call["align_corners"] else 1 - 1 / size for size in sizes]
    lines = (np.linspace(-reach, reach, size) for reach, size in zip(reaches, sizes, strict=True))
    points = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(sizes)])
    y = theta.times(points.reshape(len(points), -1)).moved(1, 2)
    return y.reshaped(theta.shape[0], *sizes, len(sizes)).value


@operator("DeformConv")
def _deformed_convolution(call: Call) -> Value:
    x, filters, offsets = (Term.given(call, which) for which in range(3))
    rows, channels, groups, counts = *x.shape[:2], call["offset_group"], offsets.shape[2:]
    kernel = filters.shape[2:]
    windows, taps, count = windows_of(call, x.shape[2:], kernel), math.prod(kernel), math.prod(counts)
    call.folding.spend((len(windows), taps, count))
    offsets = offsets.reshaped(rows, groups, 1, taps, len(windows), count)
    places = []
    for axis, window in enumerate(windows):
        within, starts = (np.indices(shape)[axis].ravel() for shape in (kernel, counts))
        usual = within[:, None] * window.dilation + starts * window.stride - window.before
        places.append((offsets.at(4, axis) + usual).reshaped(rows, groups, 1, taps * count))
    x = x.reshaped(rows, groups, channels // groups, *x.shape[2:])
    read = blended(x, places, "linear", "zeros").reduced("Sum", -1)
    if call.has(4):
        read = read * Term.given(call, 4).reshaped(rows, groups, 1, taps * count)
    filters = filters.reshaped(filters.shape[0], filters.shape[1] * taps, *[1] * len(windows))
    bias = [Term.given(call, 3)] if call.has(3) else []
    return read.reshaped(rows, channels * taps, *counts).op("Conv", filters, *bias, group=call["group"]).value


@operator("RoiAlign")
def _align_regions(call: Call) -> Value:
    """Converts RoiAlign for one image, since a region names its image by the number of its row."""
    x, boxes, ratio = Term.given(call), Term.given(call, 1), call["sampling_ratio"]
    require(x.rank == 4 and call["mode"] in ("avg", "max"))
    require(x.shape[0] == 1, COUNTS_ACROSS_ROWS)
    require(ratio > 0, SHAPED_BY_VALUES)
    is_shifted = call["coordinate_transformation_mode"] == "half_pixel"
    boxes = boxes * call["spatial_scale"] - 0.5 * is_shifted
    bins = (call["output_height"], call["output_width"])
    call.folding.spend((2, *bins, ratio, ratio))
    cells, count = np.indices((*bins, ratio, ratio)).reshape(4, -1), boxes.shape[0] * math.prod(bins)
    places, is_inside = [], x.like(1)
    for axis, size in enumerate(x.shape[2:]):
        start = boxes.taken(1, [1 - axis])
        span = boxes.taken(1, [3 - axis]) - start
        shares = (cells[axis] + (cells[axis + 2] + 0.5) / ratio) / bins[axis]
        place = start + (span if is_shifted else span.op("Max", 1)) * shares
        place = place.reshaped(1, 1, count * ratio**2)
        is_inside = is_inside.where(place.clipped(-1, size).equals(place), 0)
        places.append(place.clipped(0, size - 1))
    # For `max`, ONNX takes the greatest of the weighted pixels, and not of their blends.
    within, over = ("Max", "Max") if call["mode"] == "max" else ("Sum", "Mean")
    y = blended(x, places, "linear", "border").reduced(within, -1) * is_inside
    return y.reshaped(x.shape[1], boxes.shape[0], *bins, ratio**2).reduced(over, -1).moved(1, 0).value
