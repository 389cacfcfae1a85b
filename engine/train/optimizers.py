"""Defines the optimizers, with PyTorch's names, settings and arithmetic. An update is part of the graph."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple, Self

from engine import ops
from engine.core.tensor import Tensor
from engine.errors import ConfigError
from engine.fields import About, construct_by_type
from engine.kernels.dtypes import FLOAT32
from engine.train.settings import Settings

Rate = Annotated[float, About("The learning rate.", minimum=0)]
Decay = Annotated[float, About("How strongly weights are pulled toward zero.", minimum=0)]
Momentum = Annotated[float, About("How much of the last step carries on.", minimum=0)]
Epsilon = Annotated[float, About("Added to the divisor, to keep clear of zero.", minimum=0)]
State = Mapping[str, Tensor]
# From a parameter, its gradient and the optimizer's state for it, the new values of the first and the last.
Rule = Callable[[Tensor, Tensor, State], tuple[Tensor, State]]


class Step(NamedTuple):
    """Holds what may change from one update to the next, as float64 scalars."""

    number: Tensor  # from 1
    rate: Tensor
    momentum: Tensor


class Optimizer(Settings, ABC):
    lr: float
    weight_decay: float

    @property
    @abstractmethod
    def slots(self) -> dict[str, float]:
        """Returns the tensors that the optimizer keeps for each parameter, with their starting values."""

    @abstractmethod
    def rule(self, step: Step) -> Rule: ...

    @property
    def inertia(self) -> float:
        """Returns the setting that a schedule varies as the momentum."""
        return float(getattr(self, "momentum", 0))

    def with_inertia(self, momentum: float) -> Self:
        if not hasattr(self, "momentum"):
            raise ConfigError(
                f"{type(self).__name__} has no momentum to cycle. Set `cycle_momentum` to false."
            )
        return replace(self, momentum=momentum)  # type: ignore[type-var]

    def decayed(self, grad: Tensor, param: Tensor) -> Tensor:
        return grad + param * self.weight_decay if self.weight_decay else grad


@dataclass
class SGD(Optimizer):
    lr: Rate = 1e-3
    momentum: Momentum = 0.0
    dampening: Annotated[float, About("How much of each new gradient the momentum leaves out.")] = 0.0
    weight_decay: Decay = 0.0
    nesterov: Annotated[bool, About("Look ahead along the momentum.")] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nesterov and (not self.momentum or self.dampening):
            raise ConfigError("`nesterov` needs a `momentum` above 0, and no `dampening`.", key="nesterov")

    @property
    def slots(self) -> dict[str, float]:
        return {"momentum_buffer": 0} if self.momentum else {}

    def rule(self, step: Step) -> Rule:
        rate, momentum = step.rate.astype(FLOAT32), step.momentum.astype(FLOAT32)
        share = ops.where(step.number > 1, 1 - self.dampening, ops.constant(1.0)) if self.dampening else 1

        def update(param: Tensor, grad: Tensor, state: State) -> tuple[Tensor, State]:
            grad = self.decayed(grad, param)
            if not self.momentum:
                return param - grad * rate, {}
            velocity = state["momentum_buffer"] * momentum + grad * share
            direction = grad + velocity * momentum if self.nesterov else velocity
            return param - direction * rate, {"momentum_buffer": velocity}

        return update


@dataclass
class Adam(Optimizer):
    lr: Rate = 1e-3
    betas: Annotated[
        tuple[float, float],
        About("How slowly the means of the gradient and its square move.", minimum=0, below=1),
    ] = (0.9, 0.999)
    eps: Epsilon = 1e-8
    weight_decay: Decay = 0.0
    amsgrad: Annotated[bool, About("Divide by the greatest mean square so far.")] = False

    @property
    def slots(self) -> dict[str, float]:
        return dict.fromkeys(["exp_avg", "exp_avg_sq", *["max_exp_avg_sq"] * self.amsgrad], 0)

    @property
    def inertia(self) -> float:
        return self.betas[0]

    def with_inertia(self, momentum: float) -> Self:
        return replace(self, betas=(momentum, self.betas[1]))

    def rule(self, step: Step) -> Rule:
        second = self.betas[1]
        first, rest = step.momentum.astype(FLOAT32), (1 - step.momentum).astype(FLOAT32)
        step_size = (step.rate / (1 - step.momentum**step.number)).astype(FLOAT32)
        second_power = ops.exp(step.number * (math.log(second) if second else -math.inf))
        correction = (1 / ops.sqrt(1 - second_power)).astype(FLOAT32)

        def update(param: Tensor, grad: Tensor, state: State) -> tuple[Tensor, State]:
            grad = self.decayed(grad, param)
            mean = state["exp_avg"] * first + grad * rest
            square = state["exp_avg_sq"] * second + grad * grad * (1 - second)
            kept = {"exp_avg": mean, "exp_avg_sq": square}
            if self.amsgrad:
                greatest = state["max_exp_avg_sq"]
                square = kept["max_exp_avg_sq"] = ops.where(greatest > square, greatest, square)
            return param - mean / (ops.sqrt(square) * correction + self.eps) * step_size, kept

        return update


@dataclass
class AdamW(Adam):
    """Works as Adam, but shrinks the weights themselves and leaves the gradient alone."""

    weight_decay: Decay = 0.01

    def decayed(self, grad: Tensor, param: Tensor) -> Tensor:
        return grad

    def rule(self, step: Step) -> Rule:
        adam, kept = super().rule(step), (1 - step.rate * self.weight_decay).astype(FLOAT32)
        return lambda param, grad, state: adam(param * kept, grad, state)


@dataclass
class RMSprop(Optimizer):
    lr: Rate = 0.01
    alpha: Annotated[
        float, About("How slowly the mean square of the gradient moves.", minimum=0, maximum=1)
    ] = 0.99
    eps: Epsilon = 1e-8
    weight_decay: Decay = 0.0
    momentum: Momentum = 0.0
    centered: Annotated[bool, About("Divide by the gradient's spread rather than its size.")] = False

    @property
    def slots(self) -> dict[str, float]:
        return dict.fromkeys(
            ["square_avg", *["grad_avg"] * self.centered, *["momentum_buffer"] * bool(self.momentum)], 0
        )

    def rule(self, step: Step) -> Rule:
        rate, momentum = step.rate.astype(FLOAT32), step.momentum.astype(FLOAT32)

        def update(param: Tensor, grad: Tensor, state: State) -> tuple[Tensor, State]:
            grad = self.decayed(grad, param)
            square = state["square_avg"] * self.alpha + grad * grad * (1 - self.alpha)
            kept = {"square_avg": square}
            if self.centered:
                mean = kept["grad_avg"] = state["grad_avg"] * self.alpha + grad * (1 - self.alpha)
                square = ops.relu(square - mean * mean)  # rounding can take it below zero
            direction = grad / (ops.sqrt(square) + self.eps)
            if self.momentum:
                direction = kept["momentum_buffer"] = state["momentum_buffer"] * momentum + direction
            return param - direction * rate, kept

        return update


@dataclass
class Adagrad(Optimizer):
    lr: Rate = 0.01
    lr_decay: Annotated[float, About("How fast the learning rate falls with each step.", minimum=0)] = 0.0
    weight_decay: Decay = 0.0
    initial_accumulator_value: Annotated[float, About("What the sum of squares starts at.", minimum=0)] = 0.0
    eps: Epsilon = 1e-10

    @property
    def slots(self) -> dict[str, float]:
        return {"sum": self.initial_accumulator_value}

    def rule(self, step: Step) -> Rule:
        rate = (step.rate / (1 + (step.number - 1) * self.lr_decay)).astype(FLOAT32)

        def update(param: Tensor, grad: Tensor, state: State) -> tuple[Tensor, State]:
            grad = self.decayed(grad, param)
            total = state["sum"] + grad * grad
            return param - grad / (ops.sqrt(total) + self.eps) * rate, {"sum": total}

        return update


OPTIMIZERS: dict[str, type[Optimizer]] = {
    kind.__name__: kind for kind in (SGD, Adam, AdamW, RMSprop, Adagrad)
}


def make_optimizer(config: Mapping[str, Any]) -> Optimizer:
    return construct_by_type("optimizer", OPTIMIZERS, config)
