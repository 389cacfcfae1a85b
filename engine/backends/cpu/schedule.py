"""Divides a plan among threads. Where they must meet follows from the memory that each kernel touches."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from engine.backends.cpu.tiling import Tiling
from engine.kernels.buffer import Buffer
from engine.kernels.index import Pieces
from engine.kernels.kernel import Kernel
from engine.kernels.plan import Plan
from engine.kernels.spans import Spans

# These are in instructions, as a tiling's cost is.
MIN_SHARE = 20_000  # Less takes longer to hand over, with its data, than to run.
BARRIER_COST = 1_000  # for each thread that meets there


class Call(NamedTuple):
    kernel: int
    begin: int
    end: int
    time: int
    replica: int  # of the scratch buffers of a `Pieces` loop; the first is the arena's


class Share(NamedTuple):
    """Holds one thread's part of a stage. It starts once the `team` has finished all earlier stages."""

    calls: list[Call]
    team: range


Stage = list[Share]  # a share for each thread


class Schedule:
    """Keeps what dividing a plan takes, which is far less than the plan."""

    def __init__(self, plan: Plan, tilings: Sequence[Tiling], addresses: Mapping[Buffer, int]) -> None:
        self._bodies = [
            _Body({number: (plan.kernels[number], tilings[number]) for number in numbers}, addresses)
            for _, numbers in itertools.groupby(range(len(tilings)), lambda number: plan.kernels[number].time)
        ]

    def stages(self, threads: int) -> list[Stage]:
        """Returns the plan's stages, each with as many shares as there are threads that help."""
        everyone = _Stages(threads)
        for body in self._bodies:
            for parts, size in body.rounds(threads):
                if len(parts) == 1:
                    body.add_to(everyone, parts[0], size)
                elif size == 1:
                    everyone.add(body.footprint, [[*body.calls(part, n)] for n, part in enumerate(parts)])
                else:
                    teams = [body.add_to(_Stages(size), part, size, n) for n, part in enumerate(parts)]
                    everyone.add_teams(teams)
        widest = everyone.width
        return [stage + [Share([], range(0))] * (widest - len(stage)) for stage in everyone.stages]


