"""Holds the list of kernels that fusion edits, with the readers and the writers of each buffer."""

from collections import defaultdict
from collections.abc import Sequence

from engine.kernels.buffer import Buffer
from engine.kernels.kernel import Kernel


class KernelSequence:
    """Holds kernels by position.

    A fused one takes the place of one of its parts, so the order stays valid.
    """

    def __init__(self, kernels: Sequence[Kernel]) -> None:
        self.kernels: dict[int, Kernel] = {}
        self.readers: defaultdict[Buffer, set[int]] = defaultdict(set)
        self.writers: defaultdict[Buffer, set[int]] = defaultdict(set)
        for place, kernel in enumerate(kernels):
            self.put(place, kernel)

    def last_writer(self, buffers: Sequence[Buffer], before: int) -> int:
        """Returns the last earlier writer's place.

        A later one is in the same loop, and writes for its next turn.
        """
        return max(
            (place for buffer in buffers for place in self.writers[buffer] if place < before), default=-1
        )

    def put(self, place: int, kernel: Kernel) -> None:
        if place in self.kernels:
            self.remove(place)
        self.kernels[place] = kernel
        for buffer in kernel.reads:
            self.readers[buffer].add(place)
        for buffer in kernel.writes:
            self.writers[buffer].add(place)

    def remove(self, place: int) -> None:
        kernel = self.kernels.pop(place)
        for buffer in kernel.reads:
            self.readers[buffer].discard(place)
        for buffer in kernel.writes:
            self.writers[buffer].discard(place)

    def in_order(self) -> list[Kernel]:
        return [self.kernels[place] for place in sorted(self.kernels)]
