"""Turns views into addresses, and joins loops that walk memory as one."""

import itertools
from collections.abc import Iterator

from engine.kernels.buffer import View
from engine.kernels.index import Index, Loop
from engine.kernels.kernel import Kernel


def merge_loops(kernel: Kernel) -> Kernel:
    if kernel.library:
        return kernel
    kernel = kernel.map_views(lambda view: View(view.buffer, (view.address,), view.lookup_axis))
    while (pair := next(_contiguous_pairs(kernel), None)) is not None:
        outer, inner = pair
        kernel = kernel.substitute({outer: Index(), inner: Loop(outer.size * inner.size).index})
    return kernel


def _contiguous_pairs(kernel: Kernel) -> Iterator[tuple[Loop, Loop]]:
    indices = [view.address for view in kernel.views]
    indices += [node.detail for node in kernel.nodes if node.op == "index"]
    groups: list[tuple[Loop, ...]] = [kernel.loops, *(node.detail for node in kernel.reductions)]
    for loops in groups:
        for outer, inner in itertools.permutations(loops, 2):
            together = all((outer in group) == (inner in group) for group in groups)
            if together and all(index.step(outer) == index.step(inner) * inner.size for index in indices):
                yield outer, inner
