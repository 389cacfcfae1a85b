"""Cuts a recurrence's rows into groups, so that a thread can take its own rows through every position."""

import itertools
import math
from collections.abc import Collection, Sequence

from engine.kernels.buffer import Buffer, View
from engine.kernels.index import Index, Loop, RowGroups, Time, over
from engine.kernels.kernel import Kernel

# Rows in a group. Fewer would not fill a product's register tile, and more would leave threads without one.
GROUP_SIZES, BEST_SIZE = range(6, 49), 16


def group_rows(kernels: Sequence[Kernel], cached: int) -> list[Kernel]:
    """Groups the rows of each recurrence whose weights fit a core's cache, of twice `cached` elements.

    Every thread reads all of the weights. Larger ones are better divided, and their steps dwarf a barrier.
    """
    result: list[Kernel] = []
    for time, group in itertools.groupby(kernels, lambda kernel: kernel.time):
        body = list(group)
        result += _grouped(body, time, 2 * cached) if type(time) is Time else body
    return result


def _grouped(body: list[Kernel], time: Time, max_shared: int) -> list[Kernel]:
    written = {buffer for kernel in body for buffer in kernel.writes}
    shared = {
        view.buffer
        for kernel in body
        for view in kernel.views
        if view.buffer not in written and not view.address.step(time) and view.lookup_axis is None
    }
    rows = _row_loops(body, written)
    if not rows or sum(buffer.size for buffer in shared) > max_shared:
        return body
    count = rows[0].size
    if not (sizes := [size for size in GROUP_SIZES if size < count and count % size == 0]):
        return body
    size = min(sizes, key=lambda size: abs(math.log(size / BEST_SIZE)))
    first = RowGroups(count // size).index * size
    return [kernel.substitute({row: first + over(size)}) for kernel, row in zip(body, rows, strict=True)]


def _row_loops(body: Sequence[Kernel], written: Collection[Buffer]) -> list[Loop]:
    """Returns a loop of each kernel, if no row along them touches what another row writes, or else none."""
    rows: list[Loop] = []
    steps: dict[Buffer, int] = {}
    for kernel in body:
        views = [view for view in kernel.views if view.buffer in written]
        loops = kernel.outermost_first(kernel.loops)
        row = next((loop for loop in loops if all(_keeps_to_its_row(view, loop) for view in views)), None)
        if row is None or (rows and row.size != rows[0].size):
            return []
        if any(steps.setdefault(v.buffer, v.address.step(row)) != v.address.step(row) for v in views):
            return []
        rows.append(row)
    return rows


def _keeps_to_its_row(view: View, row: Loop) -> bool:
    """Returns whether a view stays in the middle index that `row` gives, of its buffer seen as three axes."""
    step = view.address.step(row)
    if step <= 0 or view.lookup_axis is not None:
        return False
    period = step * row.size
    inner = tuple((loop, each) for loop, each in view.address.terms if loop is not row and each % period)
    low, high = Index(inner, view.address.offset % period).bounds
    return low >= 0 and high < step
