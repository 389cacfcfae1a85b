"""Defines what the planner hands to a backend, and what a backend asks of the planner."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from engine.kernels.buffer import Buffer, Order, channels_last, outputs_last
from engine.kernels.dtypes import Precision, Shape
from engine.kernels.kernel import Kernel

ALIGNMENT = 256  # bytes; the most that vector units and GPU libraries ask for


def aligned(nbytes: int) -> int:
    return -(-nbytes // ALIGNMENT) * ALIGNMENT


@dataclass(frozen=True)
class Libraries:
    """Says which contractions go to a GPU's libraries. Kernels are named by their labels."""

    precision: Precision = "fp32"
    min_work: int = 2**21  # multiply-adds; a smaller one is over before a library's call has begun
    # In the one way that repeats exactly, fused attention's gradient takes two bytes of workspace a score.
    max_fused_scores: int = 2**26
    declined: frozenset[str] = frozenset()
    without_epilogue: frozenset[str] = frozenset()

    def takes(self, label: str, work: int) -> bool:
        return work >= self.min_work and label not in self.declined


@dataclass(frozen=True)
class Target:
    """Describes a backend to the planner. It has no thread count, so the order of sums depends on none."""

    # Copy a contraction's operand when that makes it contiguous along the output's innermost axis.
    packs_operands: bool = False
    # Convolve by Winograd's method where that saves enough.
    cuts_products: bool = False
    # A long reduction is cut into segments that each read about this many elements...
    cache_elements: int | None = None
    # ...or into enough segments to give this many independent sums.
    parallel_sums: int | None = None
    # Each launch costs time, so kernels share them; and thousands of threads run at once, with no atomics.
    is_gpu: bool = False
    libraries: Libraries | None = None
    # What depends on the weights alone goes to a plan of its own, if it fits in so much.
    max_prepared_bytes: int = 0

    @property
    def precision(self) -> Precision:
        return self.libraries.precision if self.libraries else "fp32"

    def stored_order(self, shape: Shape, order: Order) -> Order:
        """Returns the layout that the backend keeps a variable in, given the one that the host has.

        A convolution's weight is channels-last on a GPU, as cuDNN reads it. One with a single channel to
        a group is left alone, since generated kernels serve it.
        """
        is_filter = len(shape) > 2 and order == outputs_last(len(shape)) and shape[1] > 1
        return channels_last(len(shape)) if self.is_gpu and is_filter else order


@dataclass(frozen=True, eq=False)
class Plan:
    kernels: tuple[Kernel, ...]
    offsets: dict[Buffer, int]  # in the arena, in bytes, for every buffer that is not external
    arena_bytes: int
    launches: tuple[range, ...]  # the kernels of each may run at once
    # The start of the arena holds what each turn of a `Pieces` loop writes anew.
    scratch_bytes: int = 0
    preparation: "Preparation | None" = None
    # A plan that is kept on disk has the same key in every process. A changed copy has none.
    key: str | None = field(default=None, init=False)

    def sequence(self) -> Iterator[tuple[int, int]]:
        """Yields each run of a kernel in order: the kernel's number, and the time within its loop."""
        for time, group in itertools.groupby(
            range(len(self.kernels)), lambda number: self.kernels[number].time
        ):
            body = list(group)
            for moment in range(time.size if time else 1):
                yield from ((number, moment) for number in body)

    @property
    def externals(self) -> list[Buffer]:
        """Returns the buffers outside the arena, and those of any preparation."""
        kernels = (*self.preparation.plan.kernels, *self.kernels) if self.preparation else self.kernels
        return list(dict.fromkeys(b for kernel in kernels for b in kernel.buffers if b.external))


@dataclass(frozen=True, eq=False)
class Preparation:
    """Holds a plan that must run before another, and again only when the weights have changed."""

    plan: Plan
    offsets: dict[Buffer, int]  # of what it leaves for the other, in a block outside the arena

    @property
    def nbytes(self) -> int:
        return max(start + buffer.nbytes for buffer, start in self.offsets.items())
