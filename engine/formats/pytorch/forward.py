"""Writes the `forward` of the model or of one use of a block."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from engine.core.tensor import Tensor
from engine.core.variable import Variable
from engine.formats.layer_tree import Wiring
from engine.formats.pytorch.modules import Constructor, indented
from engine.formats.pytorch.names import Names
from engine.layers.network import Link

_SCRATCH = ("x", "y", "z")


@dataclass(eq=False)
class LayerCode:
    """Says how PyTorch constructs and calls a layer, a block or a repeat."""

    module: Constructor | None
    code: str
    """The code is like an override's, with {mask0}, {mask1} and so on for the masks that it `takes`."""
    takes: list[Tensor] = field(default_factory=list)
    gives: list[Tensor] = field(default_factory=list)
    """`code` gives these masks after the outputs."""
    makes: tuple[Tensor, str] | None = None
    """This mask is computed from the input, by this code."""
    last: tuple[str, str] | None = None
    copies: list["LayerCode"] = field(default_factory=list)
    """A repeat has these where it is not one module that can be called."""
    states: dict[str, Variable] = field(default_factory=dict)
    """The tensors are keyed by their paths in the module."""

    def statements(
        self, module: str, inputs: list[str], outputs: list[str], mask_name: Callable[[Tensor], str]
    ) -> list[str]:
        """Returns the statements that compute the outputs from the inputs."""
        lines = [f"{mask_name(self.makes[0])} = {self.makes[1].format(*inputs)}"] if self.makes else []
        masks = {f"mask{number}": mask_name(mask) for number, mask in enumerate(self.takes)}
        code = self.code.format(*inputs, module=module, **masks)
        targets, after = [*outputs, *map(mask_name, self.gives)], []
        if self.last and outputs[-1] != "_":
            targets[-1], after = self.last[0], [f"{outputs[-1]} = {self.last[1]}"]
        return [*lines, f"{', '.join(targets)} = {code}", *after]


def module_call(inputs: int, masks: int = 0) -> str:
    """Returns the code that calls a module with so many inputs and masks."""
    given = [*range(inputs), *(f"mask{number}" for number in range(masks))]
    return f"{{module}}({', '.join(f'{{{each}}}' for each in given)})"


def needed(wiring: Wiring) -> tuple[list[str], dict[Link, list[str | None]]]:
    """Returns the layers that lead to an output, and who reads each value. None is the caller."""
    readers: dict[Link, list[str | None]] = {link: [None] for link in wiring.outputs}
    live, names = {link.layer for link in wiring.outputs}, []
    for name, use in reversed(wiring.uses.items()):
        if name in live and name not in wiring.ports:
            names.append(name)
            for link in use.entry.inputs:
                live.add(link.layer)
                readers.setdefault(link, []).append(name)
    return names[::-1], readers


class Forward:
    def __init__(self, wiring: Wiring, codes: Mapping[str, LayerCode], modules: Mapping[str, str]) -> None:
        """Takes, in `modules`, the expression for each layer's module."""
        self._wiring, self._codes, self._modules = wiring, codes, modules
        self._names = Names()
        self._variables = {Link(port): self._names.new(port, "input_") for port in wiring.ports}
        self._parameters = [*self._variables.values()]
        self._names.reserve(*_SCRATCH)
        self._masks: dict[Tensor, str] = {}

    def lines(self, takes: Sequence[Tensor], gives: Sequence[Tensor]) -> list[str]:
        """Returns the method. Masks that it takes or gives follow the inputs or the outputs."""
        signature = ", ".join(["self", *self._parameters, *map(self._mask, takes)])
        order, readers = needed(self._wiring)
        unread = {link: set(who) for link, who in readers.items()}
        busy = {self._variables[link] for link in self._variables if link in readers}
        lines = []
        for name, following in zip(order, [*order[1:], None], strict=False):
            code, use = self._codes[name], self._wiring.uses[name]
            links = use.entry.inputs
            inputs = [self._variables[link] for link in links]
            for link in links:
                unread[link].discard(name)
            ended = {self._variables[link] for link in links if not unread[link]}
            busy -= ended
            outputs = []
            for link in (Link(name, number) for number in range(len(use.outputs))):
                free = [each for each in (*inputs, *_SCRATCH) if each in _SCRATCH and each not in busy]
                if link not in readers and len(code.copies) < 2:
                    variable = "_"
                elif free and set(readers.get(link, ())) == {following}:
                    variable = free[0]  # It is only passed on.
                else:
                    variable = self._names.new(f"{name}_{link.output}" if link.output else name)
                self._variables[link] = variable
                busy.add(variable)
                outputs.append(variable)
            lines += self._statements(code, self._modules[name], inputs, outputs)
            if self._wiring.ports and not links:
                lines += [f"{y} = {y}.expand(batch, *{y}.shape[1:])" for y in outputs if y != "_"]

        results = ", ".join([*(self._variables[at] for at in self._wiring.outputs), *map(self._mask, gives)])
        if lines and lines[-1].startswith(f"{results} = "):
            results = lines.pop().removeprefix(f"{results} = ")
        if self._wiring.ports and any(not self._wiring.uses[name].inputs for name in order):
            lines.insert(0, f"batch = {self._parameters[0]}.shape[0]")
        return [f"def forward({signature}):", *indented([*lines, f"return {results}"])]

    def _mask(self, mask: Tensor) -> str:
        if mask not in self._masks:
            self._masks[mask] = self._names.new("mask")
        return self._masks[mask]

    def _statements(self, code: LayerCode, module: str, inputs: list[str], outputs: list[str]) -> list[str]:
        if code.copies:
            return self._repeated(code.copies, module, inputs, outputs)
        return code.statements(module, inputs, outputs, self._mask)

    def _repeated(
        self, copies: list[LayerCode], module: str, inputs: list[str], outputs: list[str]
    ) -> list[str]:
        if len(copies) > 1 and len(inputs) == len(outputs):
            first, *others = (self._statements(copy, "layer", outputs, outputs) for copy in copies)
            if all(lines == first for lines in others):
                start = [f"{', '.join(outputs)} = {', '.join(inputs)}"] * (inputs != outputs)
                over = f"layer in {module}" if copies[0].module else f"_ in range({len(copies)})"
                return [*start, f"for {over}:", *indented(first)]
        return [
            line
            for number, copy in enumerate(copies)
            for line in self._statements(copy, f"{module}[{number}]", outputs if number else inputs, outputs)
        ]
