"""Defines the learning-rate schedules, with PyTorch's names, settings and arithmetic, and a warm-up."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

import numpy as np

from engine.errors import ConfigError
from engine.fields import About, construct_by_type
from engine.kernels.dtypes import Array
from engine.train.optimizers import Optimizer
from engine.train.settings import Settings

Gamma = Annotated[float, About("What the rate is multiplied by.", above=0, maximum=1)]

_SPENT_SHARE = 0.0101  # of the full rate: a hundredth, however it was rounded


@dataclass(kw_only=True)
class Schedule(Settings):
    warmup_steps: Annotated[
        int, About("Over this many first steps, the rate climbs evenly to the schedule's.", minimum=0)
    ] = 0

    def fitted(self, optimizer: Optimizer, epochs: int, steps_per_epoch: int) -> Self:
        """Returns the schedule with the job's defaults filled in, so longer training does not move it."""
        return self

    def adapt(self, optimizer: Optimizer) -> Optimizer:
        return optimizer

    def table(self, optimizer: Optimizer, steps: Array, steps_per_epoch: int, history: Array) -> Array:
        """Returns the rate and the momentum, as two rows, for steps numbered from 0.

        `history` has a row for each finished epoch: the monitored value, and 1 if higher is better or else
        -1.
        """
        rates = self.rates(optimizer.lr, steps, steps // steps_per_epoch, history)
        warmth = np.minimum(1, (steps + 1) / max(1, self.warmup_steps))
        return np.stack(np.broadcast_arrays(rates * warmth, self.momenta(optimizer.inertia, steps)))

    def rates(self, base: float, steps: Array, epochs: Array, history: Array) -> Array | float:
        return base

    def momenta(self, base: float, steps: Array) -> Array | float:
        return base

    def cycle_epochs(self, steps_per_epoch: int) -> int | None:
        """Returns the epochs after which the schedule has run its course, if it has an end."""
        return None

    def is_spent(self, base: float, rate: float) -> bool:
        """Returns whether the rate has fallen so far that more epochs would teach next to nothing."""
        return rate <= _SPENT_SHARE * base

    def restarted(self, steps: int) -> Self:
        """Returns the schedule to start over with, for so many more steps."""
        return replace(self, warmup_steps=min(self.warmup_steps, steps // 4))

    def history_for_stopping(self, base: float, steps_per_epoch: int, history: Array) -> Array:
        """Returns the epochs that early stopping may judge."""
        return history


class Constant(Schedule):
    """Keeps the optimizer's own rate, after any warm-up."""


@dataclass(kw_only=True)
class Counted(Schedule):
    interval: Annotated[Literal["epoch", "step"], About("What it counts.")] = "epoch"

    def rates(self, base: float, steps: Array, epochs: Array, history: Array) -> Array | float:
        return self.after(base, epochs if self.interval == "epoch" else steps)

    def after(self, base: float, count: Array) -> Array:
        raise NotImplementedError


@dataclass
class StepLR(Counted):
    step_size: Annotated[int, About("How long the rate holds between drops.", minimum=1, example=10)]
    gamma: Gamma = 0.1

    def after(self, base: float, count: Array) -> Array:
        return np.asarray(base * float(self.gamma) ** (count // self.step_size))


@dataclass
class ExponentialLR(Counted):
    gamma: Annotated[
        float, About("What the rate is multiplied by each time.", above=0, maximum=1, example=0.9)
    ]

    def after(self, base: float, count: Array) -> Array:
        return base * float(self.gamma) ** count


@dataclass
class CosineAnnealingLR(Counted):
    T_max: Annotated[
        int | None, About("How long it takes to fall. By default, the whole job.", minimum=1)
    ] = None
    eta_min: Annotated[float, About("The rate that it falls to.", minimum=0)] = 0.0

    def fitted(self, optimizer: Optimizer, epochs: int, steps_per_epoch: int) -> Self:
        return replace(self, T_max=self.T_max or epochs * (steps_per_epoch if self.interval == "step" else 1))

    def after(self, base: float, count: Array) -> Array:
        return _cosine(base, self.eta_min, count / _known(self.T_max, "T_max"))

    def cycle_epochs(self, steps_per_epoch: int) -> int:
        return math.ceil(_known(self.T_max, "T_max") / (steps_per_epoch if self.interval == "step" else 1))

    def restarted(self, steps: int) -> Self:
        return replace(super().restarted(steps), T_max=steps, interval="step")


@dataclass
class OneCycleLR(Schedule):
    """Raises the rate to a peak and lowers it again, by steps. Past its end, it holds its last values."""

    max_lr: Annotated[float | None, About("The peak rate. By default, the optimizer's.", minimum=0)] = None
    total_steps: Annotated[int | None, About("The cycle's length. By default, the whole job.", minimum=1)] = (
        None
    )
    pct_start: Annotated[float, About("The share of the cycle spent rising.", minimum=0, maximum=1)] = 0.3
    anneal_strategy: Annotated[Literal["cos", "linear"], About("The shape of the rise and the fall.")] = "cos"
    cycle_momentum: Annotated[bool, About("Lower the momentum while the rate is high.")] = True
    base_momentum: Annotated[float, About("The momentum at the peak.", minimum=0, below=1)] = 0.85
    max_momentum: Annotated[float, About("The momentum at both ends.", above=0, below=1)] = 0.95
    div_factor: Annotated[float, About("The peak rate over the first.", above=0)] = 25.0
    final_div_factor: Annotated[float, About("The first rate over the last.", above=0)] = 1e4

    def fitted(self, optimizer: Optimizer, epochs: int, steps_per_epoch: int) -> Self:
        self.adapt(optimizer)
        peak = optimizer.lr if self.max_lr is None else self.max_lr
        return replace(self, max_lr=peak, total_steps=self.total_steps or epochs * steps_per_epoch)

    def adapt(self, optimizer: Optimizer) -> Optimizer:
        return optimizer.with_inertia(self.max_momentum) if self.cycle_momentum else optimizer

    def rates(self, base: float, steps: Array, epochs: Array, history: Array) -> Array | float:
        peak = base if self.max_lr is None else self.max_lr
        first = peak / self.div_factor
        return self._cycle(steps, first, peak, first / self.final_div_factor)

    def momenta(self, base: float, steps: Array) -> Array | float:
        return (
            self._cycle(steps, self.max_momentum, self.base_momentum, self.max_momentum)
            if self.cycle_momentum
            else base
        )

    def cycle_epochs(self, steps_per_epoch: int) -> int:
        return math.ceil(_known(self.total_steps, "total_steps") / steps_per_epoch)

    def is_spent(self, base: float, rate: float) -> bool:
        return super().is_spent(base if self.max_lr is None else self.max_lr, rate)

    def restarted(self, steps: int) -> Self:
        """Returns a new cycle.

        Its last step learns nothing and might be the only one, so it falls after the end.
        """
        return replace(super().restarted(steps), total_steps=steps + 1)

    def _cycle(self, steps: Array, first: float, middle: float, last: float) -> Array:
        end = _known(self.total_steps, "total_steps") - 1
        turn, tiny = self.pct_start * (end + 1) - 1, 1e-9
        rising, falling = steps / max(turn, tiny), np.minimum(1, (steps - turn) / max(end - turn, tiny))
        between = _cosine if self.anneal_strategy == "cos" else lambda a, b, share: a + (b - a) * share
        return np.where(steps <= turn, between(first, middle, rising), between(middle, last, falling))


@dataclass
class ReduceLROnPlateau(Schedule):
    """Lowers the rate when the job's monitored metric stops improving, as judged once an epoch."""

    mode: Annotated[
        Literal["min", "max"] | None, About("Which way is better. By default, as the metric has it.")
    ] = None
    factor: Annotated[float, About("What the rate is multiplied by.", above=0, below=1)] = 0.1
    patience: Annotated[int, About("How many epochs without progress it lets pass.", minimum=0)] = 10
    threshold: Annotated[float, About("How much better a value must be to count.", minimum=0)] = 1e-4
    threshold_mode: Annotated[
        Literal["rel", "abs"], About("Whether that is a share of the best or an amount.")
    ] = "rel"
    cooldown: Annotated[int, About("How many epochs it rests after a drop.", minimum=0)] = 0
    min_lr: Annotated[float, About("The rate that it stops at.", minimum=0)] = 0.0
    eps: Annotated[float, About("A drop smaller than this is not made.", minimum=0)] = 1e-8

    def rates(self, base: float, steps: Array, epochs: Array, history: Array) -> Array | float:
        """Returns the rate by replaying the history, so that the schedule has no state of its own to save."""
        rate, best, bad, resting = base, -math.inf, 0, 0
        for value, better in history.tolist():
            sign = better if self.mode is None else 1 if self.mode == "max" else -1
            bar = (
                best * (1 + sign * self.threshold) if self.threshold_mode == "rel" else best + self.threshold
            )
            best, bad = (sign * value, 0) if sign * value > bar or best == -math.inf else (best, bad + 1)
            if resting:
                resting, bad = resting - 1, 0
            if bad > self.patience:
                lower = max(rate * self.factor, self.min_lr)
                rate, resting, bad = lower if rate - lower > self.eps else rate, self.cooldown, 0
        return rate

    def is_spent(self, base: float, rate: float) -> bool:
        return super().is_spent(base, rate) or rate <= self.min_lr < base


def _cosine(start: float, end: float, share: Array) -> Array:
    return np.asarray(end + (start - end) / 2 * (np.cos(np.pi * share) + 1))


def _known(value: int | None, key: str) -> int:
    if value is None:
        raise ConfigError(
            f"The schedule needs `{key}`. Give it, or use `fitted`.", code="missing_key", key=key
        )
    return value


SCHEDULES: dict[str, type[Schedule]] = {
    kind.__name__: kind
    for kind in (Constant, StepLR, ExponentialLR, CosineAnnealingLR, OneCycleLR, ReduceLROnPlateau)
}


def make_schedule(config: Mapping[str, Any]) -> Schedule:
    return construct_by_type("schedule", SCHEDULES, config)