def _threads_that_pay(cost: float) -> int:
    """Returns how many threads should share some work. One more would save less than it adds in waiting."""
    return max(1, int(min(cost // MIN_SHARE, math.sqrt(cost / BARRIER_COST))))


@dataclass(eq=False)
class _Footprint:
    reads: list[range]
    writes: list[range]


class _Body:
    """Holds the kernels of one loop, or those between two loops.

    A loop over pieces has independent parts, and so has a recurrence over groups of rows. Anything else is
    one part.
    """

    def __init__(self, kernels: Mapping[int, tuple[Kernel, Tiling]], addresses: Mapping[Buffer, int]) -> None:
        def spans(buffers: Iterable[Buffer]) -> list[range]:
            return [range(addresses[buffer], addresses[buffer] + buffer.nbytes) for buffer in buffers]

        self._tilings = {number: tiling for number, (_, tiling) in kernels.items()}
        self._footprints = {n: _Footprint(spans(k.reads), spans(k.writes)) for n, (k, _) in kernels.items()}
        first, _ = next(iter(kernels.values()))
        self._is_pieces, self._turns = isinstance(first.time, Pieces), first.time.size if first.time else 1
        self._groups = first.row_groups.size if first.row_groups else 1
        self._parts = self._turns if self._is_pieces else self._groups

    @property
    def footprint(self) -> _Footprint:
        each = self._footprints.values()
        return _Footprint([s for one in each for s in one.reads], [s for one in each for s in one.writes])

    def rounds(self, threads: int) -> Iterator[tuple[list[range], int]]:
        """Yields parts that run side by side, each for a team, and how many threads a team has."""
        work = self._turns * sum(tiling.cost for tiling in self._tilings.values())
        threads = min(threads, _threads_that_pay(work))
        # A thread takes whole parts, in its own cache. Teams share those that are left.
        each, left = divmod(self._parts, threads)
        if each:
            yield [range(n * each, (n + 1) * each) for n in range(threads)], 1
        part_cost = functools.cache(self._part_cost)
        fastest: list[tuple[float, list[int]]] = [(0, [])]  # by the number of parts: the cost, and the teams
        for count in range(1, left + 1):
            fastest.append(
                min(
                    (
                        part_cost(threads // teams) + fastest[count - teams][0],
                        [teams, *fastest[count - teams][1]],
                    )
                    for teams in range(1, count + 1)
                )
            )
        for start, end in itertools.pairwise(itertools.accumulate(fastest[left][1], initial=each * threads)):
            yield [range(part, part + 1) for part in range(start, end)], threads // (end - start)

    def calls(self, parts: range, replica: int = 0) -> Iterator[Call]:
        groups = range(1) if self._is_pieces else parts
        for turn in parts if self._is_pieces else range(self._turns):
            for number, tiling in self._tilings.items():
                items = tiling.items // self._groups
                yield Call(number, groups.start * items, groups.stop * items, turn, replica * self._is_pieces)

    def add_to(self, stages: "_Stages", parts: range, threads: int, replica: int = 0) -> "_Stages":
        for call in self.calls(parts, replica):
            items = call.end - call.begin
            count = self._shares(self._tilings[call.kernel], items, threads)
            cuts = itertools.pairwise(call.begin + items * share // count for share in range(count + 1))
            stages.add(self._footprints[call.kernel], [[call._replace(begin=a, end=b)] for a, b in cuts])
        return stages

    def _shares(self, tiling: Tiling, items: int, threads: int) -> int:
        return min(threads, items, _threads_that_pay(tiling.cost * items / tiling.items))

    def _part_cost(self, threads: int) -> float:
        """Estimates how long a team takes over one turn of one part."""
        total = 0.0
        for tiling in self._tilings.values():
            items = tiling.items // self._groups
            count = self._shares(tiling, items, threads)
            total += -(-items // count) * tiling.cost / tiling.items
            total += MIN_SHARE / 2 + count * BARRIER_COST if count > 1 else 0
        return total


class _Stages:
    """Collects the stages of some threads. Work joins the last stage, unless two threads would then race."""

    def __init__(self, threads: int) -> None:
        self.stages: list[Stage] = []
        self._team = range(threads)
        self._close()

    @property
    def width(self) -> int:
        return max(map(len, self.stages), default=1)

    def add(self, footprint: _Footprint, shares: Sequence[list[Call]]) -> None:
        is_divided = len(shares) > 1  # Anything else is in the first share, and so in order.
        if self._divided.conflicts(footprint) or (is_divided and self._undivided.conflicts(footprint)):
            self._close()
        if not self._last:
            self.stages.append(self._last)
        (self._divided if is_divided else self._undivided).add(footprint)
        self._last.extend(Share([], self._team) for _ in shares[len(self._last) :])
        for share, calls in zip(self._last, shares, strict=False):
            share.calls.extend(calls)

    def add_teams(self, teams: Sequence["_Stages"]) -> None:
        """Adds stages for teams that run side by side. After the first, a team waits only for itself."""
        size = max(team.width for team in teams)
        for number, stages in enumerate(zip(*(team.stages for team in teams), strict=True)):
            self.stages.append([])
            for place, stage in enumerate(stages):
                team = range(place * size, (place + 1) * size) if number else self._team
                self.stages[-1] += [
                    Share(stage[n].calls if n < len(stage) else [], team) for n in range(size)
                ]
        self._close()

    def _close(self) -> None:
        self._last: Stage = []
        self._divided, self._undivided = _Touched(), _Touched()


class _Touched:
    """Holds the memory that some kernels read and write."""

    def __init__(self) -> None:
        self._seen: set[_Footprint] = set()
        self._used, self._written = Spans(), Spans()

    def add(self, footprint: _Footprint) -> None:
        if footprint not in self._seen:
            self._seen.add(footprint)
            for span in footprint.reads + footprint.writes:
                self._used.add(span.start, span.stop)
            for span in footprint.writes:
                self._written.add(span.start, span.stop)

    def conflicts(self, footprint: _Footprint) -> bool:
        return bool(self._seen) and (
            _overlaps(self._used, footprint.writes) or _overlaps(self._written, footprint.reads)
        )


def _overlaps(held: Spans, spans: Iterable[range]) -> bool:
    return any(held.end_of_overlap(span.start, span.stop) for span in spans)
