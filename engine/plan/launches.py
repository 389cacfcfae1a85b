"""Saves launches: independent kernels share one, and a loop keeps only what its next turn needs."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from engine.kernels.buffer import Buffer
from engine.kernels.index import Time, over
from engine.kernels.kernel import Kernel

SMALL_BYTES = 2**20  # Computing so little early costs no memory worth the name.


class _Launch:
    def __init__(self, first: Kernel) -> None:
        self.kernels: list[Kernel] = []
        self._reads: set[Buffer] = set()
        self._writes: set[Buffer] = set()
        self.add(first)

    def add(self, kernel: Kernel) -> None:
        self.kernels.append(kernel)
        self._reads.update(_reads(kernel))
        self._writes.update(kernel.writes)

    def must_precede(self, kernel: Kernel) -> bool:
        """Returns whether the launch must precede a kernel. Two writers of a buffer write different parts."""
        return (
            self.kernels[0].time is not kernel.time
            or not self._writes.isdisjoint(_reads(kernel))
            or not self._reads.isdisjoint(kernel.writes)
        )

    def can_wait_for(self, call: Kernel) -> bool:
        """Returns whether a library's call may go first, which leaves this launch open for later kernels."""
        return not self.kernels[0].library and not self.must_precede(call)


def sink_out_of_loops(kernels: Sequence[Kernel]) -> list[Kernel]:
    """Runs what no later turn needs, such as a bias's gradient, once after its loop, for all the turns."""
    result: list[Kernel] = []
    for time, group in itertools.groupby(kernels, lambda kernel: kernel.time):
        if time is None:
            result += group
            continue
        body, after = list(group), list[Kernel]()
        for kernel in body[::-1]:
            if _can_sink(kernel, body, time):
                body.remove(kernel)
                after.insert(0, replace(kernel.substitute({time: over(time.size)}), time=None))
        result += body + after
    return result


def _can_sink(kernel: Kernel, body: Sequence[Kernel], time: Time) -> bool:
    """Returns whether a kernel may follow its loop, whose writes last only if each turn has its own part."""
    written = {buffer for other in body for buffer in other.writes}
    return (
        not (kernel.library or kernel.scatters)
        and all(view.address.step(time) for view in kernel.views if view.buffer in written)
        and not any(buffer in other.reads for other in body for buffer in kernel.writes)
    )


def gather_launches(kernels: Sequence[Kernel]) -> list[list[Kernel]]:
    launches: list[_Launch] = []
    for kernel in kernels:
        host = None
        for launch in [] if kernel.library else launches[::-1] if _may_go_early(kernel) else launches[-1:]:
            if launch.must_precede(kernel):
                break
            # Updates keep to themselves, or those that wait for nothing would leave the others.
            if not launch.kernels[0].library and _updates(launch.kernels[0]) == _updates(kernel):
                host = launch
        if host:
            host.add(kernel)
        elif kernel.library and launches and launches[-1].can_wait_for(kernel):
            launches.insert(-1, _Launch(kernel))
        else:
            launches.append(_Launch(kernel))
    return [launch.kernels for launch in launches]


def _reads(kernel: Kernel) -> tuple[Buffer, ...]:
    """Returns the buffers that a kernel reads, with any that it places values on top of."""
    return kernel.buffers if kernel.places else kernel.reads


def _updates(kernel: Kernel) -> bool:
    return any(buffer.external for buffer in kernel.writes)


def _may_go_early(kernel: Kernel) -> bool:
    """Returns whether a kernel may run early. A weight's copy for a library is kept all step anyway."""
    copies_a_weight = len(kernel.reads) == 1 and kernel.reads[0].external and kernel.kind == "map-reduce"
    return not _updates(kernel) and (copies_a_weight or sum(b.nbytes for b in kernel.writes) <= SMALL_BYTES)
