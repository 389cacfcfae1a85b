"""Traces a model into a tree of layer uses, each with the symbolic tensors that it meets, for the exports."""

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
    """Holds the inside of the model or of a block."""

    uses: dict[str, "LayerUse"]
    """The uses are keyed by name, in an order in which they can run."""
    ports: list[str]
    outputs: Sequence[Link]


@dataclass(eq=False)
class LayerUse:
    """Describes one use of a layer, a block or a repeat. Tensors with one mask hold the same object."""

    path: str
    type: str
    entry: Entry
    layer: Layer
    inputs: list[Tensor]
    outputs: list[Tensor] = field(default_factory=list)
    wiring: Wiring | None = None  # of a block
    copies: list["LayerUse"] = field(default_factory=list)  # of a repeat

    def walk(self) -> Iterator["LayerUse"]:
        yield self
        for inner in self.wiring.uses.values() if self.wiring else self.copies:
            yield from inner.walk()


def trace_layers(
    graph: Any, args: Mapping[str, Any] | None, binding: Binding | None, members: int = 1
) -> tuple[Layer, Wiring]:
    """Returns the network, in evaluation mode, and its layers. Nothing runs, and no weight is allocated.

    Its embeddings follow its outputs, unless it is one of several `members`, whose vectors have no mean.
    """
    analysis = Analysis(graph, args or {}, binding or Binding(), is_real=True)
    for problem in analysis.problems:
        if problem.severity == "error":
            raise EngineError(f"The model has a problem: {problem.message}")
    if any(part.lora for part in analysis.parts):
        raise EngineError("A model with LoRA is exported once its adapters are merged into its weights.")
    assert analysis.body is not None
    network = analysis.body.network.eval()
    with Graph().as_default():
        wiring = _wiring(analysis.body, network.placeholders(BATCH))
    if members == 1:
        wiring.outputs = list(dict.fromkeys([*wiring.outputs, *map(Link, network.embedding_outputs)]))
    return network, wiring


def _wiring(body: Body, inputs: list[Tensor]) -> Wiring:
    fed = dict(zip(body.ports, inputs, strict=True))
    uses: dict[str, LayerUse] = {}
    for entry in (entry for entry in body.order if not entry.for_loss):
        linked = [uses[link.layer].outputs[link.output] for link in entry.inputs]
        use = _use(body.parts[entry.name], [fed[entry.name]] if entry.name in fed else linked)
        if inputs and not use.inputs:
            use.outputs = for_every_row(use.outputs, inputs[0].shape[0])
        uses[entry.name] = use
    return Wiring(uses, body.ports, body.definition.outputs)


def _use(part: Part, inputs: list[Tensor]) -> LayerUse:
    assert part.layer is not None
    use = LayerUse(part.path, part.type, part.entry, part.layer, inputs)
    if part.copies:
        for copy in part.copies:
            use.copies.append(_use(copy, inputs))
            use.outputs = inputs = use.copies[-1].outputs
    elif part.body is not None:
        use.wiring = wiring = _wiring(part.body, inputs)
        use.outputs = [wiring.uses[link.layer].outputs[link.output] for link in wiring.outputs]
    else:
        use.outputs = as_outputs(part.layer(*inputs))
    return use
