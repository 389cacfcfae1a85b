"""Marks attention in a graph, so that a GPU's plan can hand all of it to one call of a library."""

from collections.abc import Sequence
from dataclasses import dataclass

from engine.core.dispatch import apply_many
from engine.core.gradients import backpropagate
from engine.core.op import Op, Spec
from engine.core.tensor import Node, Tensor
from engine.kernels.buffer import Buffer
from engine.plan import Program
from engine.plan.cudnn_calls import hand_over_attention, hand_over_attention_gradient


@dataclass(frozen=True)
class FusedAttention(Op):
    """Passes on what plain ops made of a query, a key, a value and any mask, unless a call takes over."""

    is_causal: bool

    def infer(self, result: Spec, *given: Spec) -> Spec:
        return result

    def lower(self, program: Program, result: Buffer, *given: Buffer) -> Buffer:
        return hand_over_attention(program, self.is_causal, *given) or result

    def gradients(
        self, node: Node, grads: Sequence[Tensor | None], wanted: Sequence[bool]
    ) -> list[Tensor | None]:
        (result, *given), grad = node.inputs, grads[0]
        assert grad is not None
        plain = filter(None, backpropagate({result: grad}, given[:3]))
        found = apply_many(FusedAttentionGradient(), node.output(), grad, *plain)
        return [None, *found, *(None for _ in given[3:])]


class FusedAttentionGradient(Op):
    """Passes on the three gradients that plain ops gave, unless a call gave the result."""

    @property
    def output_count(self) -> int:
        return 3

    def infer(self, result: Spec, grad: Spec, *plain: Spec) -> list[Spec]:
        return list(plain)

    def lower(self, program: Program, result: Buffer, grad: Buffer, *plain: Buffer) -> list[Buffer]:
        return hand_over_attention_gradient(program, result, grad) or list(plain)

    def gradients(
        self, node: Node, grads: Sequence[Tensor | None], wanted: Sequence[bool]
    ) -> list[Tensor | None]:
        return [None, None, *grads]
