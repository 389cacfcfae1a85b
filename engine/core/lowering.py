"""Turns the nodes that some tensors need into a program of kernels."""

from collections.abc import Mapping, Sequence

from engine.core.evaluate import needed_nodes
from engine.core.op import Assign, listed
from engine.core.tensor import Tensor
from engine.core.variable import Variable
from engine.kernels.buffer import Buffer
from engine.plan import Program


class Lowering:
    """Lowers nodes in order. An assignment only changes which buffer a variable means from there on."""

    def __init__(self, program: Program, given: Mapping[Tensor, Buffer] | None = None) -> None:
        self.program = program
        self.values: dict[Tensor, Buffer] = dict(given or {})
        self.externals: dict[Variable, Buffer] = {}
        self.assigned: dict[Variable, Buffer] = {}
        self.devices: set[str] = set()

    def run(self, fetches: Sequence[Tensor]) -> list[Buffer]:
        for node in needed_nodes(fetches, set(self.values)):
            self.program.label = node.name
            self.devices.add(node.device)
            results: list[Buffer] = listed(node.op.lower(self.program, *map(self._value, node.inputs)))
            self.values.update(zip(node.outputs, results, strict=True))
            if isinstance(node.op, Assign):
                variable = node.inputs[0]
                assert isinstance(variable, Variable)
                self.values[variable] = self.assigned[variable] = results[0]
        return [self._value(tensor) for tensor in fetches]

    def external(self, variable: Variable) -> Buffer:
        if variable not in self.externals:
            order = self.program.target.stored_order(variable.shape, variable.order)
            self.externals[variable] = Buffer(*variable.spec, order, variable.name or "", external=True)
        return self.externals[variable]

    def _value(self, tensor: Tensor) -> Buffer:
        if tensor not in self.values and isinstance(tensor, Variable):
            return self.external(tensor)
        if tensor not in self.values:
            self.values[tensor] = self.program.constant(tensor.numpy())
        return self.values[tensor]
