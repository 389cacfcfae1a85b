"""Lets a job train for longer than its schedule was made for."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from engine.kernels.dtypes import Array
from engine.train.optimizers import Optimizer
from engine.train.schedules import Schedule


@dataclass(frozen=True)
class Extension:
    """After `epoch` epochs, the job's end was moved from `old_epochs` to `epochs`."""

    epoch: int
    old_epochs: int
    epochs: int


class Extended(Schedule):
    """Starts a schedule over where an extension finds it spent, and otherwise lets it go on as it was.

    That follows from the extensions and the history alone, so it has no state of its own to save.
    """

    def __init__(self, original: Schedule, extensions: Sequence[Extension]) -> None:
        self._original, self._extensions = original, extensions

    def adapt(self, optimizer: Optimizer) -> Optimizer:
        return self._original.adapt(optimizer)

    def table(self, optimizer: Optimizer, steps: Array, steps_per_epoch: int, history: Array) -> Array:
        """Returns the rates and momenta for some steps, which must be of one epoch."""
        epoch = int(steps[0]) // steps_per_epoch
        start, schedule = self._in_force(optimizer.lr, epoch, steps_per_epoch, history)
        return schedule.table(optimizer, steps - start * steps_per_epoch, steps_per_epoch, history[start:])

    def history_for_stopping(self, base: float, steps_per_epoch: int, history: Array) -> Array:
        """Returns the epochs since the extension. A repeated cycle gets worse first, so it is not judged."""
        start, schedule = self._in_force(base, len(history), steps_per_epoch, history)
        if schedule is not self._original and schedule.cycle_epochs(steps_per_epoch):
            return history[:0]
        return history[max(start, self._extensions[-1].epoch) :]

    def _in_force(
        self, base: float, epoch: int, steps_per_epoch: int, history: Array
    ) -> tuple[int, Schedule]:
        """Returns the schedule that this epoch follows, after the epoch at which it started."""
        start, schedule = 0, self._original
        for extension, following in zip_longest(self._extensions, self._extensions[1:]):
            cycle = schedule.cycle_epochs(steps_per_epoch)
            end = max(extension.epoch, start + cycle if cycle else extension.old_epochs)
            for at in (extension.epoch, end):
                if at > epoch or at >= (following.epoch if following else extension.epochs):
                    break
                step = np.array([(at - start) * steps_per_epoch])
                rate = np.max(schedule.rates(base, step, step // steps_per_epoch, history[start:at]))
                if (cycle and at == end) or (at > start and schedule.is_spent(base, float(rate))):
                    start, schedule = at, self._original.restarted((extension.epochs - at) * steps_per_epoch)
                    break
        return start, schedule
