"""Defines a kernel, which stores values through views once for each value of its loops."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from engine.kernels import expr
from engine.kernels.buffer import Buffer, View
from engine.kernels.dtypes import Precision
from engine.kernels.expr import REDUCTIONS, Expr
from engine.kernels.index import Index, Loop, RowGroups, Time, grid, trip_count
from engine.kernels.lazy import lazy


@dataclass(frozen=True)
class Store:
    view: View
    value: Expr


@dataclass(frozen=True, eq=False)
class Kernel:
    """A kernel's iterations are independent, and each does all its loads before any of its stores.

    The first store has all the loops. On a GPU, another may have only the `rows`.
    """

    stores: tuple[Store, ...]
    label: str = ""  # the graph node that it came from
    time: Time | None = None  # neighbours that have the same one are the body of a loop
    library: Precision | None = None  # It is one call of a library, at this precision. Nothing fuses with it.

    @lazy
    def kind(self) -> Literal["contraction", "gather", "scatter", "map-reduce"]:
        if self.contraction is not None or self.library:
            return "contraction"
        if self.scatters or self.places:
            return "scatter"
        return "gather" if any(node.args for node in self.loads) else "map-reduce"

    @property
    def scatters(self) -> bool:
        """Returns whether the kernel's one store adds to what an earlier kernel wrote."""
        return self.stores[0].value.op == "scatter"

    @property
    def places(self) -> bool:
        return "place" in [store.value.op for store in self.stores]

    @property
    def loops(self) -> tuple[Loop, ...]:
        view, value = self.stores[0].view, self.stores[0].value
        return (*view.loops, *sorted(value.loops - set(view.loops))) if value.op == "place" else view.loops

    @property
    def row_groups(self) -> Loop | None:
        return next((loop for loop in self.loops if isinstance(loop, RowGroups)), None) if self.time else None

    @lazy
    def rows(self) -> tuple[Loop, ...]:
        """Returns the loops that the kernel's reductions vary with."""
        return tuple(loop for loop in self.loops if any(loop in node.loops for node in self.reductions))

    @lazy
    def columns(self) -> tuple[Loop, ...]:
        """Returns the loops along which a row's reductions are reused. A softmax also reduces over them."""
        return tuple(loop for loop in self.loops if loop not in self.rows)

    @property
    def reduces_columns(self) -> bool:
        return any(set(node.detail) == set(self.columns) for node in self.reductions)

    @property
    def is_across_rows(self) -> bool:
        """Returns whether neighbours in the largest view belong to different rows, as with channels-last."""
        return max(self.views, key=lambda view: trip_count(view.loops)).innermost in self.rows

    @property
    def values(self) -> list[Expr]:
        return [store.value for store in self.stores]

    @lazy
    def nodes(self) -> list[Expr]:
        return expr.walk(self.values)

    @lazy
    def loads(self) -> list[Expr]:
        return [node for node in self.nodes if node.op == "load"]

    @lazy
    def reductions(self) -> list[Expr]:
        """Returns the reductions, inner ones first. An inner one never varies with an outer one's loops."""
        return [node for node in self.nodes if node.op in REDUCTIONS]

    @lazy
    def contraction(self) -> Expr | None:
        return next((node for node in self.reductions if node.op == "dot"), None)

    @lazy
    def passes(self) -> list[list[Expr]]:
        """Returns the reductions in order, grouped where one run of their loops serves several."""
        if len(self.reductions) < 2:
            return [[node] for node in self.reductions]
        depth: dict[Expr, int] = {}
        for node in self.nodes:
            depth[node] = max((depth[arg] for arg in node.args), default=0) + (node.op in REDUCTIONS)
        groups: dict[object, list[Expr]] = {}
        for node in sorted(self.reductions, key=depth.__getitem__):
            groups.setdefault((depth[node], frozenset(node.detail)), []).append(node)
        return list(groups.values())

    @lazy
    def reads(self) -> tuple[Buffer, ...]:
        return tuple({node.detail.buffer: None for node in self.loads})

    @lazy
    def writes(self) -> tuple[Buffer, ...]:
        return tuple({store.view.buffer: None for store in self.stores})

    @lazy
    def buffers(self) -> tuple[Buffer, ...]:
        """Returns the kernel's buffers, in the order of the compiled function's arguments."""
        return tuple(dict.fromkeys(self.writes + self.reads))

    @property
    def views(self) -> list[View]:
        return [store.view for store in self.stores] + [node.detail for node in self.loads]

    @property
    def copied(self) -> View | None:
        """Returns the view that the kernel reads, if copying that is all it does."""
        return self.loads[0].view if len(self.stores) == len(self.nodes) == len(self.loads) == 1 else None

    @property
    def work(self) -> int:
        """Returns how often the kernel's innermost statement runs."""
        return trip_count(self.loops) * max((trip_count(node.detail) for node in self.reductions), default=1)

    def outermost_first(self, loops: Iterable[Loop]) -> list[Loop]:
        """Sorts loops by the size of their steps in memory. Stores count most, then the largest loads."""
        views = self.views[: len(self.stores)] + sorted(
            self.views[len(self.stores) :], key=lambda v: -trip_count(v.loops)
        )
        return sorted(loops, key=lambda loop: [-abs(view.address.step(loop)) for view in views])

    def with_stores(self, stores: Iterable[Store]) -> Kernel:
        return Kernel(tuple(stores), self.label, self.time, self.library)

    def rewrite(self, rule: Callable[[Expr], Expr]) -> Kernel:
        return self._with_values(expr.rewrite(self.values, rule))

    def replace(self, replacements: Mapping[Expr, Expr]) -> Kernel:
        return self._with_values(expr.rewrite(self.values, given=replacements)) if replacements else self

    def substitute(
        self, mapping: Mapping[Loop, Index], change: Callable[[View], View] | None = None
    ) -> Kernel:
        """Returns the kernel with its loops replaced. For views, any `change` takes the mapping's place."""
        change = change or (lambda view: view.substitute(mapping))
        views = [change(store.view) for store in self.stores]
        return self.with_stores(map(Store, views, expr.substitute(self.values, mapping, change)))

    def map_views(self, change: Callable[[View], View]) -> Kernel:
        return self.substitute({}, change)

    @property
    def signature(self) -> Hashable:
        """Returns a key that is equal for kernels that differ only in which buffers and loops they have."""
        numbers: dict[object, int] = {each: n for n, each in enumerate((*self.nodes, *self.buffers))}
        number = numbers.__getitem__
        return (
            *[(buffer.size, buffer.dtype) for buffer in self.buffers],
            *[(_plain(store.view, numbers), numbers[store.value]) for store in self.stores],
            *[
                (
                    node.op,
                    node.dtype,
                    node.detail is None or _plain(node.detail, numbers),
                    *map(number, node.args),
                )
                for node in self.nodes
            ],
        )

    def _with_values(self, values: Iterable[Expr]) -> Kernel:
        return self.with_stores(map(Store, [store.view for store in self.stores], values))


def _plain(detail: object, numbers: dict[object, int]) -> Hashable:
    """Returns a node's detail with numbers in place of buffers and loops."""
    if isinstance(detail, View):
        stride = detail.lookup_axis is not None and detail.lookup_stride
        return numbers[detail.buffer], _plain(detail.address, numbers), stride
    if isinstance(detail, Index):
        return detail.offset, *[(_plain(loop, numbers), step) for loop, step in detail.terms]
    if isinstance(detail, Loop):
        return numbers.setdefault(detail, len(numbers)), detail.size, type(detail).__name__
    return tuple([_plain(each, numbers) for each in detail]) if isinstance(detail, tuple) else repr(detail)


def copy_kernel(source: Buffer, destination: Buffer, label: str, time: Time | None = None) -> Kernel:
    index = grid(source.shape)
    return Kernel((Store(View(destination, index), expr.load(source, index)),), label, time=time)
