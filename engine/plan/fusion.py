"""Joins neighbouring kernels, so that values between them never reach memory."""

from collections.abc import Callable, Collection, Sequence

from engine.kernels import expr
from engine.kernels.buffer import Buffer, View
from engine.kernels.expr import COSTLY, Expr
from engine.kernels.index import Index, Loop, trip_count
from engine.kernels.kernel import Kernel, Store
from engine.plan.sequence import KernelSequence

MAX_NODES = 96  # in one kernel; it bounds compile time and register pressure
CHEAP_STEPS = 6  # a value this simple is computed again wherever it is used


def fuse(kernels: Sequence[Kernel], kept: Collection[Buffer], *, is_gpu: bool = False) -> list[Kernel]:
    """Returns the fused kernels. `kept` buffers must exist afterwards, and all others may disappear."""
    kernels = _scalars_first(drop_unused(kernels, kept))
    kernels = _Fusion(kernels).inline_maps(kept, is_gpu)
    kernels = _Fusion(kernels).join_reductions()
    # A kernel that has taken another in may now fit into a third.
    while len(joined := _Fusion(kernels).attach_epilogues()) < len(kernels):
        kernels = joined
    return drop_unused(kernels, kept)


def drop_unused(kernels: Sequence[Kernel], kept: Collection[Buffer]) -> list[Kernel]:
    needed = set(kept)
    while True:
        count, result = len(needed), _needed_for(kernels, needed)
        # In a loop, a kernel may need what a later one wrote the time before.
        if len(needed) == count or not any(kernel.time for kernel in kernels):
            return result


def _needed_for(kernels: Sequence[Kernel], needed: set[Buffer]) -> list[Kernel]:
    """Returns the kernels that the `needed` buffers depend on, and adds what they read to that set."""
    result = []
    for kernel in reversed(kernels):
        if stores := [store for store in kernel.stores if store.view.buffer in needed]:
            is_whole = kernel.library or len(stores) == len(kernel.stores)
            result.append(kernel if is_whole else kernel.with_stores(stores))
            needed.update(result[-1].reads)
    return result[::-1]


def _scalars_first(kernels: Sequence[Kernel]) -> list[Kernel]:
    """Moves scalars such as a step size first, so they are ready for any kernel that absorbs their users."""
    early, late = [], []
    ready: set[Buffer] = set()
    for kernel in kernels:
        is_scalar = all(buffer.size == 1 for buffer in kernel.writes) and not kernel.reductions
        if (
            is_scalar
            and not kernel.time
            and all(buffer.external or buffer in ready for buffer in kernel.reads)
        ):
            early.append(kernel)
            ready.update(kernel.writes)
        else:
            late.append(kernel)
    return early + late


class _Fusion(KernelSequence):
    def inline_maps(self, kept: Collection[Buffer], is_gpu: bool) -> list[Kernel]:
        """Replaces the loads of an elementwise result by its formula."""
        for place in sorted(self.kernels):
            producer = self.kernels[place]
            store = producer.stores[0]
            buffer = store.view.buffer
            if producer.reductions or len(producer.stores) > 1 or not store.view.is_whole or buffer in kept:
                continue
            if len(self.writers[buffer]) > 1:
                continue  # a scatter adds to it
            if any(self.kernels[other].library for other in (place, *self.readers[buffer])):
                continue
            consumers = {other: self.kernels[other] for other in sorted(self.readers[buffer])}
            if _worth_inlining(producer, list(consumers.values()), self._is_cheap, is_gpu):
                self.remove(place)
                for other, consumer in consumers.items():
                    formulas = {use: _read_through(store, use.view) for use in _loads_of(consumer, buffer)}
                    self.put(other, consumer.replace(formulas))
        return self.in_order()

    def join_reductions(self) -> list[Kernel]:
        """Takes several sums of one large value in a single pass over it."""
        for place in sorted(self.kernels):
            kernel = self.kernels[place]
            if not _is_plain_reduction(kernel):
                continue
            ready = self.last_writer(kernel.reads, place)
            # Not what it only broadcasts, such as a scale, which thousands of other sums may read too.
            reduced = kernel.reductions[0].detail
            summed = [node.view.buffer for node in kernel.loads if node.loops.issuperset(reduced)]
            earlier = {other for buffer in summed for other in self.readers[buffer] if ready < other < place}
            for other in sorted(earlier):
                if (joined := _join(self.kernels[other], kernel)) is not None:
                    self.remove(place)
                    self.put(other, joined)
                    break
        return self.in_order()

    def attach_epilogues(self) -> list[Kernel]:
        """Runs an elementwise kernel inside the kernels that produce its last input."""
        for place in sorted(self.kernels):
            consumer = self.kernels[place]
            if consumer.reductions or consumer.library or consumer.copied is not None:
                continue
            last = self.last_writer(consumer.reads, place)
            for node in consumer.loads:
                if last in self.writers[node.view.buffer] and self._attach(place, node.view):
                    break
        return self.in_order()

    def _attach(self, place: int, through: View) -> bool:
        consumer, buffer = self.kernels[place], through.buffer
        if not through.is_whole or set(through.loops) != set(consumer.loops):
            return False
        if any(store.view.innermost is not through.innermost for store in consumer.stores):
            return False
        hosts = self.writers[buffer].copy()
        kernels = [self.kernels[host] for host in hosts]
        if any(host.time is not consumer.time or host.scatters or host.library for host in kernels):
            return False
        if self.last_writer([b for b in consumer.reads if self.writers[b] != hosts], place) >= min(hosts):
            return False
        fused = {host: _with_epilogue(self.kernels[host], consumer, through) for host in sorted(hosts)}
        if not all(fused.values()):
            return False
        self.remove(place)
        for host, kernel in fused.items():
            assert kernel is not None
            self.put(host, kernel)
        return True

    def _is_cheap(self, producer: Kernel) -> bool:
        """Returns whether recomputing a value costs no more than reading it back, and keeps no more alive."""
        steps = [node for node in producer.nodes if node.args]
        large = [node.view.buffer for node in producer.loads if len(node.loops) == len(producer.loops)]
        if len(steps) > CHEAP_STEPS or any(node.op in COSTLY for node in steps) or len(large) > 1:
            return False
        return all(buffer.external or len(self.readers[buffer]) > 1 for buffer in large)


