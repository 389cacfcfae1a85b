"""A model as a tree of steps, each with the symbolic tensors that it meets. Exports are written from this."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from engine.core.graph import Graph
from engine.core.tensor import BATCH, Tensor
from engine.document.analysis import Analysis
from engine.document.assembly import Body, Part
from engine.document.binding import Binding
from engine.document.syntax import Entry
from engine.errors import EngineError
from engine.layers.layer import Layer, as_outputs
from engine.layers.network import Link, for_every_row


@dataclass(eq=False)
class Wiring:
    """The inside of the model or of a block."""

    steps: dict[str, "Step"]
    """By name, in an order in which they can run."""
    ports: list[str]
    outputs: Sequence[Link]


@dataclass(eq=False)
class Step:
    """One use of a layer, a block or a repeat. Tensors that carry the same mask hold the same object."""

    path: str
    type: str
    entry: Entry
    layer: Layer
    inputs: list[Tensor]
    outputs: list[Tensor] = field(default_factory=list)
    wiring: Wiring | None = None  # of a block
    copies: list["Step"] = field(default_factory=list)  # of a repeat

    def walk(self) -> Iterator["Step"]:
        yield self
        for inner in self.wiring.steps.values() if self.wiring else self.copies:
            yield from inner.walk()


def trace(graph: Any, args: Mapping[str, Any] | None, binding: Binding | None) -> tuple[Layer, Wiring]:
    """The network, in evaluation mode, and its steps. Nothing runs, and no weight is allocated."""
    analysis = Analysis(graph, args or {}, binding or Binding(), is_real=True)
    for problem in analysis.problems:
        if problem.severity == "error":
            raise EngineError(f"The model has a problem: {problem.message}")
    assert analysis.body is not None
    network = analysis.body.network.eval()
    with Graph().as_default():
        return network, _wiring(analysis.body, network.placeholders(BATCH))


def _wiring(body: Body, inputs: list[Tensor]) -> Wiring:
    fed = dict(zip(body.ports, inputs, strict=True))
    steps: dict[str, Step] = {}
    for entry in body.order:
        linked = [steps[link.layer].outputs[link.output] for link in entry.inputs]
        step = _step(body.parts[entry.name], [fed[entry.name]] if entry.name in fed else linked)
        if inputs and not step.inputs:
            step.outputs = for_every_row(step.outputs, inputs[0].shape[0])
        steps[entry.name] = step
    return Wiring(steps, body.ports, body.definition.outputs)


def _step(part: Part, inputs: list[Tensor]) -> Step:
    assert part.layer is not None
    step = Step(part.path, part.type, part.entry, part.layer, inputs)
    if part.copies:
        for copy in part.copies:
            step.copies.append(_step(copy, inputs))
            step.outputs = inputs = step.copies[-1].outputs
    elif part.body is not None:
        step.wiring = wiring = _wiring(part.body, inputs)
        step.outputs = [wiring.steps[link.layer].outputs[link.output] for link in wiring.outputs]
    else:
        step.outputs = as_outputs(part.layer(*inputs))
    return step
