"""Turns a layer's instructions into statements. A value that is read once stays inside its reader."""

import ast
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Protocol

from engine.core.op import Assign
from engine.core.tensor import Tensor
from engine.core.variable import Variable
from engine.formats.idioms import Identity, Instruction, constant_value
from engine.formats.op_trace import (
    OpTrace,
    SublayerCall,
    batch_axis_in,
    batch_terms,
    instructions_for,
    rule_for,
)
from engine.formats.pytorch.forward import LayerCode, module_call
from engine.formats.pytorch.literals import dtype_argument, number, tensor_literal
from engine.formats.pytorch.modules import indented
from engine.formats.pytorch.names import Names
from engine.formats.pytorch.op_rules import OP_RULES, OPERATORS
from engine.kernels.dtypes import DType
from engine.ops.scan import Scan

_MAX_NESTED_LENGTH = 60  # A longer expression gets a name.


class Owner(Protocol):
    """The owner is the module whose `forward` is being written."""

    def state(self, variable: Variable) -> str:
        """Returns the expression for a parameter or a buffer."""

    def table(self, name: str, code: str) -> str:
        """Returns the expression for a buffer that is computed once and is not saved."""

    def sublayer(self, call: SublayerCall) -> tuple[str, LayerCode]:
        """Returns the expression for a sublayer's module, and how it is called."""


