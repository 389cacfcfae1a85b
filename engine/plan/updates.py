"""Moves the updates of weights and other state to the end of a plan, where one launch can do them all."""

from collections.abc import Mapping, Sequence

from engine.kernels import expr
from engine.kernels.buffer import Buffer, scratch_view
from engine.kernels.kernel import Kernel, Store
from engine.plan.fusion import drop_unused, fuse


def defer_updates(kernels: Sequence[Kernel], results: Mapping[Buffer, Buffer]) -> list[Kernel]:
    states = {value: state for state, value in results.items()}
    early: list[Kernel] = []
    late: list[Kernel] = []
    needed_early: set[Buffer] = set()
    for kernel in reversed(kernels):
        updates = [
            store
            for store in kernel.stores
            if states.get(store.view.buffer) in kernel.reads and store.view.buffer not in needed_early
        ]
        if kernel.time or kernel.library or not updates:
            early.append(kernel)
            needed_early.update(kernel.reads)
            continue
        kept = [store for store in kernel.stores if store not in updates]
        kept += [
            Store(scratch_view(kernel.outermost_first(kernel.loops), node.dtype, kernel.label), node)
            for node in kernel.reductions
            if node not in (store.value for store in kept)
        ]
        saved = {store.value: expr.load_view(store.view) for store in kept}
        late.append(kernel.with_stores(updates).replace(saved))
        if kept:
            early.append(kernel.with_stores(kept))
            needed_early.update(early[-1].reads)
    return drop_unused([*reversed(early), *fuse(late[::-1], states)], states)