def _read_through(store: Store, view: View) -> Expr:
    """Returns the formula of the element that another view picks of a whole store."""
    if view.index == store.view.index:
        return store.value
    return expr.substitute([store.value], store.view.onto(view))[0]


def _loads_of(kernel: Kernel, buffer: Buffer) -> list[Expr]:
    return [node for node in kernel.loads if node.detail.buffer is buffer]


def _worth_inlining(
    producer: Kernel, consumers: Sequence[Kernel], is_cheap: Callable[[Kernel], bool], is_gpu: bool
) -> bool:
    view = producer.stores[0].view
    uses = [(consumer, use) for consumer in consumers for use in _loads_of(consumer, view.buffer)]
    if any(use.args for _, use in uses):
        return False
    multiplied = any(user.contraction is not None and use in user.contraction.args for user, use in uses)

    def runs(user: Kernel, use: Expr) -> int:
        times = user.time.size if user.time and user.time is not producer.time else 1
        return times * trip_count(use.loops | set(user.loops))

    repeated = any(runs(user, use) > view.buffer.size for user, use in uses)
    if (source := producer.copied) is not None:
        turns = view.innermost in source.loops and source.innermost is not view.innermost
        crowded = any(len(user.nodes) > MAX_NODES for user in consumers)
        return not (turns and (multiplied or repeated or crowded))
    if multiplied or any(len(user.nodes) + len(producer.nodes) > MAX_NODES for user in consumers):
        return False
    if len(producer.nodes) == 1 or [node.op for node in producer.nodes] == ["load", "widen"]:
        return True
    if is_gpu and repeated and producer.time and not any(node.op in COSTLY for node in producer.nodes):
        return True  # A step's mask, say, would cost a launch in each turn.
    return not repeated and (len(uses) == 1 or is_cheap(producer))


def _is_plain_reduction(kernel: Kernel) -> bool:
    return len(kernel.passes) == 1 and kernel.kind in ("map-reduce", "gather")


def _join(first: Kernel, second: Kernel) -> Kernel | None:
    if first.time is not second.time:
        return None
    if not _is_plain_reduction(first) or len(first.nodes) + len(second.nodes) > MAX_NODES:
        return None
    for own in second.loads:
        for other in _loads_of(first, own.view.buffer):
            if own.view.is_whole and other.view.is_whole:
                mapping = own.view.onto(other.view)
                if _maps(mapping, second.loops, first.loops) and _maps(
                    mapping, second.reductions[0].detail, first.reductions[0].detail
                ):
                    return first.with_stores(first.stores + second.substitute(mapping).stores)
    return None


def _maps(mapping: dict[Loop, Index], loops: Sequence[Loop], others: Sequence[Loop]) -> bool:
    return {mapping.get(loop) for loop in loops} == {loop.index for loop in others}


def _with_epilogue(host: Kernel, consumer: Kernel, through: View) -> Kernel | None:
    stored = {expr.load_view(store.view): store.value for store in host.stores}
    stores = list(host.stores)
    for store in host.stores:
        if store.view.buffer is through.buffer:
            moved = consumer.substitute(through.onto(store.view))
            if any(node.view.buffer in host.writes and node not in stored for node in moved.loads):
                return None  # it needs an element that another iteration computes
            stores += moved.replace(stored).stores
    fused = host.with_stores(stores)
    return fused if len(fused.nodes) <= MAX_NODES else None
