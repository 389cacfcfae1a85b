"""Divides a plan among threads. Where they must meet follows from the memory that each kernel touches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from engine.backends.cpu.tiling import Tiling
from engine.kernels.buffer import Buffer
from engine.kernels.plan import Plan

# Instructions. Less than this takes longer to hand over, with its data, than to run.
SMALLEST_SHARE = 20_000


class Call(NamedTuple):
    kernel: int
    begin: int
    end: int
    time: int


Stage = list[list[Call]]  # a share for each thread; the shares may run at once, and each runs in order


@dataclass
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
    """Every stage has as many shares as there are threads that help."""

    def spans(buffers: Sequence[Buffer]) -> list[range]:
        return [range(addresses[buffer], addresses[buffer] + buffer.nbytes) for buffer in buffers]

    shares = [max(1, min(threads, tiling.items, int(tiling.cost // SMALLEST_SHARE))) for tiling in tilings]
    stages: list[Stage] = []
    footprints = [
        _Footprint(spans(k.reads), spans(k.writes), count)
        for k, count in zip(plan.kernels, shares, strict=True)
    ]
    in_stage: dict[int, _Footprint] = {}
    for number, time in plan.sequence():
        footprint, tiling, count = footprints[number], tilings[number], shares[number]
        if not stages or any(map(footprint.conflicts, in_stage.values())):
            stages.append([[] for _ in range(max(shares))])
            in_stage = {}
        in_stage[number] = footprint
        for share in range(count):
            stages[-1][share].append(
                Call(number, tiling.items * share // count, tiling.items * (share + 1) // count, time)
            )
    return stages


def _overlap(some: Sequence[range], others: Sequence[range]) -> bool:
    return any(a.start < b.stop and b.start < a.stop for a in some for b in others)
