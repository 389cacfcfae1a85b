"""Finds where to cut a network: after the layers that give a row the same values in every step."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from engine.core.evaluate import needed_nodes
from engine.core.graph import Graph
from engine.core.op import Assign, Placeholder
from engine.core.tensor import Node, Tensor
from engine.core.variable import Variable
from engine.kernels.dtypes import FLOAT32, Shape
from engine.layers.network import Link, Network
from engine.layers.standard import StandardLayer
from engine.train.freezing import frozen_states, set_training_modes
from engine.train.frozen_prefix.digests import digest, digests

# Reading a stored value from a fast disk takes about as long as so many multiply-adds.
MIN_MULTIPLY_ADDS_PER_VALUE = 256
MIN_MULTIPLY_ADDS_PER_ROW = 100_000  # Less is over before a file has been opened.
_MAX_RETREATS = 64  # Each walks the whole graph.
_TRACED_ROWS = 2


@dataclass(frozen=True)
class Prefix:
    """A prefix is the frozen layers that read some inputs. No other prefix of the network reads those."""

    inputs: tuple[str, ...]
    features: dict[Link, Shape]
    """The features are the outputs that the rest of the network reads, each with the shape of one row."""
    digest: str
    """This hashes its ops and weights. Neither the rest of the network nor its layers' names change it."""


@dataclass(frozen=True)
class Cut:
    network: Network
    prefixes: tuple[Prefix, ...]


def find_cut(network: Network, freeze: Sequence[str] = (), varying: Collection[str] = ()) -> Cut | None:
    """Returns the latest cut that pays, or None if there is none.

    `varying` names the inputs whose rows are not the same at every reading, such as augmented images.
    """
    frozen = frozen_states(network, freeze)
    steady = [name for name in network.inputs if name not in varying]
    if not frozen or not steady:
        return None
    evaluating = Traced(network.eval())
    set_training_modes(network, frozen)
    training = Traced(network)
    constant = _constant_states(network, frozen, training)
    weights = {state: digest(state.numpy()) for state in constant}
    in_training, in_evaluation = (each.digests(steady, weights) for each in (training, evaluating))
    # Validation reads the features too, so a layer must give the same in both modes.
    candidates = {
        tensor: link
        for link, tensor in reversed(training.activations.items())
        if tensor in in_training
        and in_training[tensor] == in_evaluation.get(evaluating.activations.get(link, tensor))
        and tensor.dtype == FLOAT32
        and tensor.ndim > 1
    }
    prefixes = []
    for branch in _paying_branches(training, set(candidates) - _merely_joined(training)):
        features = sorted(branch.features, key=in_training.__getitem__)
        prefixes.append(
            Prefix(
                tuple(name for name, feed in training.feeds.items() if feed.node in branch.nodes),
                {candidates[each]: each.shape[1:] for each in features},
                digest(*(in_training[each] for each in features)),
            )
        )
    return Cut(network, tuple(prefixes)) if prefixes else None


class Traced:
    """Traces a network's forward pass in a graph of its own, in the modes that its layers are in."""

    def __init__(
        self, network: Network, rows: int = _TRACED_ROWS, lengths: Mapping[str, int] | None = None
    ) -> None:
        with Graph().as_default() as self.graph:
            self.feeds = dict(zip(network.inputs, network.placeholders(rows, lengths), strict=True))
            by_path = network.activations(*self.feeds.values())
        self.outputs = by_path.pop("")
        self.activations = {
            Link(path, index): tensor for path, each in by_path.items() for index, tensor in enumerate(each)
        }
        self._mixing_rows = tuple(
            f"{path}/"
            for path, layer in network.named_layers()
            if path in by_path and isinstance(layer, StandardLayer)
            if layer.values_per_statistic(rows) is not None
        )

    def digests(self, inputs: Iterable[str], weights: Mapping[Variable, str]) -> dict[Tensor, str]:
        """Returns a hash for each tensor whose rows follow from the same rows of `inputs`, and `weights`."""
        leaves = {self.feeds[name]: digest(name, self.feeds[name].spec) for name in inputs}
        leaves.update(weights.items())
        nodes = (
            node
            for node in self.graph.nodes.values()
            if not isinstance(node.op, Placeholder) and not node.name.startswith(self._mixing_rows)
        )
        return digests(nodes, leaves)

    def read_among(self, given: Collection[Tensor]) -> list[Tensor]:
        """Returns which of the inputs and the given tensors the outputs need, once those are at hand."""
        at_hand = {*given, *self.feeds.values()}
        read = [source for node in needed_nodes(self.outputs, at_hand) for source in node.inputs]
        return [tensor for tensor in dict.fromkeys([*read, *self.outputs]) if tensor in at_hand]

    def upstream(self, tensor: Tensor) -> set[Node]:
        """Returns the nodes that compute a tensor, with the placeholders that they read."""
        feeds = set(self.feeds.values())
        nodes = needed_nodes([tensor], feeds)
        read = feeds & {tensor, *(source for node in nodes for source in node.inputs)}
        return {*nodes, *(feed.node for feed in read if feed.node)}


