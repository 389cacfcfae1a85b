"""Turns gradients into new weights, by clipping, the optimizer and averaging."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

from engine import ops
from engine.core.graph import get_default_graph
from engine.core.tensor import Tensor
from engine.core.variable import Initializer, Variable, filled
from engine.errors import ConfigError
from engine.fields import About, construct
from engine.kernels.dtypes import FLOAT32
from engine.ops.activation import clip
from engine.train.optimizers import Optimizer, Rule, Step
from engine.train.param_groups import ParamGroup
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


@dataclass
class Averaging(Settings):
    """Keeps an exponential moving average of the weights, which is what is validated and saved."""

    decay: Annotated[
        float, About("How much of the average each step keeps. 0.99 spans about 100 steps.", above=0, below=1)
    ] = 0.99

    has_kinds = False

    def share(self, step: Step) -> Tensor:
        """Returns what the newest weights count for. It starts at 1, so the initial ones have no part."""
        return ((1 - self.decay) / (1 - ops.exp(step.number * math.log(self.decay)))).astype(FLOAT32)


def make_averaging(config: Mapping[str, Any]) -> Averaging:
    return construct(Averaging, config)


class Updater:
    """Holds an optimizer with its state for some parameters."""

    def __init__(
        self,
        optimizer: Optimizer,
        params: Mapping[str, Variable],
        clipping: Clipping | None = None,
        averaging: Averaging | None = None,
        groups: Mapping[Variable, ParamGroup] | None = None,
    ) -> None:
        self.optimizer, self.params, self.clipping = optimizer, dict(params), clipping
        self._averaging, self._groups = averaging, groups or {}
        self.slots = {
            name: {
                slot: _like(param, f"{slot}/{name}", filled(start)) for slot, start in optimizer.slots.items()
            }
            for name, param in params.items()
        }
        self.averages: dict[Tensor, Variable] = {
            param: _like(param, f"average/{name}", _copy_of(param))
            for name, param in params.items()
            if averaging
        }

    def states(self) -> dict[str, Variable]:
        """Returns what resuming needs. If checkpoints hold averages, that includes the parameters."""
        own = [*(slot for slots in self.slots.values() for slot in slots.values()), *self.averages.values()]
        current = {f"current/{name}": param for name, param in self.params.items() if self.averages}
        return {str(each.name): each for each in own} | current

    def update(self, grads: Mapping[str, Tensor | None], step: Step) -> list[Tensor]:
        """Returns the assignments of one step. As in PyTorch, a parameter with no gradient is left alone."""
        groups = dict.fromkeys(self._groups.get(param) for param in self.params.values())
        rules, graph, assignments = {each: self._rule(each, step) for each in groups}, get_default_graph(), []
        share = self._averaging.share(step) if self._averaging else None
        given: Mapping[str, Tensor] = {name: grad for name, grad in grads.items() if grad is not None}
        with graph.name_scope("(clipping)"):
            given = self.clipping(given) if self.clipping else given
        for name, grad in given.items():
            param = self.params[name]
            with graph.name_scope(f"{name}/update"):
                value, kept = rules[self._groups.get(param)](param, grad, self.slots[name])
                assignments += [ops.assign(self.slots[name][slot], new) for slot, new in kept.items()]
                if share is not None:
                    average = self.averages[param]
                    assignments.append(ops.assign(average, average + (value - average) * share))
                assignments.append(ops.assign(param, value))
        return assignments

    def _rule(self, group: ParamGroup | None, step: Step) -> Rule:
        if group is None:
            return self.optimizer.rule(step)
        decay = self.optimizer.weight_decay if group.weight_decay is None else group.weight_decay
        optimizer = replace(self.optimizer, weight_decay=decay)  # type: ignore[type-var]
        return optimizer.rule(step._replace(rate=step.rate * group.lr_scale))


def _like(param: Variable, name: str, initializer: Initializer) -> Variable:
    return Variable(*param.spec, initializer=initializer, order=param.order, name=name)


def _copy_of(param: Variable) -> Initializer:
    return lambda shape, random: param.numpy()
