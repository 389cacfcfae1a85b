"""Chooses what a contraction's tile prefetches while it multiplies, so that it need not wait later.

A processor's own prefetchers follow only short strides, and know nothing of a result before it is stored.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from engine.backends.cpu.tiling import CACHED_ELEMENTS, Point, Tiling, within
from engine.kernels.buffer import View
from engine.kernels.expr import walk
from engine.kernels.index import Index, Loop
from engine.kernels.kernel import Kernel

LINE_BYTES = 64
MIN_STEPS = 12  # of the innermost loop; a shorter one has no time to hide anything in
MAX_LINES = 4  # of one operand in each step


class Prefetch(NamedTuple):
    """Each step of the innermost loop prefetches the start of `view`, plus that step's entry in `table`."""

    view: View
    table: tuple[int, ...] = ()


def prefetches(kernel: Kernel, tiling: Tiling, points: Sequence[Point], inner: Loop) -> Iterator[Prefetch]:
    if kernel.contraction is None or inner.size < MIN_STEPS or tiling.vector not in kernel.loops:
        return
    operands = [node.view for node in walk(kernel.contraction.args) if node.op == "load"]
    for view in dict.fromkeys(kernel.views):
        if view.lookup_axis is not None or view.buffer.size <= CACHED_ELEMENTS:
            continue
        lines = _lines(view, points)
        if view not in operands:
            yield from _spread(view, lines, inner)
        elif view.address.step(inner) != 1 and (tiling.packed is None or view != tiling.packed.view):
            yield from (Prefetch(View(view.buffer, (at,))) for at in _next_tile(view.address, tiling, lines))


def _next_tile(address: Index, tiling: Tiling, lines: Sequence[int]) -> list[Index]:
    moving = [loop for loop in tiling.order if tiling.tiles(loop) > 1]
    ahead = next((loop for loop in reversed(moving) if address.step(loop)), None)
    if ahead is None:
        return []
    address += address.step(ahead) * tiling.blocks.get(ahead, 1)
    if (sweep := moving[-1]) is not ahead and tiling.tiles(sweep) >= len(lines) > 1:
        # The tiles that share this panel each fetch a part of the next.
        return [address + sweep.index * max(1, lines[-1] // (sweep.size - tiling.blocks.get(sweep, 1)))]
    return [address + line for line in lines] if len(lines) <= MAX_LINES else []


def _lines(view: View, points: Sequence[Point]) -> list[int]:
    """Returns an offset in each cache line that the tile touches."""
    per_line = LINE_BYTES // view.buffer.dtype.itemsize
    offsets = sorted(within(view.address, point) - view.address.offset for point in points)
    return list({offset // per_line: offset for offset in offsets}.values())


def _spread(view: View, offsets: Sequence[int], inner: Loop) -> Iterator[Prefetch]:
    count = -(-len(offsets) // inner.size)
    for part in (offsets[start::count] for start in range(count)):
        yield Prefetch(view, tuple(part[step * len(part) // inner.size] for step in range(inner.size)))
