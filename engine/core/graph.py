"""Defines the graph that ops add their nodes to, and the scopes that are open on it."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import numpy.typing as npt

from engine.core.evaluate import evaluate_node, run_serially
from engine.core.op import Const, Op, Placeholder, VariableV2, listed
from engine.core.tensor import Node, Tensor
from engine.core.variable import Initializer, Variable, filled, glorot
from engine.errors import EngineError, show_shape
from engine.kernels.dtypes import FLOAT32, INT64, as_dtype

Start = Initializer | npt.ArrayLike  # a value, or a function from a shape and a NumPy generator to one


class Share(NamedTuple):
    """A share is the rows of a batch that one replica takes, or takes at once."""

    first: int
    rows: int
    whole: int


@dataclass(frozen=True)
class _Scopes:
    name: str = ""
    outside_layers: str | None = None  # the name scope in which the outermost layer was called
    variables: str = ""
    reuse: bool = False
    initializer: Start | None = None
    device: str = ""
    controls: tuple[Node, ...] = ()


# Context variables, so that each thread and task has its own.
_default: ContextVar[Graph | None] = ContextVar("default_graph", default=None)
_scopes: ContextVar[Mapping[Graph, _Scopes] | None] = ContextVar("graph_scopes", default=None)
_OUTERMOST = _Scopes()


class TextFormat(Protocol):
    """Turns a graph into text and back."""

    def write(self, graph: Graph) -> str: ...

    def read(self, text: str) -> Graph: ...


class Graph:
    text_format: ClassVar[TextFormat]  # Formats lie above the core, so `engine/__init__.py` supplies it.

    def __init__(self, seed: int = 0) -> None:
        self._eager = False
        self.reset()
        self.seed.set_value(seed % 2**63)

    def reset(self) -> None:
        """Forgets the graph's nodes, collections, name counters and seed."""
        self.nodes: dict[str, Node] = {}
        self.constants: dict[str, Tensor] = {}
        self._variables: dict[str, Variable] = {}
        self._collections: dict[str, list[Any]] = {}
        self._next_suffix: dict[str, int] = {}
        # Random nodes are a function of these two and of their own names.
        self.seed = Variable((), INT64, name="random_seed")
        self.step = Variable((), INT64, name="random_step")
        self.share: Share | None = None
        self.share_offset: Tensor | None = None  # the rows of earlier micro-batches, added to its first
        """A replica sets this, so that its rows draw the numbers that they would in the whole batch."""

    # Scopes

    @contextmanager
    def as_default(self) -> Iterator[Graph]:
        token = _default.set(self)
        try:
            yield self
        finally:
            _default.reset(token)

    def name_scope(self, name: str) -> AbstractContextManager[None]:
        return self._within(name=_join(self._open.name, name))

    def absolute_name_scope(self, name: str) -> AbstractContextManager[None]:
        return self._within(name=name)

    def layer_scope(self, path: str) -> AbstractContextManager[None]:
        """Opens a name scope for a layer's whole path, which replaces that of the layer around it."""
        outside = self._open.outside_layers if self._open.outside_layers is not None else self._open.name
        return self._within(name=_join(outside, path), outside_layers=outside)

    def variable_scope(
        self, name: str, reuse: bool = False, initializer: Start | None = None
    ) -> AbstractContextManager[None]:
        """Opens a variable scope, which is also a name scope.

        Inner ones inherit `reuse` and the initializer.
        """
        outer = self._open
        return self._within(
            name=_join(outer.name, name),
            variables=_join(outer.variables, name),
            reuse=reuse or outer.reuse,
            initializer=outer.initializer if initializer is None else initializer,
        )

    def device(self, name: str) -> AbstractContextManager[None]:
        return self._within(device=name)

    def control_dependencies(self, before: Iterable[Tensor | Node]) -> AbstractContextManager[None]:
        nodes = [item if isinstance(item, Node) else item.node for item in before]
        waiting = (node for node in nodes if node is not None and node.graph is self)
        return self._within(controls=tuple(dict.fromkeys([*self._open.controls, *waiting])))

    @property
    def _open(self) -> _Scopes:
        return (_scopes.get() or {}).get(self) or _OUTERMOST

    @contextmanager
    def _within(self, **changes: Any) -> Iterator[None]:
        token = _scopes.set({**(_scopes.get() or {}), self: replace(self._open, **changes)})
        try:
            yield
        finally:
            _scopes.reset(token)

    # Eager mode

    def enable_eager_execution(self) -> None:
        self._eager = True

    def disable_eager_execution(self) -> None:
        self._eager = False

    def executing_eagerly(self) -> bool:
        return self._eager

    # Nodes

    def get_node(self, name: str) -> Node | None:
        return self.nodes.get(name)

    def get_tensor_by_name(self, name: str) -> Tensor:
        """Returns a node's first output by its name, or output k for `name:k`."""
        base, _, index = name.partition(":")
        node = self.nodes.get(base)
        if node is None or not (index or "0").isdecimal() or int(index or 0) >= len(node.specs):
            raise KeyError(f"The graph has no tensor `{name}`.")
        return node.output(int(index or 0))

    def unique_name(self, name: str) -> str:
        """Returns the name that a node asking for `name` would get now."""
        wanted = _join(self._open.name, name)
        suffix = self._next_suffix.get(wanted, 0)
        while (candidate := f"{wanted}_{suffix}" if suffix else wanted) in self.nodes:
            suffix += 1
            self._next_suffix[wanted] = suffix
        return candidate

    def add(self, op: Op, inputs: Sequence[Tensor], name: str | None = None) -> Node:
        """Adds a node for an op, and runs it in eager mode. Every op passes through here."""
        if self._eager and isinstance(op, Placeholder):
            raise EngineError("Eager mode has no placeholders. Make one inside `Graph().as_default()`.")
        if name is not None and (":" in name or name.startswith("^")):
            raise EngineError(f"A node cannot be named {name!r}: `:` and a leading `^` belong to references.")
        if all(tensor.is_initialized or isinstance(tensor, Variable) for tensor in inputs):
            specs = listed(op.infer(*(tensor.spec for tensor in inputs)))
        else:
            specs = [None] * op.output_count
        node = Node(self, self.unique_name(name or op.name), op, inputs, specs)
        node.device = self._open.device
        if not self._eager:
            node.control_inputs = self._open.controls
        elif not isinstance(op, VariableV2):
            node.values = evaluate_node(node, [tensor.numpy() for tensor in inputs])
        self._record(node)
        return node

    def _record(self, node: Node) -> None:
        self.nodes[node.name] = node
        if isinstance(node.op, Const):
            self.constants[node.name] = node.output()

    # Variables and collections

    def variable(
        self,
        name: str,
        shape: Sequence[int] | None = None,
        trainable: bool = True,
        collections: Iterable[str] = (),
        *,
        dtype: npt.DTypeLike = FLOAT32,
        initializer: Start | None = None,
    ) -> Variable:
        """Makes a variable or, in a scope that reuses, finds it. By default it starts Glorot-uniform."""
        path = _join(self._open.variables, name)
        if self._open.reuse or path in self._variables:
            return self._reused(path, shape)
        if shape is None or any(size is None or size < 1 for size in shape):
            raise EngineError(f"The variable `{path}` needs a shape that is wholly known, not {shape}.")
        given = self._open.initializer if initializer is None else initializer
        start = glorot if given is None else given if callable(given) else filled(given)
        key = [int(self.seed.numpy()), zlib.crc32(path.encode())]
        with self._within(name="", controls=()):
            node = self.add(VariableV2(tuple(shape), as_dtype(dtype)), [], path)
        variable = self._variables[path] = Variable(shape, dtype, name=node.name, trainable=trainable)
        variable.initializer = lambda shape, _: start(shape, np.random.default_rng(key))
        node.adopt(variable)
        for collection in dict.fromkeys(["variables", *["trainable_variables"] * trainable, *collections]):
            self.add_to_collection(collection, variable)
        return variable

    def _reused(self, path: str, shape: Sequence[int] | None) -> Variable:
        if path not in self._variables:
            raise EngineError(f"There is no variable `{path}` to reuse.")
        variable = self._variables[path]
        if not self._open.reuse:
            raise EngineError(
                f"The variable `{path}` exists. To share it, open `variable_scope(..., reuse=True)`."
            )
        if shape is not None and tuple(shape) != variable.shape:
            raise EngineError(
                f"`{path}` is {show_shape(variable.shape)}, and cannot be reused as {show_shape(shape)}."
            )
        return variable

    def add_to_collection(self, name: str, value: Any) -> None:
        self._collections.setdefault(name, []).append(value)

    def get_collection(self, name: str) -> list[Any]:
        return list(self._collections.get(name, ()))

    # Running and saving

    def run(
        self,
        fetches: Tensor | Node | str | Sequence[Tensor | Node | str],
        feeds: Mapping[Any, npt.ArrayLike] | None = None,
    ) -> Any:
        """Evaluates node by node. Gives an array, or a list for a list. Names may stand for tensors."""

        def find(item: Any) -> Any:
            if isinstance(item, str) and item in self.nodes and not self.nodes[item].specs:
                return self.nodes[item]
            return self.get_tensor_by_name(item) if isinstance(item, str) else item

        is_one = isinstance(fetches, Tensor | Node | str)
        wanted: Any = [fetches] if is_one else fetches
        values = run_serially(
            [*map(find, wanted)], {find(key): value for key, value in (feeds or {}).items()}
        )
        self.step.set_value(self.step.numpy() + 1)
        return values[0] if is_one else values

    def as_graph_def(self) -> str:
        """Returns TensorFlow's GraphDef text, with the variables' current values."""
        return Graph.text_format.write(self)

    @staticmethod
    def parse_from_string(text: str) -> Graph:
        return Graph.text_format.read(text)


class ImplicitGraph(Graph):
    """This graph is the default outside any `as_default`. It is eager, and while it is, it keeps no nodes."""

    def __init__(self) -> None:
        super().__init__()
        self._eager = True

    def _record(self, node: Node) -> None:
        if self._eager:
            node.keep_history_while_needed()
        else:
            super()._record(node)


def get_default_graph() -> Graph:
    graph = _default.get()
    if graph is None:
        graph = ImplicitGraph()
        _default.set(graph)
    return graph


def _join(scope: str, name: str) -> str:
    return "/".join(filter(None, (scope, name)))
