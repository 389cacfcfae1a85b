"""The graph that ops add their nodes to, and the scopes that are open on it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

import numpy.typing as npt

from engine.core.evaluate import evaluate_node, run_serially
from engine.core.op import Op, Placeholder, listed
from engine.core.tensor import Node, Tensor
from engine.core.variable import Variable, filled
from engine.errors import EngineError
from engine.kernels.dtypes import INT64


@dataclass(frozen=True)
class _Scopes:
    name: str = ""
    outside_layers: str | None = None  # the name scope in which the outermost layer was called
    device: str = ""
    controls: tuple[Node, ...] = ()


# Context variables, so that each thread and task has its own.
_default: ContextVar[Graph | None] = ContextVar("default_graph", default=None)
_scopes: ContextVar[Mapping[Graph, _Scopes] | None] = ContextVar("graph_scopes", default=None)


class Graph:
    def __init__(self, seed: int = 0) -> None:
        self.nodes: dict[str, Node] = {}
        self._next_suffix: dict[str, int] = {}
        self._eager = False
        # Random nodes are a function of these two and of their own names.
        self.seed = Variable((), INT64, initializer=filled(seed % 2**63), name="seed")
        self.step = Variable((), INT64, name="step")

    @contextmanager
    def as_default(self) -> Iterator[Graph]:
        token = _default.set(self)
        try:
            yield self
        finally:
            _default.reset(token)

    def name_scope(self, name: str) -> AbstractContextManager[None]:
        return self._within(name=self._scoped(name))

    def absolute_name_scope(self, name: str) -> AbstractContextManager[None]:
        return self._within(name=name)

    def layer_scope(self, path: str) -> AbstractContextManager[None]:
        """A layer's path is whole already, so it replaces that of the layer around it."""
        outside = self._open.outside_layers if self._open.outside_layers is not None else self._open.name
        return self._within(name="/".join(filter(None, (outside, path))), outside_layers=outside)

    def device(self, name: str) -> AbstractContextManager[None]:
        return self._within(device=name)

    def control_dependencies(self, before: Iterable[Tensor | Node]) -> AbstractContextManager[None]:
        nodes = [item if isinstance(item, Node) else item.node for item in before]
        return self._within(controls=(*self._open.controls, *(node for node in nodes if node is not None)))

    def executing_eagerly(self) -> bool:
        return self._eager

    def get_node(self, name: str) -> Node | None:
        return self.nodes.get(name)

    def unique_name(self, name: str) -> str:
        """The name that a node asking for `name` would get now."""
        wanted = self._scoped(name)
        suffix = self._next_suffix.get(wanted, 0)
        while (candidate := f"{wanted}_{suffix}" if suffix else wanted) in self.nodes:
            suffix += 1
            self._next_suffix[wanted] = suffix
        return candidate

    def add(self, op: Op, inputs: Sequence[Tensor], name: str | None = None) -> Node:
        """The one place through which every op passes."""
        if self._eager and isinstance(op, Placeholder):
            raise EngineError("Eager mode has no placeholders. Make one inside `Graph().as_default()`.")
        specs = listed(op.infer(*(tensor.spec for tensor in inputs)))
        node = Node(self, self.unique_name(name or op.name), op, inputs, specs)
        node.device = self._open.device
        if self._eager:
            node.values = evaluate_node(node, [tensor.numpy() for tensor in inputs])
        else:
            node.control_inputs = self._open.controls
        self._record(node)
        return node

    def run(
        self, fetches: Tensor | Sequence[Tensor], feeds: Mapping[Tensor, npt.ArrayLike] | None = None
    ) -> Any:
        """Evaluates node by node. Gives an array, or a list of them for a list."""
        values = run_serially([fetches] if isinstance(fetches, Tensor) else fetches, feeds or {})
        self.step.set_value(self.step.numpy() + 1)
        return values[0] if isinstance(fetches, Tensor) else values

    def _record(self, node: Node) -> None:
        self.nodes[node.name] = node

    def _scoped(self, name: str) -> str:
        return f"{self._open.name}/{name}" if self._open.name else name

    @property
    def _open(self) -> _Scopes:
        return (_scopes.get() or {}).get(self) or _Scopes()

    @contextmanager
    def _within(self, **changes: Any) -> Iterator[None]:
        token = _scopes.set({**(_scopes.get() or {}), self: replace(self._open, **changes)})
        try:
            yield
        finally:
            _scopes.reset(token)


class ImplicitGraph(Graph):
    """The default outside any `as_default`: it is eager and keeps no nodes."""

    def __init__(self) -> None:
        super().__init__()
        self._eager = True

    def _record(self, node: Node) -> None:
        pass


def get_default_graph() -> Graph:
    graph = _default.get()
    if graph is None:
        graph = ImplicitGraph()
        _default.set(graph)
    return graph
