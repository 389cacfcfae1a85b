"""Cuts long reductions into pieces, for the caches and so that many threads can share them."""

from collections.abc import Sequence

from engine.kernels import expr
from engine.kernels.buffer import Buffer, View, row_major
from engine.kernels.expr import Expr
from engine.kernels.index import Index, Loop, over, trip_count
from engine.kernels.kernel import Kernel, Store
from engine.kernels.plan import Target

SHORTEST_PIECE = 128  # terms; below this the partial sums cost more than they save
SHORTEST_SHARED_PIECE = 512  # where several threads of a GPU share each sum
FEWEST_WORTH_A_LAUNCH = 4  # pieces


def split_reductions(kernels: Sequence[Kernel], target: Target) -> list[Kernel]:
    return [part for kernel in kernels for part in _split(kernel, target)]


def _split(kernel: Kernel, target: Target) -> list[Kernel]:
    if len(kernel.passes) != 1 or kernel.scatters or kernel.library:
        return [kernel]
    cut = _outermost(kernel)
    pieces = min(_pieces_wanted(kernel, target), cut.size)
    if pieces < 2:
        return [kernel]
    length = -(-cut.size // pieces)
    # A similar length that divides the loop saves a kernel for the remainder, which few threads could share.
    similar = [*range(length, length // 2, -1), *range(length + 1, min(2 * length, cut.size))]
    length = next((even for even in similar if cut.size % even == 0), length)
    whole, rest = divmod(cut.size, length)
    outputs = kernel.outermost_first(kernel.loops)
    shape = (whole + bool(rest), *(loop.size for loop in outputs))
    partials = {
        node: Buffer(shape, node.dtype, row_major(len(shape)), kernel.label) for node in kernel.reductions
    }

    def view(node: Expr, piece: Index) -> View:
        return View(partials[node], (piece, *(loop.index for loop in outputs)))

    def part(piece: Index, terms: int) -> Kernel:
        inner = over(terms)
        stores = []
        for node in kernel.reductions:
            args = expr.substitute(node.args, {cut: piece * length + inner})
            indices = [inner if loop is cut else loop.index for loop in node.detail]
            stores.append(Store(view(node, piece), expr.reduce_like(node, args, indices)))
        return kernel.with_stores(stores)

    each = over(shape[0])
    totals = {
        node: expr.reduce("sum" if node.op == "dot" else node.op, expr.load_view(view(node, each)), [each])
        for node in kernel.reductions
    }
    tail = [part(Index(offset=whole), rest)] if rest else []
    return [part(over(whole), length), *tail, kernel.replace(totals)]


def _outermost(kernel: Kernel) -> Loop:
    """The reduced loop that takes the largest steps through memory: the batch, where there is one."""
    addresses = [node.view.address for node in kernel.loads]
    loops: tuple[Loop, ...] = kernel.reductions[0].detail
    return max(loops, key=lambda loop: max((abs(address.step(loop)) for address in addresses), default=0))


def _pieces_wanted(kernel: Kernel, target: Target) -> int:
    outputs, terms = trip_count(kernel.loops), trip_count(kernel.reductions[0].detail)
    most = terms // SHORTEST_PIECE
    if target.parallel_sums is not None:
        most = most if kernel.contraction is not None else terms // SHORTEST_SHARED_PIECE
        pieces = min(most, target.parallel_sums // outputs)
        return pieces if pieces >= FEWEST_WORTH_A_LAUNCH else 1
    if target.piece_elements is not None:
        read = sum(min(trip_count(node.loops), node.view.buffer.size) for node in kernel.loads)
        # The partial sums must stay small beside what is read.
        return min(most, read // target.piece_elements, read // (4 * outputs))
    return 1
