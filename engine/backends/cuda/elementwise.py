"""Writes a kernel that has no reduction. A large one moves aligned neighbours four at a time."""

from engine.backends.cuda.writer import THREADS, TYPES, Known, Writer
from engine.kernels.buffer import View
from engine.kernels.expr import Expr
from engine.kernels.index import Loop, trip_count
from engine.kernels.kernel import Kernel

LANES = 4  # elements of a thread, which make 16 bytes of float32


def write_map(writer: Writer, threads_wanted: int) -> int:
    """Writes an elementwise kernel, loads first: the compiler cannot tell that an update in place is safe."""
    kernel = writer.kernel
    loops, outputs = kernel.outermost_first(kernel.loops), trip_count(kernel.loops)
    # A small map is bound by latency, and is better off with a thread for each element.
    if loops and outputs * LANES >= threads_wanted and _has_vectors(kernel, loops[-1]):
        return _write_vectors(writer, loops)
    each, guarded = LANES if outputs >= threads_wanted * LANES else 1, []
    for number in range(each):
        with writer.scope():
            is_inside = writer.take_output(loops, THREADS * each, f"threadIdx.x + {number * THREADS}")
            guarded.append((is_inside, writer.stores()))
    for is_inside, stores in guarded:
        with writer.block(f"if ({is_inside})"):
            writer.lines(stores)
    return -(-outputs // (THREADS * each))


def _has_vectors(kernel: Kernel, inner: Loop) -> bool:
    return inner.size % LANES == 0 and all(_is_vector(store.view, inner) for store in kernel.stores)


def _is_vector(view: View, inner: Loop, picked: Expr | None = None) -> bool:
    """Returns whether a view can move as aligned vectors. Every buffer starts on a multiple of 256 bytes."""
    if view.lookup_axis is not None and (
        picked is None or inner in picked.loops or view.lookup_stride % LANES
    ):
        return False
    others = [step for loop, step in view.address.terms if loop is not inner]
    return view.address.step(inner) == 1 and not any(each % LANES for each in (view.address.offset, *others))


def _write_vectors(writer: Writer, loops: list[Loop]) -> int:
    kernel, inner, vectors = writer.kernel, loops[-1], Loop(loops[-1].size // LANES)
    is_inside = writer.take_output([*loops[:-1], vectors], THREADS, "threadIdx.x")
    first = writer.known[inner] = writer.let(writer.index_type, f"{writer.known[vectors]} * {LANES}")
    for node in (node for node in kernel.nodes if inner not in node.loops):
        writer.value(node)
    loaded = {}
    for node in (node for node in kernel.loads if _is_vector(node.view, inner, *node.args)):
        element, type_ = writer.element(node.view, *map(writer.value, node.args)), _vector_type(node.view)
        loaded[node] = writer.let(type_, f"*(const {type_}*)&{element}")
    lanes = []
    for lane in range(LANES):
        known: Known = {node: f"{vector}.lanes[{lane}]" for node, vector in loaded.items()}
        with writer.scope({inner: f"({first} + {lane})", **known}):
            lanes.append([writer.value(value) for value in kernel.values])
    with writer.block(f"if ({is_inside})"):
        for store, *values in zip(kernel.stores, *lanes, strict=True):
            type_ = _vector_type(store.view)
            writer.line(f"*({type_}*)&{writer.element(store.view)} = {type_}{{{{{', '.join(values)}}}}};")
    return -(-trip_count(loops) // (THREADS * LANES))


def _vector_type(view: View) -> str:
    return f"Vector<{TYPES[view.buffer.dtype]}, {LANES}>"
