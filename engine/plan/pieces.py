"""Runs neighbouring kernels a piece of the batch at a time, so that what they pass on stays in the cache.

Kernels can share a loop over pieces if each piece of every buffer between them is touched in one turn only.
"""

import itertools
import math
from collections import Counter, defaultdict, deque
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


class _Units:
    """Holds units in order, and finds those that conflict with another without a look at the rest."""

    def __init__(self) -> None:
        self.places: dict[_Unit, int] = {}
        self._numbers = itertools.count()
        self._readers: defaultdict[Buffer, list[_Unit]] = defaultdict(list)
        self._writers: defaultdict[Buffer, list[_Unit]] = defaultdict(list)

    def add(self, unit: _Unit) -> None:
        self.places[unit] = next(self._numbers)
        for buffer in unit.reads:
            self._readers[buffer].append(unit)
        for buffer in unit.writes:
            self._writers[buffer].append(unit)

    def conflicting(self, unit: _Unit) -> set[_Unit]:
        found = [self._writers[buffer] for buffer in unit.reads | unit.writes]
        found += [self._readers[buffer] for buffer in unit.writes]
        return {other for others in found for other in others if other in self.places}

    def needed_by(self, unit: _Unit) -> list[_Unit]:
        """Returns in order the units that must run before one that comes after them all."""
        needed = self.conflicting(unit)
        pending = list(needed)
        while pending:
            later = pending.pop()
            more = {
                each for each in self.conflicting(later) - needed if self.places[each] < self.places[later]
            }
            needed |= more
            pending += more
        return sorted(needed, key=self.places.__getitem__)


def run_in_pieces(kernels: Sequence[Kernel], cached: int) -> list[Kernel]:
    """Groups kernels into loops over pieces. `cached` is how many elements one should touch in a turn."""
    bodies = itertools.groupby(kernels, lambda kernel: kernel.time or kernel)
    waiting = deque(_unit(list(body), cached) for _, body in bodies)
    result: list[Kernel] = []
    while waiting:
        seed = waiting.popleft()
        if not seed.counts or seed.size <= cached:
            result += seed.kernels
            continue
        group = _Group(seed, cached)
        left = group.take_from(waiting)
        body, totals = group.loop() if len(group.members) > 1 else (seed.kernels, {})
        result += [kernel for unit in group.before for kernel in unit.kernels] + body
        waiting.extendleft(totals.get(unit, unit) for unit in reversed(left))
    return _shrink_scratch(result)


class _Group:
    def __init__(self, seed: _Unit, cached: int) -> None:
        self.cached, self.counts = cached, seed.counts
        self.before: list[_Unit] = []
        self.members: list[_Unit] = []
        self.remains: dict[_Unit, _Unit] = {}  # what runs after the loop, and the sum that it is left of
        self._inside, self._left = _Units(), _Units()
        self._sliced: set[Buffer] = set()
        self._shared, self._has_recurrence = 0, False
        self._join(seed, _inside(seed))

    def take_from(self, waiting: deque[_Unit]) -> list[_Unit]:
        """Takes in units, and returns those passed over. A sum over the pieces is one, to add its parts."""
        skipped = 0
        while waiting and skipped <= MAX_SKIPPED:
            inside = _inside(unit := waiting.popleft())
            needed = self._left.needed_by(inside) if self._suits(inside) else None
            if needed is None or any(map(self._must_follow, needed)):
                self._left.add(unit)
                skipped += 1
                continue
            self.before += needed
            for other in needed:
                del self._left.places[other]
            self._join(unit, inside)
            skipped = 0
        return [unit for unit in self._left.places if len(self.members) > 1 or unit not in self.remains]

    def _join(self, unit: _Unit, inside: _Unit) -> None:
        self.members.append(unit)
        self._inside.add(inside)
        self.counts = self.counts & unit.counts
        self._sliced |= unit.sliced
        self._shared += unit.shared
        self._has_recurrence |= type(unit.cut) is Time
        if unit.sums_over_cut:
            self.remains[after := _after(unit)] = unit
            self._left.add(after)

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
                totals[unit] = _footprint([sums.total()])
            elif unit.cut is time:
                body += unit.kernels
            else:
                mapping = {unit.cut: time.index * length + over(length)}
                body += [kernel.substitute(mapping) for kernel in unit.kernels]
        body = [k if k.time is time else replace(k, time=time) for k in body]
        return body, {after: totals[unit] for after, unit in self.remains.items()}

    def _suits(self, unit: _Unit) -> bool:
        if self.counts.isdisjoint(unit.counts) or self._sliced.isdisjoint(unit.sliced):
            return False
        if self._has_recurrence:
            return False  # what follows a recurrence is better done for all its steps at once
        if unit.shared > self.cached / 8 and unit.shared + self._shared > self.cached:
            return False
        members = self._inside.conflicting(unit)
        return all(unit.conflicts(member) <= unit.sliced & member.sliced for member in members)

    def _must_follow(self, unit: _Unit) -> bool:
        return unit in self.remains or bool(self._inside.conflicting(unit))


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