class Statements:
    def __init__(self, trace: OpTrace, parameters: Sequence[str], names: Names, owner: Owner) -> None:
        self._trace, self._names, self._owner = trace, names, owner
        self.table = owner.table
        self._code = dict(zip(trace.inputs, parameters, strict=True))
        self._unread: dict[Tensor, str] = {}  # nested expressions, each with a name to take if it needs one
        self._readers: Counter[Tensor] = Counter()
        self._assigned = {each.inputs[0] for each in trace.instructions if isinstance(each.op, Assign)}
        self._lines: list[str] = []

    def lines(self) -> list[str]:
        """Returns the body of `forward`."""
        results = ", ".join(self._block(self._trace.instructions, self._trace.outputs))
        if self._lines and self._lines[-1].startswith(f"{results} = "):
            results = self._lines.pop().removeprefix(f"{results} = ")
        return [*self._lines, f"return {results}"]

    def sizes(self, sizes: Iterable[int]) -> str:
        return ", ".join(self._size(*batch_terms(size)) for size in sizes)

    def create(self, function: str, arguments: str, dtype: DType | None = None) -> str:
        device = f", device={self._code[self._trace.inputs[0]]}.device" if self._trace.inputs else ""
        return f"torch.{function}({arguments}{dtype_argument(dtype)}{device})"

    def _size(self, factor: int, power: int) -> str:
        if not power:
            return str(factor)
        x, axis, multiple = batch_axis_in(self._trace.inputs)
        batch = f"{self._code[x]}.shape[{axis}]" + (f" // {multiple}" if multiple > 1 else "")
        return " * ".join([f"({batch})"] * power + ([str(factor)] if factor > 1 else []))

    def _block(self, instructions: Sequence[Instruction], outputs: Sequence[Tensor]) -> list[str]:
        """Writes the instructions, and returns an expression for each output."""
        self._readers.update([*outputs, *(x for each in instructions for x in each.inputs)])
        for each in instructions:
            if isinstance(each.op, SublayerCall):
                self._call(each.op, each.inputs, each.outputs)
            elif isinstance(each.op, Scan):
                self._scan(each.op, each.inputs, each.outputs)
            elif isinstance(each.op, Assign):
                self._assign(*each.inputs, *each.outputs)
            elif isinstance(each.op, Identity):
                self._code.update(zip(each.outputs, map(self._named, each.inputs), strict=True))
            else:
                self._apply(each)
        return [*map(self._read, outputs)]

    def _read(self, x: Tensor) -> str:
        self._unread.pop(x, None)
        if isinstance(x, Variable):  # Autograd needs the old value of a tensor that is changed in place.
            return self._owner.state(x) + (".clone()" if x in self._assigned else "")
        if x not in self._code and (value := constant_value(x)) is not None:
            if value.ndim:
                return self.table("constant", tensor_literal(value))
            return self.create("tensor", number(value), x.dtype)
        return self._code[x]

    def _named(self, x: Tensor) -> str:
        """Returns code for a value that may be read several times."""
        if x in self._unread:
            self._define([x], self._unread.pop(x), self._code[x])
        return self._read(x)

    def _define(self, outputs: Sequence[Tensor], name: str, code: str) -> None:
        self._lines.append(f"{', '.join(self._new_names(outputs, name))} = {code}")

    def _new_names(self, outputs: Sequence[Tensor], name: str) -> list[str]:
        self._code.update((y, self._names.new(name) if self._readers[y] else "_") for y in outputs)
        return [self._code[y] for y in outputs]

    def _apply(self, instruction: Instruction) -> None:
        op, inputs, outputs = instruction.op, instruction.inputs, instruction.outputs
        template = rule_for(OP_RULES, op)(self, op, outputs[0], *inputs)
        numbers = {
            x: value for x in inputs[-2:] if (value := constant_value(x)) is not None and not value.ndim
        }
        takes_number = type(op) in OPERATORS and not all(x in numbers for x in inputs[-2:])

        def operand(which: int, x: Tensor) -> str:
            if f"{{{which}}}" not in template:
                return ""
            return number(numbers[x]) if takes_number and x in numbers else self._read(x)

        # Every operand goes in brackets, and `unparse` keeps only those that are needed.
        bracketed = template.format(*(f"({operand(*pair)})" for pair in enumerate(inputs)))
        code = ast.unparse(ast.parse(bracketed)).replace("'", '"')
        name = getattr(op, "kind", type(op).__name__.lower())
        if len(outputs) == 1 == self._readers[outputs[0]] and len(code) <= _MAX_NESTED_LENGTH:
            self._code[outputs[0]], self._unread[outputs[0]] = code, name
        else:
            self._define(outputs, name, code)

    def _assign(self, variable: Tensor, value: Tensor, result: Tensor) -> None:
        assert isinstance(variable, Variable)
        for x in [*self._unread]:  # They may read the old value.
            self._named(x)
        self._code[result] = self._read(value)
        self._lines.append(f"{self._owner.state(variable)}.data.copy_({self._code[result]}.detach())")

    def _call(self, call: SublayerCall, given: Sequence[Tensor], made: Sequence[Tensor]) -> None:
        module, layer = self._owner.sublayer(call)
        is_plain_call = layer.code == module_call(len(call.inputs)) and not layer.makes
        inputs = [*map(self._read if is_plain_call else self._named, given[: len(call.inputs)])]
        outputs = self._new_names(made[: len(call.outputs)], module.rpartition(".")[2].partition("[")[0])
        self._code.update((mask, self._names.new("mask")) for mask in made[len(outputs) :])
        self._lines += layer.statements(module, inputs, outputs, self._named)

    def _scan(self, op: Scan, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        given, count = [*map(self._named, inputs)], op.carries + op.sequences
        carries = [self._names.new("carry") for _ in range(op.carries)]
        stacks = [self._names.new("steps") for _ in outputs[op.carries :]]
        time, sequences = self._names.new("t"), given[op.carries : count]
        starts = [*given[: op.carries], *("[]" for _ in stacks)]
        self._lines += [f"{name} = {start}" for name, start in zip([*carries, *stacks], starts, strict=True)]
        arguments = [*carries, *(f"{sequence}[{time}]" for sequence in sequences), *given[count:]]
        self._code.update(zip(op.body.inputs, arguments, strict=True))

        outer, self._lines = self._lines, []
        results = self._block(instructions_for(op.body.outputs, op.body.inputs), op.body.outputs)
        pairs = zip(stacks, results[op.carries :], strict=True)
        step = [*self._lines, *(f"{stack}.append({result})" for stack, result in pairs)]
        if carries:
            step.append(f"{', '.join(carries)} = {', '.join(results[: op.carries])}")
        times = f"range(len({sequences[0]}))" + ("[::-1]" if op.reverse else "")
        self._lines = [*outer, f"for {time} in {times}:", *indented(step)]
        self._code.update(zip(outputs, carries, strict=False))
        for y, stack in zip(outputs[op.carries :], stacks, strict=True):
            if self._readers[y]:
                self._define([y], "stacked", f"torch.stack({stack}{'[::-1]' if op.reverse else ''})")
