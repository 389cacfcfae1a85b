"""Traces a function of tensors once, into a graph of its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from engine.core.dispatch import apply, apply_many
from engine.core.evaluate import needed_nodes
from engine.core.graph import Graph, get_default_graph
from engine.core.lowering import Lowering
from engine.core.op import Placeholder, Spec
from engine.core.tensor import Node, Tensor
from engine.errors import EngineError
from engine.kernels.buffer import Buffer
from engine.plan import Program


@dataclass(frozen=True, eq=False)
class Body:
    graph: Graph
    inputs: list[Tensor]
    outputs: list[Tensor]

    @classmethod
    def trace(cls, function: Callable[..., Sequence[Tensor]], specs: Sequence[Spec]) -> "Body":
        scope, graph = get_default_graph().unique_name("step"), Graph()
        with graph.as_default(), graph.name_scope(scope):
            inputs = [apply(Placeholder(*spec)) for spec in specs]
            outputs = list(function(*inputs))
        used = [*outputs, *(tensor for node in graph.nodes.values() for tensor in node.inputs)]
        if any(tensor.node is None or tensor.node.graph is not graph for tensor in used):
            raise EngineError(
                "A scan's step may use only its own arguments. Pass other tensors as `constants`."
            )
        return cls(graph, inputs, outputs)

    @property
    def nodes(self) -> list[Node]:
        return needed_nodes(self.outputs, set(self.inputs))

    def replay(self, inputs: Sequence[Tensor], adjust: Callable[[Node, Tensor], Tensor]) -> list[Tensor]:
        """Adds the body's nodes to the current graph. `adjust` may replace what a node gives."""
        values = dict(zip(self.inputs, inputs, strict=True))
        for node in self.nodes:
            results = apply_many(node.op, *(values[tensor] for tensor in node.inputs))
            values.update(zip(node.outputs, (adjust(node, result) for result in results), strict=True))
        return [values[tensor] for tensor in self.outputs]

    def lower(self, program: Program, inputs: Sequence[Buffer], fetches: Sequence[Tensor]) -> list[Buffer]:
        return Lowering(program, dict(zip(self.inputs, inputs, strict=True))).run(fetches)
