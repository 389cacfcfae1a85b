"""Defines the recurrent layers. Output 0 is the sequence, and output 1 the top layer's final state."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from engine import ops
from engine.core.tensor import Tensor
from engine.core.variable import uniform
from engine.fields import About
from engine.kernels.dtypes import Shape
from engine.layers.dense import OUTPUTS_LAST
from engine.layers.dropout import drop
from engine.layers.embedding import SEQUENCE
from engine.layers.layer import MaskUse
from engine.layers.parameter import Parameter
from engine.layers.standard import StandardLayer, require_rank


@dataclass(eq=False)
class Recurrent(StandardLayer):
    """Runs a cell along a sequence. At a masked position the state stands still, and the output is zero."""

    hidden_size: Annotated[int, About("The size of its state.", minimum=1, example=64)]
    num_layers: Annotated[int, About("How many are stacked.", minimum=1, maximum=64)] = 1
    bias: Annotated[bool, About("Add learnt offsets.")] = True
    dropout: Annotated[float, About("Dropout between stacked layers.", minimum=0, maximum=1)] = 0.0
    bidirectional: Annotated[bool, About("Also read the sequence backwards, which doubles the output.")] = (
        False
    )

    output_names = ("sequence", "final state")
    gates: ClassVar[int]
    states: ClassVar[int] = 1

    def cell(self, given: Tensor, recurrent: Tensor, *state: Tensor) -> list[Tensor]:
        """Returns the next state, from the projections of the input and of the last state."""
        raise NotImplementedError

    def _suffixes(self, level: int) -> list[str]:
        return [f"l{level}", f"l{level}_reverse"][: 1 + self.bidirectional]

    def declare(self) -> None:
        start = uniform(1 / math.sqrt(self.hidden_size))
        for level in range(self.num_layers):
            for suffix in self._suffixes(level):
                for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")[: 4 if self.bias else 2]:
                    setattr(self, f"{name}_{suffix}", Parameter(initializer=start))

    def build(self, shape: Shape) -> None:
        require_rank(shape, (2,), SEQUENCE)
        rows, width = self.gates * self.hidden_size, shape[1]
        for level in range(self.num_layers):
            for suffix in self._suffixes(level):
                for side, columns in (("ih", width), ("hh", self.hidden_size)):
                    getattr(self, f"weight_{side}_{suffix}").initialize((rows, columns), order=OUTPUTS_LAST)
                    if bias := self.optional(f"bias_{side}_{suffix}"):
                        bias.initialize((rows,))
            width = self.hidden_size * (1 + self.bidirectional)

    def mask_use(self, *inputs: Tensor) -> MaskUse:
        return "consumes"

    def forward(self, x: Tensor) -> list[Tensor]:
        masks = [] if x.mask is None else [x.mask.transpose().reshape((*x.mask.shape[::-1], 1))]
        steps = x.transpose((1, 0, 2))
        for level in range(self.num_layers):
            steps = drop(steps, self.dropout, self.training and level > 0, rows_axis=1)
            runs = (self.run_level(suffix, steps, masks) for suffix in self._suffixes(level))
            directions = [(outputs, finals[0]) for outputs, finals in runs]
            steps, final = (
                ops.concat(parts, -1) if self.bidirectional else parts[0]
                for parts in zip(*directions, strict=True)
            )
        sequence = steps.transpose((1, 0, 2))
        sequence.mask = x.mask
        return [sequence, final]

    def run_level(
        self, suffix: str, steps: Tensor, masks: list[Tensor], start: list[Tensor] | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """Returns one level's outputs in one direction, with time first, and its final states."""

        def weights(side: str) -> list[Tensor]:
            return [*filter(None, (self.optional(f"{kind}_{side}_{suffix}") for kind in ("weight", "bias")))]

        def step(*arguments: Tensor) -> list[Tensor]:
            state, (given, *rest) = arguments[: self.states], arguments[self.states :]
            new = self.cell(given, ops.linear(state[0], *rest[len(masks) :]), *state)
            if not masks:
                return [*new, new[0]]
            return [
                *(ops.where(rest[0], *pair) for pair in zip(new, state, strict=True)),
                ops.where(rest[0], new[0], 0),
            ]

        start = start or [ops.zeros((steps.shape[1], self.hidden_size), steps.dtype)] * self.states
        # The input's share of every step is one product, before the loop.
        sequences = [ops.linear(steps, *weights("ih")), *masks]
        finals, (outputs,) = ops.scan(
            step, start, sequences, weights("hh"), reverse=suffix.endswith("reverse")
        )
        return outputs, finals


@dataclass(eq=False)
class RNN(Recurrent, family="Sequence"):
    """Reads a sequence with the plainest recurrence.

    Output 0 is the sequence, and output 1 the final state.
    """

    nonlinearity: Annotated[Literal["tanh", "relu"], About("The activation of its state.")] = "tanh"

    gates = 1

    def cell(self, given: Tensor, recurrent: Tensor, *state: Tensor) -> list[Tensor]:
        return [(ops.tanh if self.nonlinearity == "tanh" else ops.relu)(given + recurrent)]


class LSTM(Recurrent, family="Sequence"):
    """Reads a sequence with a long memory. Output 0 is the sequence, and output 1 the final state.

    (length, features) gives (length, hidden_size) and (hidden_size,). When it is bidirectional, both hold the
    forward half and then the backward one. So too for RNN and GRU.
    """

    gates = 4
    states = 2

    def cell(self, given: Tensor, recurrent: Tensor, *state: Tensor) -> list[Tensor]:
        admit, keep, candidate, reveal = ops.split(given + recurrent, [self.hidden_size] * 4, -1)
        memory = ops.sigmoid(keep) * state[1] + ops.sigmoid(admit) * ops.tanh(candidate)
        return [ops.sigmoid(reveal) * ops.tanh(memory), memory]


class GRU(Recurrent, family="Sequence"):
    """Works as a lighter LSTM. Output 0 is the sequence, and output 1 the final state."""

    gates = 3

    def cell(self, given: Tensor, recurrent: Tensor, *state: Tensor) -> list[Tensor]:
        x, h = (ops.split(gates, [self.hidden_size] * 3, -1) for gates in (given, recurrent))
        reset, keep = ops.sigmoid(x[0] + h[0]), ops.sigmoid(x[1] + h[1])
        candidate = ops.tanh(x[2] + reset * h[2])
        return [candidate + keep * (state[0] - candidate)]
