"""Chooses how a kernel's loops map to vectors, registers and threads, from its sizes and strides alone."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from engine.backends.cpu.processor import Processor
from engine.kernels.buffer import View
from engine.kernels.expr import COSTLY, Expr, walk
from engine.kernels.index import Index, Loop, trip_count
from engine.kernels.kernel import Kernel

ITEMS_WANTED = 64  # work items for the threads to divide
FMAS_IN_FLIGHT = 8  # latency times ports: a smaller tile runs no faster
CACHED_ELEMENTS = 2**16  # an operand this small stays in a core's own cache
CROWDED_ELEMENTS = 3 * 2**16  # and one this large does not
REUSE_WORTH_PACKING = 4  # tiles
MAX_ROWS = 16
SMALL_BODY = 16  # nodes; a map this simple is worth unrolling
Point = dict[Loop, int]  # a place within a tile: how far each loop is past its start


@dataclass
class Tiling:
    order: list[Loop]  # the independent loops, outermost first
    vector: Loop | None = None  # an independent loop, or a reduced one
    lanes: int = 1
    blocks: dict[Loop, int] = field(default_factory=dict)  # how much of a loop one tile covers
    turned: Loop | None = None  # loads that are contiguous along it are read as squares and transposed
    packed: Expr | None = None  # an operand that is first copied to a panel, in the order in which it is used
    panel_bytes: int = 0
    cost: float = 0  # roughly, in instructions

    def tiles(self, loop: Loop) -> int:
        return -(-loop.size // self.blocks.get(loop, 1))

    @property
    def shared(self) -> list[Loop]:
        """Returns the outer loops whose tiles, numbered in order, are the items that threads divide."""
        counts = itertools.accumulate(map(self.tiles, self.order), lambda a, b: a * b, initial=1)
        return [loop for loop, count in zip(self.order, counts, strict=False) if count < ITEMS_WANTED]

    @property
    def items(self) -> int:
        return math.prod(map(self.tiles, self.shared))


def choose_tiling(kernel: Kernel, processor: Processor) -> Tiling:
    groups = kernel.row_groups
    tiling = _tiling(
        kernel, [loop for loop in kernel.outermost_first(kernel.loops) if loop is not groups], processor
    )
    if groups:  # Each group is then one stretch of the items.
        tiling.order.insert(0, groups)
    return tiling


def _tiling(kernel: Kernel, order: list[Loop], processor: Processor) -> Tiling:
    reduced = [loop for node in kernel.reductions for loop in node.detail]
    candidates = [None, *reversed(order), *dict.fromkeys(reduced)]
    if kernel.scatters:
        candidates = [None, *(loop for loop in order if kernel.stores[0].view.address.step(loop) == 1)]
    cost, vector = min(
        ((_cost(kernel, loop, processor), loop) for loop in candidates), key=lambda pair: pair[0]
    )
    if vector is None:
        return Tiling(order, cost=cost)
    tiling = Tiling(order, vector, _lanes(vector, processor), cost=cost)
    if vector not in order:
        return tiling
    if kernel.contraction is not None:
        _tile_contraction(tiling, kernel.contraction, processor)
        return tiling
    order.remove(vector)
    order.append(vector)
    tiling.turned = _loop_to_turn(kernel, vector)
    if tiling.turned is not None:
        tiling.blocks = {vector: tiling.lanes, tiling.turned: tiling.lanes}
    else:
        # A reduction wants several accumulators, and whole cache lines from each row.
        if kernel.reductions:
            vectors = min(4, max(1, processor.registers // 2 // len(kernel.passes[0])))
        else:
            vectors = 2 if len(kernel.nodes) <= SMALL_BODY else 1
        tiling.blocks = {vector: tiling.lanes * vectors}
    return tiling


def _lanes(loop: Loop, processor: Processor) -> int:
    return min(processor.lanes, 1 << (loop.size - 1).bit_length())


def _cost(kernel: Kernel, vector: Loop | None, processor: Processor) -> float:
    lanes = _lanes(vector, processor) if vector else 1
    turned = _loop_to_turn(kernel, vector) if vector else None

    def runs(loops: Sequence[Loop]) -> int:
        return math.prod(-(-loop.size // lanes) if loop is vector else loop.size for loop in loops)

    def access(view: View) -> int:
        return 1 if vector is None or view.address.step(vector) in (0, 1) else lanes

    def step(node: Expr) -> int:
        if node.op != "load":
            return 8 if node.op in COSTLY else 1
        if turned is not None and node.view.address.step(turned) == 1:
            return min(4, access(node.view))
        return lanes if node.args and vector in node.args[0].loops else access(node.view)

    total, inside = 0.0, set()
    for group in kernel.passes:
        loops: tuple[Loop, ...] = group[0].detail
        body = [node for node in walk(group) if not node.loops.isdisjoint(loops)]
        inside.update(body)
        # A contraction's tile shares its loads among many products.
        each = sum(map(step, body)) / (4 if group[0].op == "dot" and vector in kernel.loops else 1) + len(
            group
        )
        total += runs(kernel.loops) * (
            runs(loops) * each + (2 * lanes.bit_length() if vector in loops else 0)
        )
    outside = sum(step(node) for node in kernel.nodes if node not in inside)
    return total + runs(kernel.loops) * (outside + sum(2 * access(store.view) for store in kernel.stores))


def _loop_to_turn(kernel: Kernel, vector: Loop) -> Loop | None:
    if kernel.reductions or len(kernel.nodes) > SMALL_BODY or kernel.stores[0].view.address.step(vector) != 1:
        return None
    strided = [n.view for n in kernel.loads if not n.args and n.view.address.step(vector) not in (0, 1)]
    return next(
        (loop for view in strided for loop in view.loops if view.address.step(loop) == 1 and loop.size >= 4),
        None,
    )


def _tile_contraction(tiling: Tiling, dot: Expr, processor: Processor) -> None:
    """Chooses a tile of some rows by some vectors of accumulators. Its rows share one operand's vectors."""
    vector = tiling.vector
    assert vector is not None
    wide = max((arg for arg in dot.args if vector in arg.loops), key=lambda arg: -len(arg.loops), default=dot)
    rows = [loop for loop in tiling.order if loop not in wide.loops and loop is not vector]
    others = [loop for loop in tiling.order if loop not in rows and loop is not vector]
    tiling.blocks = min(
        _register_tiles(rows, vector, tiling.lanes, processor.registers),
        key=lambda blocks: _tile_cycles(blocks, rows, vector, tiling.lanes),
    )
    # A large operand is used up a panel at a time, and a small one is swept whole for each row.
    panel = min(trip_count(wide.loops - set(others)), wide.view.buffer.size if wide.op == "load" else 0)
    tiling.order = [*others, vector, *rows] if panel > CACHED_ELEMENTS else [*others, *rows, vector]
    if panel > CACHED_ELEMENTS and math.prod(map(tiling.tiles, rows)) >= REUSE_WORTH_PACKING:
        _pack_if_crowded(tiling, wide, dot.detail)


