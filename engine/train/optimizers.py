"""Optimizers, with PyTorch's names, settings and arithmetic. An update is part of the step's graph."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from engine import ops
from engine.core.graph import get_default_graph
from engine.core.tensor import Tensor
from engine.core.variable import Variable
from engine.errors import ConfigError
from engine.fields import About, check_fields, config_of, construct_by_type
from engine.kernels.dtypes import FLOAT32, FLOAT64

Rate = Annotated[float, About("The learning rate.", minimum=0)]
Decay = Annotated[float, About("How strongly weights are pulled toward zero.", minimum=0)]
# From a parameter, its gradient and the optimizer's state for it, the new values of the first and the last.
Rule = Callable[[Tensor, Tensor, Mapping[str, Tensor]], tuple[Tensor, dict[str, Tensor]]]


class Optimizer(ABC):
    lr: float

    def __post_init__(self) -> None:
        check_fields(self)

    def config(self) -> dict[str, Any]:
        return config_of(self)

    @property
    @abstractmethod
    def slots(self) -> tuple[str, ...]:
        """The names of the tensors that it keeps for each parameter. All start at zero."""

    @abstractmethod
    def rule(self, rate: Tensor, count: Tensor) -> Rule:
        """For the update numbered `count`, from 1. Both are float64 scalars."""


class Updater:
    """An optimizer with its state for some parameters."""

    def __init__(self, optimizer: Optimizer, params: Mapping[str, Variable]) -> None:
        self.optimizer, self.params = optimizer, dict(params)
        self.rate = Variable((), FLOAT64, name="learning_rate")
        self.rate.set_value(optimizer.lr)
        self.slots = {
            name: {
                slot: Variable(*param.spec, order=param.order, name=f"{slot}/{name}")
                for slot in optimizer.slots
            }
            for name, param in params.items()
        }

    def update(self, grads: Mapping[str, Tensor | None], count: Tensor) -> list[Tensor]:
        """The assignments of one step. As in PyTorch, a parameter with no gradient is left alone."""
        rule = self.optimizer.rule(self.rate, count.astype(FLOAT64))
        assignments = []
        for name, grad in grads.items():
            if grad is not None:
                with get_default_graph().name_scope(f"{name}/update"):
                    value, kept = rule(self.params[name], grad, self.slots[name])
                    assignments += [ops.assign(self.slots[name][slot], new) for slot, new in kept.items()]
                    assignments.append(ops.assign(self.params[name], value))
        return assignments


@dataclass
class SGD(Optimizer):
    lr: Rate = 1e-3
    momentum: Annotated[float, About("How much of the last step carries on.", minimum=0)] = 0.0
    dampening: Annotated[float, About("How much of each new gradient the momentum leaves out.")] = 0.0
    weight_decay: Decay = 0.0
    nesterov: Annotated[bool, About("Look ahead along the momentum.")] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nesterov and (not self.momentum or self.dampening):
            raise ConfigError("`nesterov` needs a `momentum` above 0, and no `dampening`.", key="nesterov")

    @property
    def slots(self) -> tuple[str, ...]:
        return ("momentum_buffer",) if self.momentum else ()

    def rule(self, rate: Tensor, count: Tensor) -> Rule:
        step_size = rate.astype(FLOAT32)
        share = ops.where(count > 1, 1 - self.dampening, ops.constant(1.0)) if self.dampening else 1

        def update(
            param: Tensor, grad: Tensor, state: Mapping[str, Tensor]
        ) -> tuple[Tensor, dict[str, Tensor]]:
            grad = _decayed(grad, param, self.weight_decay)
            if not self.momentum:
                return param - grad * step_size, {}
            velocity = state["momentum_buffer"] * self.momentum + grad * share
            direction = grad + velocity * self.momentum if self.nesterov else velocity
            return param - direction * step_size, {"momentum_buffer": velocity}

        return update


@dataclass
class Adam(Optimizer):
    lr: Rate = 1e-3
    betas: Annotated[
        tuple[float, float],
        About("How slowly the means of the gradient and its square move.", minimum=0, below=1),
    ] = (0.9, 0.999)
    eps: Annotated[float, About("Added to the divisor, to keep clear of zero.", minimum=0)] = 1e-8
    weight_decay: Decay = 0.0

    @property
    def slots(self) -> tuple[str, ...]:
        return ("exp_avg", "exp_avg_sq")

    def rule(self, rate: Tensor, count: Tensor) -> Rule:
        first, second = self.betas
        step_size = (rate / (1 - _power(first, count))).astype(FLOAT32)
        correction = (1 / ops.sqrt(1 - _power(second, count))).astype(FLOAT32)

        def update(
            param: Tensor, grad: Tensor, state: Mapping[str, Tensor]
        ) -> tuple[Tensor, dict[str, Tensor]]:
            grad = _decayed(grad, param, self.weight_decay)
            mean = state["exp_avg"] * first + grad * (1 - first)
            square = state["exp_avg_sq"] * second + grad * grad * (1 - second)
            step = mean / (ops.sqrt(square) * correction + self.eps)
            return param - step * step_size, {"exp_avg": mean, "exp_avg_sq": square}

        return update


def _decayed(grad: Tensor, param: Tensor, weight_decay: float) -> Tensor:
    return grad + param * weight_decay if weight_decay else grad


def _power(base: float, exponent: Tensor) -> Tensor:
    return ops.exp(exponent * (math.log(base) if base else -math.inf))


OPTIMIZERS: dict[str, type[Optimizer]] = {optimizer.__name__: optimizer for optimizer in (SGD, Adam)}


def make_optimizer(config: Mapping[str, Any]) -> Optimizer:
    return construct_by_type("optimizer", OPTIMIZERS, config)
