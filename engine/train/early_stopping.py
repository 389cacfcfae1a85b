"""Stops training early, once the monitored metric no longer improves."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from engine.fields import About, construct
from engine.kernels.dtypes import Array
from engine.train.settings import Settings


@dataclass
class EarlyStopping(Settings):
    patience: Annotated[int, About("Stop after this many epochs in a row without progress.", minimum=1)] = 5
    min_delta: Annotated[
        float, About("How much better than the best a value must be to count.", minimum=0)
    ] = 0.0

    has_kinds = False

    def is_due(self, history: Array) -> bool:
        """Returns whether to stop, given a trainer's history."""
        best, waited = -math.inf, 0
        for value, better in history.tolist():
            best, waited = (
                (value * better, 0) if value * better > best + self.min_delta else (best, waited + 1)
            )
        return waited >= self.patience


def make_early_stopping(config: Mapping[str, Any]) -> EarlyStopping:
    return construct(EarlyStopping, config)
