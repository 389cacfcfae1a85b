"""Runs neighbouring kernels a piece of the batch at a time, so that what they pass on stays in the cache.

Kernels can share a loop over pieces if each piece of every buffer between them is touched in one turn only.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from engine.kernels import expr
from engine.kernels.buffer import Buffer, View
from engine.kernels.index import Index, Loop, Pieces, Time, over, trip_count
from engine.kernels.kernel import Kernel
from engine.plan.split_reductions import PartialSums

MAX_SKIPPED = 16  # kernels passed over in the search for one that can join


@dataclass(eq=False)
class _Unit:
    """A unit is a kernel, or the body of a loop. It moves as a whole."""

    kernels: list[Kernel]
    reads: set[Buffer]
    writes: set[Buffer]
    cut: Loop | None = None
    sliced: set[Buffer] = field(default_factory=set)  # each turn has its own stretch of these
    shared: int = 0  # elements that every turn reads
    counts: set[int] = field(default_factory=set)  # the numbers of pieces that suit it

    @property
    def size(self) -> int:
        return sum(buffer.size for buffer in self.sliced)

    @property
    def sums_over_cut(self) -> bool:
        return not isinstance(self.cut, Time) and self.cut not in self.kernels[0].loops

    def conflicts(self, other: "_Unit") -> set[Buffer]:
        return self.writes & (other.reads | other.writes) | self.reads & other.writes


def run_in_pieces(kernels: Sequence[Kernel], cached: int) -> list[Kernel]:
    """Groups kernels into loops over pieces. `cached` is how many elements one should touch in a turn."""
    bodies = itertools.groupby(kernels, lambda kernel: kernel.time or kernel)
    waiting = [_unit(list(body), cached) for _, body in bodies]
    result: list[Kernel] = []
    while waiting:
        seed = waiting.pop(0)
        group = _Group(seed, cached)
        if seed.counts and seed.size > cached:
            waiting = group.take_from(waiting)
        if len(group.members) == 1:
            result += seed.kernels
            continue
        body, totals = group.loop()
        result += [kernel for unit in group.before for kernel in unit.kernels] + body
        waiting = [totals.get(unit, unit) for unit in waiting]
    return _shrink_scratch(result)


class _Group:
    def __init__(self, seed: _Unit, cached: int) -> None:
        self.cached, self.counts = cached, seed.counts
        self.before: list[_Unit] = []
        self.members: dict[_Unit, _Unit] = {seed: _inside(seed)}
        self.remains = {seed: _after(seed)} if seed.sums_over_cut else {}

    def take_from(self, waiting: list[_Unit]) -> list[_Unit]:
        """Takes in units, and returns those left. A sum over the pieces is left too, to add up its parts."""
        left, skipped = [*self.remains.values()], 0
        for place, unit in enumerate(waiting):
            inside = _inside(unit)
            needed = _needed_by(inside, left) if self._suits(inside) else None
            if needed is None or any(map(self._must_follow, needed)):
                left.append(unit)
                if (skipped := skipped + 1) > MAX_SKIPPED:
                    left += waiting[place + 1 :]
                    break
                continue
            self.members[unit], self.counts, skipped = inside, self.counts & unit.counts, 0
            self.before += needed
            left = [other for other in left if other not in needed]
            if unit.sums_over_cut:
                left.append(self.remains.setdefault(unit, _after(unit)))
        return left if len(self.members) > 1 else waiting

    def loop(self) -> tuple[list[Kernel], dict[_Unit, _Unit]]:
        """Returns the loop's body, and what remains of each sum."""
        largest = max(unit.size for unit in self.members)
        count = min(sorted(self.counts), key=lambda n: abs(math.log(2 * largest / n / self.cached)))
        loops = [unit.cut for unit in self.members if isinstance(unit.cut, Time)]
        time = min(loops, key=lambda loop: isinstance(loop, Pieces), default=Pieces(count))
        body, totals = [], {}
        for unit in self.members:
            assert unit.cut is not None
            length = unit.cut.size // time.size
            if unit.sums_over_cut:
                sums = PartialSums(unit.kernels[0], unit.cut, length)
                body.append(sums.part(time.index, length))
                totals[self.remains[unit]] = _footprint([sums.total()])
            elif unit.cut is time:
                body += unit.kernels
            else:
                mapping = {unit.cut: time.index * length + over(length)}
                body += [kernel.substitute(mapping) for kernel in unit.kernels]
        return [k if k.time is time else replace(k, time=time) for k in body], totals

    def _suits(self, unit: _Unit) -> bool:
        members, counts = self.members.values(), self.counts & unit.counts
        if not counts or not any(unit.sliced & member.sliced for member in members):
            return False
        if any(type(member.cut) is Time for member in members):
            return False  # what follows a recurrence is better done for all its steps at once
        if unit.shared > self.cached / 8 and unit.shared + sum(m.shared for m in members) > self.cached:
            return False
        return all(unit.conflicts(member) <= unit.sliced & member.sliced for member in members)

    def _must_follow(self, unit: _Unit) -> bool:
        return unit in self.remains.values() or any(map(unit.conflicts, self.members.values()))


