"""Decides when a worker samples its layers' health."""

import math
import time
import traceback
from dataclasses import asdict

from app.jobs.messages import HealthSample, Notice
from engine.train.ensemble_trainer import AnyTrainer

MAX_SHARE_OF_TIME = 0.01
MIN_SECONDS_BETWEEN = 1.0


class HealthSampler:
    """Samples layer health. The first sample compiles a step, so it waits until that is cheap or wanted."""

    def __init__(self) -> None:
        self.has_sampled = False
        self._seconds_trained = 0.0
        self._cost: float | None = None
        self._is_cost_guessed = self._has_failed = False

    def count_compiling(self, seconds: float) -> None:
        """Records how long a step took to compile, which is about what the first sample will cost."""
        if self._cost is None:
            self._cost = seconds

    def count(self, seconds: float, steps: int) -> None:
        self._seconds_trained += seconds
        if self._cost is not None and self._is_cost_guessed:
            self._cost = min(self._cost, 2 * seconds / steps)

    def is_due(self, *, wanted: bool) -> bool:
        if self._cost is None or self._has_failed:
            return False
        is_cheap = self._seconds_trained >= max(MIN_SECONDS_BETWEEN, self._cost / MAX_SHARE_OF_TIME)
        return is_cheap or (wanted and not self.has_sampled)

    def sample(self, trainer: AnyTrainer) -> HealthSample | Notice:
        """Returns the layers' health, or a notice if that fails, since training can go on without it."""
        start = time.perf_counter()
        try:
            layers = [asdict(layer) for layer in trainer.health()]
        except Exception as error:
            traceback.print_exc()
            self.has_sampled, self._has_failed = False, True
            cause = str(error) or type(error).__name__
            return Notice(
                f"The layers' health could not be measured, and training goes on without it: {cause}"
            )
        seconds = time.perf_counter() - start
        # After the first, a sample compiles nothing, and costs about as much as the steps still to come.
        self._cost, self._is_cost_guessed = seconds, not self.has_sampled
        self._seconds_trained, self.has_sampled = 0.0, True
        for layer in layers:
            overflowed = [
                key for key, value in layer.items() if isinstance(value, float) and not math.isfinite(value)
            ]
            layer |= {**dict.fromkeys(overflowed), "overflows": bool(overflowed)}
        return HealthSample(trainer.step, layers)
