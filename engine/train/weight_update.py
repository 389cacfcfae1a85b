"""Turns gradients into new weights, by clipping and then the optimizer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from engine import ops
from engine.core.graph import get_default_graph
from engine.core.tensor import Tensor
from engine.core.variable import Variable, filled
from engine.errors import ConfigError
from engine.fields import About, construct
from engine.ops.activation import clip
from engine.train.optimizers import Optimizer, Step
from engine.train.settings import Settings


@dataclass
class Clipping(Settings):
    """Applies PyTorch's `clip_grad_value_`, then its `clip_grad_norm_`."""

    max_norm: Annotated[
        float | None, About("The most that the norm of all gradients together may be.", above=0)
    ] = None
    clip_value: Annotated[
        float | None, About("The most that any one gradient may be, either way.", above=0)
    ] = None

    has_kinds = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_norm is None and self.clip_value is None:
            raise ConfigError("Clipping needs a `max_norm` or a `clip_value`.", code="missing_key")

    def __call__(self, grads: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        if self.clip_value is not None:
            grads = {name: clip(grad, -self.clip_value, self.clip_value) for name, grad in grads.items()}
        if self.max_norm is None:
            return grads
        norm = ops.sqrt(sum((ops.sum(grad * grad) for grad in grads.values()), ops.constant(0.0)))
        ratio = self.max_norm / (norm + 1e-6)
        scale = ops.where(ratio > 1, 1, ratio)
        return {name: grad * scale for name, grad in grads.items()}


def make_clipping(config: Mapping[str, Any]) -> Clipping:
    return construct(Clipping, config)


class Updater:
    """Holds an optimizer with its state for some parameters."""

    def __init__(
        self, optimizer: Optimizer, params: Mapping[str, Variable], clipping: Clipping | None = None
    ) -> None:
        self.optimizer, self.params, self.clipping = optimizer, dict(params), clipping
        self.slots = {
            name: {
                slot: Variable(
                    *param.spec, initializer=filled(start), order=param.order, name=f"{slot}/{name}"
                )
                for slot, start in optimizer.slots.items()
            }
            for name, param in params.items()
        }

    def update(self, grads: Mapping[str, Tensor | None], step: Step) -> list[Tensor]:
        """Returns the assignments of one step. As in PyTorch, a parameter with no gradient is left alone."""
        rule, graph, assignments = self.optimizer.rule(step), get_default_graph(), []
        given: Mapping[str, Tensor] = {name: grad for name, grad in grads.items() if grad is not None}
        with graph.name_scope("(clipping)"):
            given = self.clipping(given) if self.clipping else given
        for name, grad in given.items():
            with graph.name_scope(f"{name}/update"):
                value, kept = rule(self.params[name], grad, self.slots[name])
                assignments += [ops.assign(self.slots[name][slot], new) for slot, new in kept.items()]
                assignments.append(ops.assign(self.params[name], value))
        return assignments
