"""Chooses the order of each buffer's axes in memory."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from engine.kernels.buffer import CACHE_LINE, Buffer, Order, View, row_major, scratch_view
from engine.kernels.expr import Expr, load_view
from engine.kernels.index import Loop, trip_count
from engine.kernels.kernel import Kernel, Store, copy_kernel

# Copying an operand pays once each of its elements is used about this often.
REUSE_WORTH_A_COPY = 4
CROWDING_STRIDE = 256  # elements


def choose_layouts(kernels: Sequence[Kernel]) -> None:
    """Spreads the orders that are given (of weights, of convolutions' outputs) to their neighbours."""
    followers = [kernel for kernel in kernels if kernel.kind != "contraction"]
    for kernel in followers:
        for store in kernel.stores:
            _follow(store.view, kernel)
    for kernel in reversed(followers):
        for node in kernel.loads:
            _follow_view(node.view, kernel.stores[0].view)
    for kernel in kernels:
        for store in kernel.stores:
            if store.view.buffer.order is None and kernel.kind != "contraction":
                _follow(store.view, kernel)
            if store.view.buffer.order is None:
                store.view.buffer.order = row_major(len(store.view.buffer.shape))


def _follow(view: View, kernel: Kernel) -> None:
    """Gives a view's buffer the order of the first of a kernel's loads that has one to suit it."""
    for node in kernel.loads:
        if view.buffer.order is not None:
            return
        _follow_view(view, node.view)


def _follow_view(view: View, leader: View) -> None:
    if view.buffer.order is None and leader.buffer.order is not None:
        view.buffer.order = _order_like(view, leader, leader.buffer.order)


def _order_like(view: View, leader: View, leading_order: Order) -> Order | None:
    """Returns the leader's order for `view`, or None unless their axes move together one to one."""
    depth = {loop: rank for rank, axis in enumerate(leading_order) for loop in leader.index[axis].loops}
    ranks = {}
    for axis, index in enumerate(view.index):
        if view.buffer.shape[axis] > 1:
            shared = [depth[loop] for loop in index.loops if loop in depth]
            if not shared:
                return None
            ranks[axis] = shared[0]
    if len(set(ranks.values())) < len(ranks):
        return None
    return tuple(sorted(range(len(view.index)), key=lambda axis: ranks.get(axis, -1)))


def pack_operands(kernels: Sequence[Kernel]) -> list[Kernel]:
    """Turns operands so that a contraction reads whole vectors along its output's innermost axis."""
    packed: dict[tuple[Buffer, int], Buffer] = {}
    result: list[Kernel] = []
    written = {buffer: kernel.time for kernel in kernels for buffer in kernel.writes}

    def before_loop_of(reader: Kernel) -> int:
        body = itertools.takewhile(lambda kernel: kernel.time is reader.time, reversed(result))
        return len(result) - len(list(body))

    def turned(view: View, axis: int, reader: Kernel) -> View:
        source = view.buffer
        # What a loop only reads is copied once, before it.
        time = reader.time if written.get(source) is reader.time else None
        place = len(result) if time is reader.time else before_loop_of(reader)
        if 2 * trip_count(view.loops) <= source.size:
            inner = reader.stores[0].view.innermost
            loops = sorted(view.loops, key=lambda loop: (loop is inner, -abs(view.address.step(loop))))
            part = scratch_view(loops, source.dtype, source.name)
            result.insert(place, Kernel((Store(part, load_view(view)),), reader.label, time))
            return part
        if (source, axis) not in packed:
            assert source.order is not None
            order = (*(other for other in source.order if other != axis), axis)
            packed[source, axis] = Buffer(source.shape, source.dtype, order, source.name)
            result.insert(place, copy_kernel(source, packed[source, axis], reader.label, time))
        return replace(view, buffer=packed[source, axis])

    for kernel in kernels:
        replacements: dict[Expr, Expr] = {}
        for operand in kernel.contraction.args if kernel.contraction is not None else ():
            axis = _axis_to_turn(operand.view, kernel.stores[0].view.innermost, kernel.work)
            if axis is not None and not (kernel.time and operand.view.address.step(kernel.time)):
                replacements[operand] = load_view(turned(operand.view, axis, kernel))
            elif written.get(operand.view.buffer) is not kernel.time and (
                spaced := _spaced(operand.view, kernel)
            ):
                result.insert(before_loop_of(kernel), Kernel((Store(spaced, operand),), kernel.label))
                replacements[operand] = load_view(spaced)
        result.append(kernel.replace(replacements))
    return result


def _spaced(view: View, reader: Kernel) -> View | None:
    """Returns room for a matrix that a loop reads each turn, if its rows would crowd a few cache sets."""
    is_matrix = len(view.address.terms) == len(view.loops) == 2
    if not reader.time or not is_matrix or view.innermost is not reader.stores[0].view.innermost:
        return None
    rows, columns = sorted(view.loops, key=lambda loop: loop is view.innermost)
    if view.address.step(rows) % CROWDING_STRIDE:
        return None
    buffer = Buffer((rows.size, columns.size + CACHE_LINE), view.buffer.dtype, row_major(2), view.buffer.name)
    return View(buffer, (rows.index, columns.index))


def _axis_to_turn(view: View, inner: Loop | None, work: int) -> int | None:
    if inner is None or view.address.step(inner) in (0, 1):
        return None
    if work < REUSE_WORTH_A_COPY * trip_count(view.loops):
        return None
    return next((axis for axis, index in enumerate(view.index) if index.step(inner) == 1), None)
