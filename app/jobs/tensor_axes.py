"""Finds the axes of a network's tensors that an Input's values, tokens or an output's classes index."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from app.learning.recipe import Recipe
from engine.core.graph import Graph
from engine.core.shape import Reshape as ReshapeOp
from engine.core.shape import Transpose
from engine.core.tensor import BATCH, Node
from engine.core.variable import Variable
from engine.document import setup
from engine.layers.convolution import ConvTranspose, Filters
from engine.layers.dense import Linear
from engine.layers.dropout import Dropout
from engine.layers.layer import Layer
from engine.layers.lora import adapters_in
from engine.layers.network import Chain, Link, Network
from engine.layers.shape import Flatten, Reshape
from engine.ops.indexing import Gather
from engine.ops.slicing import Concat


class Span(NamedTuple):
    """A span says where along a tensor's axis a run of such indices begins."""

    tensor: str
    axis: int
    start: int = 0


def input_spans(graph: Any, recipe: Recipe, network: Network, inputs: Collection[str]) -> list[Span] | None:
    """Returns the spans that go by the last axis of some alike Inputs, or None if that cannot be told.

    They are those that grow when the Inputs are given one more value.
    """
    shape = recipe.input_shapes[next(iter(inputs))]
    width, shapes = shape[-1], recipe.input_shapes | dict.fromkeys(inputs, (*shape[:-1], shape[-1] + 1))
    wider = setup(_unshaped(graph, inputs), recipe.args, replace(recipe, input_shapes=shapes).binding).network
    if wider is None:
        return None
    grown = [
        pair for pair in zip(_nodes(network), _nodes(wider), strict=False) if pair[0].specs != pair[1].specs
    ]
    is_transposed = any(isinstance(node.op, Transpose) and node.inputs[0].node for node, _ in grown)
    if any(_is_flattened_by_column(*pair) for pair in grown):
        return None
    spans, others = [], wider.named_states()
    for name, state in network.named_states().items():
        for axis, (size, larger) in enumerate(zip(state.shape, others[name].shape, strict=True)):
            if size == (larger - size) * width and (size == width or not is_transposed):
                starts: Collection[int] = range(0, size, width)  # Several, where a window is flattened.
            else:
                starts = _joined_starts(grown, size, width) if larger != size else ()
            if len(starts) != larger - size:
                return None
            spans += [Span(name, axis, start) for start in starts]
    return spans


def _is_flattened_by_column(node: Node, wider: Node) -> bool:
    """Returns whether a reshape lays out a vector for each value, which gives each a run of indices."""
    if not isinstance(node.op, ReshapeOp) or node.inputs[0].node is None:
        return False
    shape, other = node.inputs[0].shape, wider.inputs[0].shape
    return node.output().ndim < len(shape) and shape[-1] == other[-1] > 1


def _unshaped(graph: Any, inputs: Collection[str]) -> Any:
    def freed(layer: dict[str, Any]) -> dict[str, Any]:
        return layer | {
            "config": {key: value for key, value in layer.get("config", {}).items() if key != "shape"}
        }

    return graph | {"layers": [freed(each) if each["name"] in inputs else each for each in graph["layers"]]}


def _joined_starts(grown: list[tuple[Node, Node]], size: int, width: int) -> list[int]:
    """Returns where the growing parts begin in a concatenation of this size."""
    for node, other in grown:
        if isinstance(node.op, Concat) and node.output().shape[node.op.axis] == size:
            sizes, larger = ([part.shape[node.op.axis] for part in each.inputs] for each in (node, other))
            pairs = enumerate(zip(sizes, larger, strict=True))
            return [sum(sizes[:place]) for place, pair in pairs if pair == (width, width + 1)]
    return []


def embeddings(network: Network) -> dict[str, list[str]]:
    """Returns for each Input of int64 the tables whose rows its tokens pick."""
    tables: dict[str, list[str]] = {
        name: [] for name, port in network.inputs.items() if port.dtype == "int64"
    }
    names = {state: name for name, state in network.named_states().items()}
    origins: dict[Node | None, set[str]] = {}
    for node in _nodes(network) if tables else ():
        given = [origins.get(each.node, set()) for each in node.inputs]
        if isinstance(node.op, Gather) and isinstance(table := node.inputs[0], Variable) and table in names:
            for name in given[1]:
                tables[name].append(names[table])
        else:
            origins[node] = ({node.name} & tables.keys()).union(*given)
    return tables


def _nodes(network: Network) -> list[Node]:
    with Graph().as_default() as graph:
        network(*network.placeholders(BATCH))
    return list(graph.nodes.values())


@dataclass(frozen=True)
class HeadWeights:
    spans: list[Span]
    is_linear: bool
    """A head is linear if negating its tensors negates its scores."""


def head_of(network: Network, output: str, size: int) -> HeadWeights | None:
    """Returns what gives an output's `size` scores, or None if no layer has a row of weights for each."""
    layer, _, index = output.partition(":")
    layers = list(_back_to_projections(network, Link(layer, int(index or 0))))
    names = {state: name for name, state in network.named_states().items()}
    spans = []
    for each in layers:
        if each is None:
            return None
        states = [state for state in vars(each).values() if isinstance(state, Variable) and state.shape]
        inward = {adapter.down for adapter in adapters_in(each)}
        for state in (state for state in states if state not in inward):
            axis = 1 if isinstance(each, ConvTranspose) and state.ndim > 1 else 0
            if state.shape[axis] == size:
                spans.append(Span(names[state], axis))
            elif isinstance(each, Linear | Filters):
                return None
    is_linear = all(isinstance(each, Linear | Filters | Flatten | Reshape | Dropout) for each in layers)
    return HeadWeights(list(dict.fromkeys(spans)), is_linear)


def _back_to_projections(network: Network, link: Link) -> Iterator[Layer | None]:
    """Yields the layers back to the last Linear or convolution, and None on reaching an Input first."""
    if link.layer in network.inputs:
        yield None
        return
    child = network.children[link.layer]
    copies = list(child)[::-1] if isinstance(child, Chain) else [child]
    for copy in copies:
        inner = (
            list(_back_to_projections(copy, copy.outputs[link.output]))
            if isinstance(copy, Network)
            else [copy]
        )
        yield from (each for each in inner if each is not None)
        if None not in inner and isinstance(inner[-1], Linear | Filters):
            return
    for before in network.wiring[link.layer]:
        yield from _back_to_projections(network, before)
