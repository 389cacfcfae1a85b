"""Removes copies, by having a value's producers write it where its copy would go.

This is what makes padding free and an update in-place. It runs once the order of the kernels is final.
"""

from collections.abc import Mapping, Sequence

from engine.kernels import expr
from engine.kernels.buffer import Buffer, View
from engine.kernels.kernel import Kernel, copy_kernel
from engine.kernels.library_calls import as_product


def write_in_place(kernels: Sequence[Kernel], results: Mapping[Buffer, Buffer]) -> list[Kernel]:
    commits = [copy_kernel(value, final, final.name) for final, value in results.items()]
    placed: dict[int, Kernel] = dict(enumerate([*kernels, *commits]))
    users: dict[Buffer, set[int]] = {}
    for place, kernel in placed.items():
        for buffer in kernel.buffers:
            users.setdefault(buffer, set()).add(place)

    for place in list(placed):
        source, destination = placed[place].copied, placed[place].stores[0].view
        if source is None or not _can_move(source, destination):
            continue
        touching = users[source.buffer] - {place}
        if (time := placed[place].time) and any(placed[other].time is not time for other in touching):
            continue  # the destination moves on each time round, but the source must not
        if any(
            view.lookup_axis is not None
            for other in touching
            for view in _views(placed[other], source.buffer)
        ):
            continue
        moved = {other: _redirect(placed[other], source, destination) for other in touching}
        if any(kernel.library and not _is_callable(kernel, source, destination) for kernel in moved.values()):
            continue
        old_readers = {other: placed[other] for other in users[destination.buffer] - {place}}
        if destination.buffer.external and not _old_value_is_dead(destination.buffer, old_readers, moved):
            continue
        placed.update(moved)
        del placed[place]
        users[destination.buffer] = (users[destination.buffer] | touching) - {place}
    return list(placed.values())


def _can_move(source: View, destination: View) -> bool:
    return (
        not source.buffer.external
        and source.buffer is not destination.buffer
        and source.is_whole
        and set(source.loops) == set(destination.loops)
        and source.innermost is destination.innermost
    )


def _is_callable(moved: Kernel, source: View, destination: View) -> bool:
    """Returns whether a library may write there. Its call is tried out first, so it must not write state."""
    if destination.buffer.external:
        return False
    return (
        as_product(moved) is not None
        if moved.contraction is not None
        else source.address == destination.address
    )


def _views(kernel: Kernel, buffer: Buffer) -> list[View]:
    return [view for view in kernel.views if view.buffer is buffer]


def _redirect(kernel: Kernel, source: View, destination: View) -> Kernel:
    return kernel.map_views(
        lambda view: destination.substitute(source.onto(view)) if view.buffer is source.buffer else view
    )


def _old_value_is_dead(state: Buffer, readers: Mapping[int, Kernel], moved: Mapping[int, Kernel]) -> bool:
    """Returns whether nothing reads an element of `state` after it has been overwritten."""
    writers = [place for place, kernel in moved.items() if state in kernel.writes]
    if readers and any(moved[place].time for place in writers):
        return False
    first_write = min(writers)
    for place, reader in readers.items():
        if place < first_write:
            continue
        overwritten = {store.view for store in moved[place].stores} if place in moved else set()
        if any(view not in overwritten for view in _views(reader, state)):
            return False
        if any(node.op == "load" and node.view.buffer is state for node in expr.walk(reader.reductions)):
            return False
    return True
