"""Runs a graph as a plan: lowered once, then replayed on a backend."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy.typing as npt

from engine.backends.base import Backend, Memory
from engine.core.evaluate import as_feed, needed_nodes
from engine.core.op import Assign, listed
from engine.core.tensor import Tensor
from engine.core.variable import Variable
from engine.kernels.buffer import Buffer
from engine.kernels.dtypes import Array
from engine.plan import Program, make_plan


@dataclass
class _Resident:
    memory: Memory
    host: Array
    version: int


class Session:
    """Holds variables on one backend, for all the plans that are compiled in it."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._residents: dict[Variable, _Resident] = {}

    def compile(
        self, outputs: Sequence[Tensor], feeds: Sequence[Tensor] = (), effects: Sequence[Tensor] = ()
    ) -> "Compiled":
        """`effects` are run for their assignments alone."""
        return Compiled(self, outputs, feeds, effects)

    def read(self, variable: Variable) -> Array:
        """Its current value, which only the device may have had until now."""
        resident = self._residents.get(variable)
        if resident is not None and resident.version == variable.version:
            self.backend.pull(resident.memory, resident.host)
        return variable.numpy()

    def memory_of(self, variable: Variable) -> Memory:
        """Up to date with anything that the host has written."""
        host = variable.storage
        resident = self._residents.get(variable)
        if resident is None:
            resident = self._residents[variable] = _Resident(self.backend.place(host), host, variable.version)
        elif resident.version != variable.version:
            self.backend.push(host, resident.memory)
            resident.version = variable.version
        return resident.memory


class Compiled:
    def __init__(
        self, session: Session, outputs: Sequence[Tensor], feeds: Sequence[Tensor], effects: Sequence[Tensor]
    ) -> None:
        self._session = session
        # Inputs and outputs go when this does, so they have a session of their own.
        self._edges = Session(session.backend)
        self._inputs = {feed: Variable(*feed.spec, name=feed.name) for feed in feeds}
        self._outputs = [Variable(*output.spec, name=output.name) for output in outputs]

        lowering = _Lowering(self._inputs)
        program = lowering.run(dict(zip(self._outputs, outputs, strict=True)), effects)
        self.plan = make_plan(program, session.backend.target)
        own, used = {*self._inputs.values(), *self._outputs}, set(self.plan.externals)
        self._bound = {
            buffer: (self._edges if variable in own else session, variable)
            for variable, buffer in lowering.externals.items()
            if buffer in used
        }
        constants = {b: session.backend.place(array.reshape(-1)) for b, array in program.constants.items()}
        self._replay = session.backend.load(self.plan, {**constants, **self._memory()})

    def run(self, feeds: Mapping[Tensor, npt.ArrayLike] | None = None, times: int = 1) -> list[Array]:
        for feed, variable in self._inputs.items():
            variable.set_value(as_feed(feed, (feeds or {})[feed]))
        self._memory()
        self._replay(times)
        return [self._edges.read(output) for output in self._outputs]

    def _memory(self) -> dict[Buffer, Memory]:
        return {buffer: session.memory_of(variable) for buffer, (session, variable) in self._bound.items()}


class _Lowering:
    """An assignment only changes which buffer a variable means from there on."""

    def __init__(self, inputs: Mapping[Tensor, Variable]) -> None:
        self.program = Program()
        self.externals: dict[Variable, Buffer] = {}
        self.values: dict[Tensor, Buffer] = {
            feed: self._external(variable) for feed, variable in inputs.items()
        }

    def run(self, outputs: Mapping[Variable, Tensor], effects: Sequence[Tensor]) -> Program:
        assigned: dict[Variable, Buffer] = {}
        for node in needed_nodes([*outputs.values(), *effects], set(self.values)):
            self.program.label, self.program.source = node.name, node.op
            results: list[Buffer] = listed(node.op.lower(self.program, *map(self._value, node.inputs)))
            self.values.update(zip(node.outputs, results, strict=True))
            if isinstance(node.op, Assign):
                variable = node.inputs[0]
                assert isinstance(variable, Variable)
                self.values[variable] = assigned[variable] = results[0]
        finals = {variable: self._value(tensor) for variable, tensor in outputs.items()}
        for variable, value in {**assigned, **finals}.items():
            self.program.finish(self._external(variable), value)
        return self.program

    def _value(self, tensor: Tensor) -> Buffer:
        if tensor not in self.values:
            self.values[tensor] = (
                self._external(tensor)
                if isinstance(tensor, Variable)
                else self.program.constant(tensor.numpy())
            )
        return self.values[tensor]

    def _external(self, variable: Variable) -> Buffer:
        if variable not in self.externals:
            self.externals[variable] = Buffer(
                *variable.spec, variable.order, variable.name or "", external=True
            )
        return self.externals[variable]
