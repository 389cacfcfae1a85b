"""Runs what is left to run of a network after its cut."""

from collections.abc import Mapping
from functools import cached_property

from engine import ops
from engine.core.graph import get_default_graph
from engine.core.tensor import Tensor
from engine.kernels.dtypes import Shape
from engine.layers.call import Call
from engine.layers.input import Input
from engine.layers.layer import as_outputs
from engine.layers.network import Link, Network
from engine.train.frozen_prefix.cutting import Cut, Traced


class Suffix(Network):
    """Runs the whole network, with its own layers and weights, but takes a cut's features as inputs.

    It traces the whole and then reroutes the features' readers. So every node keeps its name, on which its
    random numbers and its layer's timing depend, and no plan holds the prefix, since nothing needs it.
    """

    feature_inputs: dict[Link, str]
    _whole: Network
    _ports: dict[str, Input]

    def __init__(self, cut: Cut) -> None:
        whole = cut.network
        super().__init__(whole.children, whole.wiring, whole.outputs, whole.origins)
        features = {link: shape for prefix in cut.prefixes for link, shape in prefix.features.items()}
        names = {link: f"(features {number})" for number, link in enumerate(features)}
        kept = _still_read(whole, features)
        shapes = {name: whole.input_shapes[name] for name in kept}
        shapes |= {names[link]: shape for link, shape in features.items()}
        ports = {name: whole.inputs[name] if name in kept else Input() for name in shapes}
        # Plain assignment would make the whole network a layer of this one.
        vars(self).update(feature_inputs=names, _whole=whole, _ports=ports, frozen=whole.frozen)
        self._shapes = list(shapes.values()), whole.sample_shapes()[1]

    @property
    def inputs(self) -> dict[str, Input]:
        return self._ports

    @cached_property
    def token_counts(self) -> dict[str, int]:
        return {name: count for name, count in self._whole.token_counts.items() if name in self._ports}

    def forward(self, *inputs: Tensor) -> Tensor | list[Tensor]:
        fed, whole, call = dict(zip(self._ports, inputs, strict=True)), self._whole, Call.current()
        assert call is not None
        absent = {
            name: ops.placeholder((inputs[0].shape[0], *whole.input_shapes[name]), port.dtype)
            for name, port in whole.inputs.items()
            if name not in fed
        }
        results = as_outputs(whole.forward(*((fed | absent)[name] for name in whole.inputs)))
        outputs = {each.path: each.outputs for each in call.finished}
        given = {outputs[path][index]: fed[name] for (path, index), name in self.feature_inputs.items()}
        unavailable = set(absent.values())
        for node in get_default_graph().nodes.values():
            node.replace_inputs(given)
            if not unavailable.isdisjoint(node.inputs):
                unavailable.update(node.outputs)
        calls = (
            each._replace(outputs=[given.get(one, one) for one in each.outputs]) for each in call.finished
        )
        call.finished = [each for each in calls if unavailable.isdisjoint(each.outputs)]
        results = [given.get(each, each) for each in results]
        return results[0] if len(results) == 1 else results


def _still_read(network: Network, features: Mapping[Link, Shape]) -> list[str]:
    """Returns the inputs that are read beside the features, in training or in prediction."""
    read: set[str] = set()
    for training in (True, False):
        traced = Traced(network.train(training))
        needed = traced.read_among({traced.activations[link] for link in features})
        read |= {name for name, feed in traced.feeds.items() if feed in needed}
    return [name for name in network.inputs if name in read]
