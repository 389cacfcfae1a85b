"""Defines the sliding windows over the spatial axes that convolution and pooling share.

No kernel tests a bound: padding is real memory around a value, which the planner has its producer write into.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from engine.errors import ShapeError, show_shape
from engine.kernels import expr
from engine.kernels.buffer import Buffer, Order
from engine.kernels.dtypes import Shape
from engine.kernels.index import Index, grid, over
from engine.plan import Program

Padding = tuple[tuple[int, int], ...]  # before and after, for each axis


class Window(NamedTuple):
    """Says how a window moves along one axis."""

    size: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def count(self, length: int) -> int:
        return (length + self.before + self.after - self.span) // self.stride + 1

    def reach(self, place: Index, tap: Index) -> Index:
        """Returns where a tap of a window falls in the padded input."""
        return place * self.stride + tap * self.dilation


Windows = tuple[Window, ...]


def output_sizes(shape: Shape, windows: Windows) -> Shape:
    """Returns the spatial sizes that come of a batch of this shape."""
    if len(shape) != len(windows) + 2:
        raise ShapeError(f"a batch with channels and {len(windows)} spatial axes", [shape])
    sizes = tuple(window.count(length) for window, length in zip(windows, shape[2:], strict=True))
    if min(sizes) < 1:
        smallest = [max(1, window.span - window.before - window.after) for window in windows]
        advice = "Use a smaller kernel or more padding, or shrink the input less before it."
        raise ShapeError(
            f"spatial sizes of at least {show_shape(smallest)} for its kernel",
            [shape],
            advice,
            key="kernel_size",
        )
    return sizes


def padded_for(program: Program, x: Buffer, windows: Windows, fill: float = 0) -> Buffer:
    spatial = [
        (w.before, max(0, (w.count(length) - 1) * w.stride + w.span - w.before - length))
        for w, length in zip(windows, x.shape[2:], strict=True)
    ]
    return padded(program, x, ((0, 0), (0, 0), *spatial), fill)


def padded(
    program: Program, x: Buffer, padding: Padding, fill: float = 0, order: Order | None = None
) -> Buffer:
    if not any(before or after for before, after in padding):
        return x
    key = ("padded", x, padding, fill)
    if key not in program.shared:
        shape = tuple(before + size + after for size, (before, after) in zip(x.shape, padding, strict=True))
        result = program.shared[key] = program.buffer(shape, x.dtype, order)
        index = grid(x.shape)
        inside = [i + before for i, (before, _) in zip(index, padding, strict=True)]
        program.write((result, inside, expr.load(x, index)))
        for axis, (before, after) in enumerate(padding):
            edges = [(before, 0), (after, shape[axis] - after)]
            for width, sides in itertools.groupby(edges, key=lambda edge: edge[0]):
                across, rest = over(width), grid(shape[axis + 1 :])
                slabs = [(*inside[:axis], across + start, *rest) for _, start in sides]
                program.write(*((result, slab, expr.const(fill, x.dtype)) for slab in slabs))
    return program.shared[key]


class Phase(NamedTuple):
    """A phase is the input positions along one axis that the same taps of the windows fall on."""

    position: Index
    place: Index = Index()  # of the windows that cover a position, in the padded output
    tap: Index = Index()
    summed: Index | None = None  # runs over those windows; None where there are none


class Spread:
    """Runs windows backwards: for each input position, the output places that it fed.

    A gradient is then gathered rather than scattered, with no zeros multiplied whatever the stride.
    """

    def __init__(self, windows: Windows, input_sizes: Sequence[int], output_sizes: Sequence[int]) -> None:
        self._axes: list[list[Phase]] = []
        padding = [(0, 0), (0, 0)]
        for window, length, count in zip(windows, input_sizes, output_sizes, strict=True):
            phases = list(_phases(window, length, count))
            ends = [end for phase in phases if phase.summed is not None for end in phase.place.bounds]
            before = max(0, -min(ends, default=0))
            padding.append((before, max(0, max(ends, default=0) + 1 - count)))
            self._axes.append([phase._replace(place=phase.place + before) for phase in phases])
        self.padding: Padding = tuple(padding)

    def __iter__(self) -> Iterator[tuple[list[Index], list[Index], list[Index], list[Index] | None]]:
        """Yields the positions, places, taps and summed indices of each kernel."""
        for phases in itertools.product(*self._axes):
            summed = [phase.summed for phase in phases if phase.summed is not None]
            yield (
                [phase.position for phase in phases],
                [phase.place for phase in phases],
                [phase.tap for phase in phases],
                summed if len(summed) == len(phases) else None,
            )


def _phases(window: Window, length: int, count: int) -> Iterator[Phase]:
    size, stride, dilation, before, _ = window
    if size == stride and dilation == 1 and before == 0 and count * stride <= length:
        place, tap = over(count), over(size)
        yield Phase(place * stride + tap, place, tap, Index())
        if left_over := length - count * stride:
            yield Phase(over(left_over) + count * stride)
        return
    common = math.gcd(stride, dilation)
    for start in range(min(stride, length)):
        step = over(-(-(length - start) // stride))
        taps = [tap for tap in range(size) if (start + before - tap * dilation) % stride == 0]
        if not taps:
            yield Phase(step * stride + start)
            continue
        each = over(len(taps))
        place = step - each * (dilation // common) + (start + before - taps[0] * dilation) // stride
        yield Phase(step * stride + start, place, each * (stride // common) + taps[0], each)
