"""Takes out of a plan the kernels that depend on the weights alone, so that no batch repeats them.

Those are Winograd's weight transforms, transposed operands, a batch norm's gains, tables of positions and
the like. Any external buffer that is neither fed nor written counts as a weight.
"""

import math
from collections import Counter

from engine.kernels.buffer import Buffer
from engine.kernels.kernel import Kernel
from engine.kernels.plan import aligned
from engine.plan.program import Program

MIN_PREPARED_WORK = 2**15  # statements; fewer run sooner than a second plan is looked after


def weights_first(program: Program) -> list[Kernel]:
    """Moves those kernels first. A batch norm's gains are then ready for the product that it follows."""
    if not program.target.max_prepared_bytes:
        return program.kernels
    early, late = _divided(program.kernels, program, math.inf, with_broadcasts=True)
    return early + late


def split_off_preparation(
    kernels: list[Kernel], program: Program
) -> tuple[list[Kernel], list[Kernel], dict[Buffer, int]]:
    """Returns the kernels that prepare, the others, and an offset for each value that passes between them.

    Those values become external. No kernel changes, and so no result does.
    """
    if not program.target.max_prepared_bytes:
        return [], kernels, {}
    early, late = _divided(kernels, program, program.target.max_prepared_bytes, with_broadcasts=False)
    if sum(kernel.work * len(kernel.stores) for kernel in early) < MIN_PREPARED_WORK:
        return [], kernels, {}
    prepared, offsets, end = {each for kernel in early for each in kernel.writes}, {}, 0
    for buffer in dict.fromkeys(each for kernel in late for each in kernel.reads if each in prepared):
        buffer.external, offsets[buffer], end = True, end, end + aligned(buffer.nbytes)
    return early, late, offsets


def _divided(
    kernels: list[Kernel], program: Program, room: float, *, with_broadcasts: bool
) -> tuple[list[Kernel], list[Kernel]]:
    """Returns the kernels that need only weights and write no more bytes than `room`, and the others."""
    changing = {*program.feeds, *program.results, *program.results.values()}
    writers = Counter(buffer for kernel in kernels for buffer in kernel.writes)
    early, late, ready = list[Kernel](), list[Kernel](), set[Buffer]()
    for kernel in kernels:
        if (
            all(each in ready or (each.external and each not in changing) for each in kernel.reads)
            and all(writers[each] == 1 and each not in changing for each in kernel.writes)
            and not kernel.time
            and (with_broadcasts or not _broadcasts(kernel))
            and (nbytes := sum(aligned(each.nbytes) for each in kernel.writes)) <= room
        ):
            early.append(kernel)
            ready.update(kernel.writes)
            room -= nbytes
        else:
            late.append(kernel)
    return early, late


def _broadcasts(kernel: Kernel) -> bool:
    """Returns whether a kernel repeats its values, as for each row. Reading them back would be no quicker."""
    return not frozenset().union(*(value.loops for value in kernel.values)).issuperset(kernel.loops)
