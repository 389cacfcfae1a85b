"""Writes the `forward` of the model or of one use of a block."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field

from engine.core.tensor import Tensor
from engine.core.variable import Variable
from engine.formats.pytorch.modules import Constructor, indented
from engine.formats.pytorch.names import Names
from engine.formats.steps import Step, Wiring
from engine.layers.network import Link

_SCRATCH = ("x", "y", "z")


@dataclass(eq=False)
class Piece:
    """A step as PyTorch has it."""

    step: Step
    module: Constructor | None
    code: str
    """As a rule's, with {mask0}, {mask1} and so on for the masks that it `takes`."""
    takes: list[Tensor] = field(default_factory=list)
    gives: list[Tensor] = field(default_factory=list)
    """The masks that `code` gives after the outputs."""
    makes: tuple[Tensor, str] | None = None
    """A mask that comes of its input, and the code for that."""
    last: tuple[str, str] | None = None
    copies: list["Piece"] = field(default_factory=list)
    """Where a repeat is not one module that can be called."""
    states: dict[str, Variable] = field(default_factory=dict)
    """By their paths in the module."""


def needed(wiring: Wiring) -> tuple[list[str], dict[Link, list[str | None]]]:
    """The layers that lead to an output, and who reads each value. None is whoever called."""
    readers: dict[Link, list[str | None]] = {link: [None] for link in wiring.outputs}
    live, names = {link.layer for link in wiring.outputs}, []
    for name, step in reversed(wiring.steps.items()):
        if name in live and name not in wiring.ports:
            names.append(name)
            for link in step.entry.inputs:
                live.add(link.layer)
                readers.setdefault(link, []).append(name)
    return names[::-1], readers


class Forward:
    def __init__(self, wiring: Wiring, pieces: Mapping[str, Piece], modules: Mapping[str, str]) -> None:
        """`modules` has the expression for each layer's."""
        self._wiring, self._pieces, self._modules = wiring, pieces, modules
        self._names = Names()
        self._variables = {Link(port): self._names.new(port, "input_") for port in wiring.ports}
        self._parameters = [*self._variables.values()]
        self._names.reserve(*_SCRATCH)
        self._masks: dict[Tensor, str] = {}
        self._batch = "batch" if wiring.ports else "1"

    def lines(self, takes: Sequence[Tensor], gives: Sequence[Tensor]) -> list[str]:
        """Masks that it takes or gives follow the inputs or the outputs."""
        signature = ", ".join(["self", *self._parameters, *map(self._mask, takes)])
        order, readers = needed(self._wiring)
        unread = {link: set(who) for link, who in readers.items()}
        busy = {self._variables[link] for link in self._variables if link in readers}
        lines = []
        for name, following in zip(order, [*order[1:], None], strict=False):
            piece, links = self._pieces[name], self._pieces[name].step.entry.inputs
            inputs = [self._variables[link] for link in links]
            for link in links:
                unread[link].discard(name)
            ended = {self._variables[link] for link in links if not unread[link]}
            busy -= ended
            outputs = []
            for link in (Link(name, number) for number in range(len(piece.step.outputs))):
                free = [each for each in (*inputs, *_SCRATCH) if each in _SCRATCH and each not in busy]
                if link not in readers and len(piece.copies) < 2:
                    variable = "_"
                elif free and set(readers.get(link, ())) == {following}:
                    variable = free[0]  # It is only passed on.
                else:
                    variable = self._names.new(f"{name}_{link.output}" if link.output else name)
                self._variables[link] = variable
                busy.add(variable)
                outputs.append(variable)
            lines += self._statements(piece, self._modules[name], inputs, outputs)
            if self._wiring.ports and not links and "{batch}" not in piece.code:
                lines += [f"{y} = {y}.expand(batch, *{y}.shape[1:])" for y in outputs if y != "_"]

        results = ", ".join([*(self._variables[at] for at in self._wiring.outputs), *map(self._mask, gives)])
        if lines and lines[-1].startswith(f"{results} = "):
            results = lines.pop().removeprefix(f"{results} = ")
        if self._wiring.ports and any(not self._pieces[name].step.inputs for name in order):
            lines.insert(0, f"batch = {self._parameters[0]}.shape[0]")
        return [f"def forward({signature}):", *indented([*lines, f"return {results}"])]

    def _mask(self, mask: Tensor) -> str:
        if mask not in self._masks:
            self._masks[mask] = self._names.new("mask")
        return self._masks[mask]

    def _statements(self, piece: Piece, module: str, inputs: list[str], outputs: list[str]) -> list[str]:
        if piece.copies:
            return self._repeated(piece.copies, module, inputs, outputs)
        lines = [f"{self._mask(piece.makes[0])} = {piece.makes[1].format(*inputs)}"] if piece.makes else []
        masks = {f"mask{number}": self._mask(mask) for number, mask in enumerate(piece.takes)}
        code = piece.code.format(*inputs, module=module, batch=self._batch, **masks)
        targets, after = [*outputs, *map(self._mask, piece.gives)], []
        if piece.last and outputs[-1] != "_":
            targets[-1], after = piece.last[0], [f"{outputs[-1]} = {piece.last[1]}"]
        return [*lines, f"{', '.join(targets)} = {code}", *after]

    def _repeated(self, copies: list[Piece], module: str, inputs: list[str], outputs: list[str]) -> list[str]:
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


def masks_of(tensors: Iterable[Tensor], among: Set[Tensor]) -> list[Tensor]:
    """In order, each once."""
    return [*dict.fromkeys(x.mask for x in tensors if x.mask is not None and x.mask in among)]
