"""Divides a plan among threads. Where they must meet follows from the memory that each kernel touches."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from engine.backends.cpu.tiling import Tiling
from engine.kernels.buffer import Buffer
from engine.kernels.index import Pieces
from engine.kernels.kernel import Kernel
from engine.kernels.plan import Plan

# Instructions. Less than this takes longer to hand over, with its data, than to run.
MIN_SHARE = 20_000


class Call(NamedTuple):
    kernel: int
    begin: int
    end: int
    time: int
    replica: int = 0  # of the scratch buffers of a `Pieces` loop; the first is the arena's


Stage = list[list[Call]]  # a share for each thread; the shares may run at once, and each runs in order


@dataclass(eq=False)
class _Footprint:
    reads: list[range]
    writes: list[range]
    shares: int

    def conflicts(self, other: "_Footprint") -> bool:
        if self.shares == other.shares == 1:
            return False  # both are in the first share, in order
        return _overlap(self.writes, other.reads + other.writes) or _overlap(self.reads, other.writes)


def make_stages(
    plan: Plan, tilings: Sequence[Tiling], addresses: Mapping[Buffer, int], threads: int
) -> list[Stage]:
    """Returns the plan's stages, each with as many shares as there are threads that help."""
    stages: list[Stage] = []
    in_stage: set[_Footprint] = set()
    for footprint, shares in _divided(plan, tilings, addresses, threads):
        if not stages or any(map(footprint.conflicts, in_stage)):
            stages.append([])
            in_stage = set()
        in_stage.add(footprint)
        stages[-1] += [[] for _ in shares[len(stages[-1]) :]]
        for calls, more in zip(stages[-1], shares, strict=False):
            calls += more
    widest = max(map(len, stages), default=1)
    return [stage + [[] for _ in range(widest - len(stage))] for stage in stages]


def _divided(
    plan: Plan, tilings: Sequence[Tiling], addresses: Mapping[Buffer, int], threads: int
) -> Iterator[tuple[_Footprint, Stage]]:
    def spans(buffers: set[Buffer]) -> list[range]:
        return [range(addresses[buffer], addresses[buffer] + buffer.nbytes) for buffer in buffers]

    def footprint(kernels: Sequence[Kernel], shares: int) -> _Footprint:
        reads, writes = {b for k in kernels for b in k.reads}, {b for k in kernels for b in k.writes}
        return _Footprint(spans(reads), spans(writes), shares)

    counts = [max(1, min(threads, tiling.items, int(tiling.cost // MIN_SHARE))) for tiling in tilings]
    footprints = [footprint([kernel], count) for kernel, count in zip(plan.kernels, counts, strict=True)]
    for time, group in itertools.groupby(range(len(tilings)), lambda number: plan.kernels[number].time):
        body, turns = list(group), time.size if time else 1
        # A thread takes whole turns, in its own cache. Those left over are divided like any kernel.
        each = turns // threads if isinstance(time, Pieces) else 0
        if each:
            yield (
                footprint([plan.kernels[number] for number in body], threads),
                [
                    [
                        Call(number, 0, tilings[number].items, turn, share)
                        for turn, number in itertools.product(range(share * each, (share + 1) * each), body)
                    ]
                    for share in range(threads)
                ],
            )
        for turn, number in itertools.product(range(each * threads, turns), body):
            cuts = [tilings[number].items * share // counts[number] for share in range(counts[number] + 1)]
            yield footprints[number], [[Call(number, *items, turn)] for items in itertools.pairwise(cuts)]


def _overlap(some: Sequence[range], others: Sequence[range]) -> bool:
    return any(a.start < b.stop and b.start < a.stop for a in some for b in others)
