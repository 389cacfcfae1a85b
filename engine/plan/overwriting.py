"""Lets a kernel write its result over an input that nothing needs afterwards.

A CPU fetches a cache line before it writes to it, so this spares fetching a second one.
"""

from collections import defaultdict
from collections.abc import Sequence

from engine.kernels import expr
from engine.kernels.buffer import Buffer
from engine.kernels.index import Index
from engine.kernels.kernel import Kernel


def overwritten_inputs(kernels: Sequence[Kernel], cached: int) -> dict[Buffer, Buffer]:
    """Returns results of over `cached` elements, each with the input whose memory it can take."""
    users: defaultdict[Buffer, list[Kernel]] = defaultdict(list)
    for kernel in kernels:
        for buffer in kernel.buffers:
            if buffer.size > cached and not buffer.external:
                users[buffer].append(kernel)
    found: dict[Buffer, Buffer] = {}
    taken: set[Buffer] = set()
    for result, (writer, *later) in users.items():
        if result in writer.reads or writer.scatters or any(result in other.writes for other in later):
            continue
        for source in writer.reads:
            is_last = source in users and users[source][-1] is writer and source not in taken
            if is_last and _can_overwrite(writer, result, source, users[source]):
                found[result] = source
                taken.add(source)
                break
    return found


def _can_overwrite(kernel: Kernel, result: Buffer, source: Buffer, users: Sequence[Kernel]) -> bool:
    """Returns whether each iteration writes just the elements that it alone reads."""
    addresses = _addresses(kernel, result)
    if (source.size, source.dtype) != (result.size, result.dtype) or source in kernel.writes:
        return False
    if _addresses(kernel, source) != addresses or any(view.lookup_axis is not None for view in kernel.views):
        return False
    if any(node.op == "load" and node.view.buffer is source for node in expr.walk(kernel.reductions)):
        return False
    if (time := kernel.time) is None:
        return True
    steps = {at.step(time) for user in users if user.time is time for at in _addresses(user, source)}
    return len(steps) == 1 and abs(steps.pop()) * time.size == source.size  # Each turn has its own part.


def _addresses(kernel: Kernel, buffer: Buffer) -> set[Index]:
    return {view.address for view in kernel.views if view.buffer is buffer}
