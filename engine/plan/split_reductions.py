"""Cuts long reductions into partial sums, for the caches and so that many threads can share them."""

from collections.abc import Sequence

from engine.kernels import expr
from engine.kernels.buffer import Buffer, View, row_major
from engine.kernels.expr import Expr
from engine.kernels.index import Index, Loop, over, trip_count
from engine.kernels.kernel import Kernel, Store
from engine.kernels.plan import Target
from engine.plan.loops import merge_loops

MIN_PARTIAL_SUM = 128  # terms; below this the partial sums cost more than they save
MIN_SHARED_PARTIAL_SUM = 512  # where several threads of a GPU share each sum
MIN_BLOCK_PARTIAL_SUM = 2048  # where a whole block does
SUMS_PER_BLOCK = 64  # such a sum keeps as much of a GPU busy as so many others
MIN_WORTH_A_LAUNCH = 4  # segments


class PartialSums:
    """Takes a kernel's reductions over segments of one of their loops, and then over the segments."""

    def __init__(self, kernel: Kernel, cut: Loop, length: int) -> None:
        self.kernel, self.cut, self.length, self.count = kernel, cut, length, -(-cut.size // length)
        self.outputs = kernel.outermost_first(kernel.loops)
        shape = (self.count, *(loop.size for loop in self.outputs))
        self.partials = {
            node: Buffer(shape, node.dtype, row_major(len(shape)), kernel.label) for node in kernel.reductions
        }

    def part(self, segment: Index, terms: int) -> Kernel:
        inner, stores = over(terms), []
        for node in self.partials:
            args = expr.substitute(node.args, {self.cut: segment * self.length + inner})
            indices = [inner if loop is self.cut else loop.index for loop in node.detail]
            stores.append(Store(self._view(node, segment), expr.reduce_like(node, args, indices)))
        return self.kernel.with_stores(stores)

    def total(self) -> Kernel:
        each, totals = over(self.count), {}
        for node in self.partials:
            partial = expr.load_view(self._view(node, each))
            totals[node] = expr.reduce("sum" if node.op == "dot" else node.op, partial, [each])
        return self.kernel.replace(totals)

    def _view(self, node: Expr, segment: Index) -> View:
        return View(self.partials[node], (segment, *(loop.index for loop in self.outputs)))


def split_reductions(kernels: Sequence[Kernel], target: Target) -> list[Kernel]:
    return [part for kernel in kernels for part in _split(kernel, target)]


def _split(kernel: Kernel, target: Target) -> list[Kernel]:
    if len(kernel.passes) != 1 or kernel.scatters or kernel.library:
        return [kernel]
    cut = _outermost(kernel)
    segments = min(_segments_wanted(kernel, target), cut.size)
    if segments < 2:
        return [kernel]
    length = -(-cut.size // segments)
    # A similar length that divides the loop saves a kernel for the remainder, which few threads could share.
    similar = [*range(length, length // 2, -1), *range(length + 1, min(2 * length, cut.size))]
    length = next((even for even in similar if cut.size % even == 0), length)
    sums, (whole, rest) = PartialSums(kernel, cut, length), divmod(cut.size, length)
    tail = [sums.part(Index(offset=whole), rest)] if rest else []
    return [*map(merge_loops, (sums.part(over(whole), length), *tail, sums.total()))]


def _outermost(kernel: Kernel) -> Loop:
    """Returns the reduced loop with the largest steps through memory: the batch, where there is one."""
    addresses = [node.view.address for node in kernel.loads]
    loops: tuple[Loop, ...] = kernel.reductions[0].detail
    return max(loops, key=lambda loop: max((abs(address.step(loop)) for address in addresses), default=0))


def _segments_wanted(kernel: Kernel, target: Target) -> int:
    outputs, terms = trip_count(kernel.loops), trip_count(kernel.reductions[0].detail)
    maximum = terms // MIN_PARTIAL_SUM
    if target.parallel_sums is not None:
        sums = target.parallel_sums
        if kernel.contraction is None and kernel.is_across_rows:
            maximum = terms // MIN_SHARED_PARTIAL_SUM
        elif kernel.contraction is None:  # A whole block of threads can share a sum of neighbours.
            maximum, sums = terms // MIN_BLOCK_PARTIAL_SUM, sums // SUMS_PER_BLOCK
        segments = min(maximum, sums // outputs)
        return segments if segments >= MIN_WORTH_A_LAUNCH else 1
    if target.cache_elements is not None:
        read = sum(min(trip_count(node.loops), node.view.buffer.size) for node in kernel.loads)
        # The partial sums must stay small beside what is read.
        return min(maximum, read // target.cache_elements, read // (4 * outputs))
    return 1