def _pack_if_crowded(tiling: Tiling, wide: Expr, reduced: Sequence[Loop]) -> None:
    """Packs an operand whose rows lie a large power of two apart, and so compete for a few cache sets."""
    assert tiling.vector is not None
    if wide.args or wide.view.address.step(tiling.vector) != 1 or not wide.loops.issuperset(reduced):
        return
    width, steps = tiling.blocks[tiling.vector], trip_count(reduced)
    apart = math.gcd(CACHED_ELEMENTS, *map(wide.view.address.step, reduced))
    if apart > width and steps * apart >= CROWDED_ELEMENTS and steps * width <= 3 * CROWDED_ELEMENTS:
        tiling.packed, tiling.panel_bytes = wide, steps * width * wide.dtype.itemsize


def _register_tiles(
    rows: Sequence[Loop], vector: Loop, lanes: int, registers: int
) -> Iterator[dict[Loop, int]]:
    for vectors in range(1, min(4, -(-vector.size // lanes)) + 1):
        maximum = min(MAX_ROWS, (registers - vectors - 2) // vectors)
        yield {vector: vectors * lanes}
        for count in range(2, min(maximum, rows[-1].size) + 1) if rows else ():
            yield {vector: vectors * lanes, rows[-1]: count}
        for count in range(2, maximum // rows[-1].size + 1) if len(rows) > 1 else ():
            yield {vector: vectors * lanes, rows[-1]: rows[-1].size, rows[-2]: count}


def _tile_cycles(blocks: dict[Loop, int], rows: Sequence[Loop], vector: Loop, lanes: int) -> float:
    """Estimates the cycles of one step of the reduction over all tiles, the short ones included."""
    total = 0.0
    for (width, across), *cuts in itertools.product(
        *(extents(loop, blocks.get(loop, 1)) for loop in (vector, *rows))
    ):
        vectors, height = -(-width // lanes), math.prod(extent for extent, _ in cuts)
        count = across * math.prod(times for _, times in cuts)
        # The rows' numbers mostly come from the nearest cache, and the vectors from the next.
        total += count * (max(height * vectors, FMAS_IN_FLIGHT) + (height + 3 * vectors) / 2 + 1)
    return total


def extents(loop: Loop, block: int) -> list[tuple[int, int]]:
    """Returns the sizes of a loop's tiles, each with how many there are."""
    whole, rest = divmod(loop.size, block)
    return [(extent, count) for extent, count in ((block, whole), (rest, 1)) if extent and count]


def within(index: Index, point: Point) -> int:
    return index.offset + sum(index.step(loop) * offset for loop, offset in point.items())
