"""Turns views into addresses, and joins loops that walk memory as one."""

import itertools
from collections.abc import Iterator, Sequence

from engine.kernels.buffer import View
from engine.kernels.index import Index, Loop, trip_count
from engine.kernels.kernel import Kernel


def merge_loops(kernel: Kernel) -> Kernel:
    if kernel.library:
        return kernel
    indices = {view.address.terms: view.address for view in kernel.views}
    indices |= {node.detail.terms: node.detail for node in kernel.nodes if node.op == "index"}
    groups = [
        tuple(loop for loop in kernel.loops if loop is not kernel.row_groups),
        *(node.detail for node in kernel.reductions),
    ]
    mapping: dict[Loop, Index] = {}
    for run in _contiguous_runs(groups, [*indices.values()]):
        mapping |= dict.fromkeys(run, Index()) | {run[-1]: Loop(trip_count(run)).index}

    def flat(view: View) -> View:
        return View(view.buffer, (view.address.substitute(mapping),), view.lookup_axis)

    return kernel.substitute(mapping, flat)


def _contiguous_runs(groups: Sequence[tuple[Loop, ...]], indices: Sequence[Index]) -> Iterator[list[Loop]]:
    """Yields the runs of loops that walk memory as one, each from the outermost in."""
    inside: dict[Loop, Loop] = {}
    for outer, inner in (pair for loops in groups for pair in itertools.permutations(loops, 2)):
        if outer in inside or inner in inside.values() or not any(index.step(inner) for index in indices):
            continue
        together = all((outer in group) == (inner in group) for group in groups)
        if together and all(index.step(outer) == index.step(inner) * inner.size for index in indices):
            inside[outer] = inner
    for first in (loop for loop in inside if loop not in inside.values()):
        run = [first]
        while run[-1] in inside:
            run.append(inside[run[-1]])
        yield run