def _constant_states(network: Network, frozen: set[Variable], training: Traced) -> set[Variable]:
    """Returns the tensors that training leaves alone: the frozen ones, and those such as a Constant's."""
    assigned = {node.inputs[0] for node in training.graph.nodes.values() if isinstance(node.op, Assign)}
    states = network.named_states().values()
    return {each for each in states if (each in frozen or not each.trainable) and each not in assigned}


def _merely_joined(traced: Traced) -> set[Tensor]:
    """Returns the tensors in which several inputs have met, with no work done on them since.

    Storing one would save nothing more, and would tie an image's features to the recipe of a table.
    """
    inputs = {feed: {name} for name, feed in traced.feeds.items()}
    worked_on: set[Tensor] = set()
    for node in needed_nodes(traced.outputs, set(inputs)):
        names = {name for source in node.inputs for name in inputs.get(source, ())}
        inputs.update(dict.fromkeys(node.outputs, names))
        if len(names) > 1 and (node.op.multiply_adds(node) or not worked_on.isdisjoint(node.inputs)):
            worked_on.update(node.outputs)
    return {tensor for tensor, names in inputs.items() if len(names) > 1} - worked_on


@dataclass(frozen=True)
class _Branch:
    features: list[Tensor]
    nodes: set[Node]

    @property
    def inputs(self) -> set[Node]:
        return {node for node in self.nodes if isinstance(node.op, Placeholder)}

    @property
    def work(self) -> int:
        """Returns the multiply-adds for one row."""
        return sum(node.op.multiply_adds(node) for node in self.nodes) // _TRACED_ROWS

    @property
    def is_too_wide(self) -> bool:
        values = sum(math.prod(each.shape[1:]) for each in self.features)
        return self.work < MIN_MULTIPLY_ADDS_PER_VALUE * values


def _paying_branches(traced: Traced, candidates: set[Tensor]) -> list[_Branch]:
    """Returns the branches that pay. While one is too wide for its work, its widest feature is given up."""
    for _ in range(_MAX_RETREATS):
        branches = _branches(traced, [each for each in traced.read_among(candidates) if each in candidates])
        branches = [each for each in branches if each.work >= MIN_MULTIPLY_ADDS_PER_ROW]
        widest = {max(each.features, key=lambda one: one.size) for each in branches if each.is_too_wide}
        if not widest:
            break
        candidates = candidates - widest
    return [each for each in branches if not each.is_too_wide]


def _branches(traced: Traced, features: list[Tensor]) -> list[_Branch]:
    """Groups the features that have an input in common. One that takes no work is no use stored."""
    branches: list[_Branch] = []
    for feature in features:
        own = _Branch([feature], traced.upstream(feature))
        if own.inputs and own.work:
            joined = [*(each for each in branches if each.inputs & own.inputs), own]
            branches = [each for each in branches if each not in joined]
            nodes = {node for each in joined for node in each.nodes}
            branches.append(_Branch([one for each in joined for one in each.features], nodes))
    return branches
