"""Gathers kernels that do not depend on each other into one launch."""

from collections.abc import Sequence

from engine.kernels.buffer import Buffer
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
        """Two kernels that write one buffer write different parts of it."""
        return (
            self.kernels[0].time is not kernel.time
            or not self._writes.isdisjoint(_reads(kernel))
            or not self._reads.isdisjoint(kernel.writes)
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
        else:
            launches.append(_Launch(kernel))
    return [launch.kernels for launch in launches]


def _reads(kernel: Kernel) -> tuple[Buffer, ...]:
    return kernel.buffers if kernel.scatters else kernel.reads


def _updates(kernel: Kernel) -> bool:
    return any(buffer.external for buffer in kernel.writes)


def _may_go_early(kernel: Kernel) -> bool:
    """A weight's copy for a library is kept all through the step anyway."""
    copies_a_weight = len(kernel.reads) == 1 and kernel.reads[0].external and kernel.kind == "map-reduce"
    return not _updates(kernel) and (copies_a_weight or sum(b.nbytes for b in kernel.writes) <= SMALL_BYTES)