def _needed_by(unit: _Unit, earlier: Sequence[_Unit]) -> list[_Unit]:
    needed = [unit]
    for other in reversed(earlier):
        if any(map(other.conflicts, needed)):
            needed.append(other)
    return needed[:0:-1]


def _footprint(kernels: list[Kernel]) -> _Unit:
    return _Unit(kernels, {b for k in kernels for b in k.reads}, {b for k in kernels for b in k.writes})


def _inside(unit: _Unit) -> _Unit:
    """Returns the part of a unit that runs in the loop."""
    if not unit.counts or not unit.sums_over_cut:
        return unit
    return replace(unit, reads={view.buffer for view in _summed(unit.kernels[0])}, writes=set())


def _after(unit: _Unit) -> _Unit:
    """Returns the part of a sum that runs after the loop."""
    (kernel,) = unit.kernels
    outside = kernel.replace({node: expr.const(0, node.dtype) for node in kernel.reductions})
    return _footprint([outside])


def _summed(kernel: Kernel) -> list[View]:
    return [node.view for node in expr.walk(kernel.reductions) if node.op == "load"]


def _unit(kernels: list[Kernel], cached: int) -> _Unit:
    unit, kernel = _footprint(kernels), kernels[0]
    views = [view for each in kernels for view in each.views]
    unit.cut = kernel.time or _outermost_loop(views)
    if unit.cut is None or any(each.scatters for each in kernels):
        return unit
    partials = 0
    if unit.sums_over_cut:
        if len(kernel.passes) != 1 or unit.cut not in kernel.reductions[0].detail:
            return unit
        views, partials = _summed(kernel), trip_count(kernel.loops) * len(kernel.reductions)
    others = [view for view in views if not _is_sliced(view, unit.cut)]
    unit.sliced = {view.buffer for view in views} - {view.buffer for view in others}
    reread = {view.buffer for view in others if not view.address.step(unit.cut) and view.lookup_axis is None}
    unit.shared = sum(buffer.size for buffer in reread - unit.writes)
    if kernel.time:
        unit.counts = {kernel.time.size}
    else:
        fewest = min(unit.cut.size, max(2, unit.size // (2 * cached)))
        maximum = min(unit.cut.size, unit.size // max(1, unit.shared + 2 * partials), max(256, 4 * fewest))
        unit.counts = {count for count in range(fewest, maximum + 1) if unit.cut.size % count == 0}
    return unit


def _outermost_loop(views: Iterable[View]) -> Loop | None:
    """Returns the outermost loop of the largest buffer, which as a rule is the batch."""
    largest_first = sorted(views, key=lambda view: -view.buffer.size)
    return next((loop for view in largest_first for loop in view.loops if _is_sliced(view, loop)), None)


def _is_sliced(view: View, loop: Loop) -> bool:
    step, size = view.address.step(loop), view.buffer.size
    if view.lookup_axis is not None or step * loop.size != size:
        return False
    low, high = view.address.bounds
    return low >= 0 and high < size


def _shrink_scratch(kernels: list[Kernel]) -> list[Kernel]:
    """Shrinks to one piece each buffer that only one loop touches, a piece at a time."""
    loops = Counter(buffer for buffer, _ in {(b, kernel.time) for kernel in kernels for b in kernel.buffers})
    kept = {
        view.buffer
        for kernel in kernels
        for view in kernel.views
        if not kernel.time or not _is_sliced(view, kernel.time)
    }
    scratch = {buffer for buffer, count in loops.items() if count == 1 and not buffer.external} - kept
    small: dict[Buffer, Buffer] = {}

    def shrunk(kernel: Kernel, time: Time) -> Kernel:
        def change(view: View) -> View:
            if (whole := view.buffer) not in scratch:
                return view
            if whole not in small:
                small[whole] = Buffer((whole.size // time.size,), whole.dtype, (0,), whole.name)
            return View(small[whole], (view.address.substitute({time: Index()}),))

        return kernel.map_views(change)

    return [shrunk(k, k.time) if k.time and not scratch.isdisjoint(k.buffers) else k for k in kernels]
