"""Says which row of a window or its horizon each feature of a forecast's Input is read from."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from app.data.dataset import Rows
from app.learning.timeline import Timeline

Role = Literal["past", "ahead", "step", "season", "fixed", "mean", "last", "level", "zero", "padding"]


@dataclass(frozen=True)
class Reading:
    """Places one feature of an Input in time. Checkpoints store its fields.

    An Input of history has a row for each of the window's. That is read from the `past` row, or from the one
    a horizon `ahead` of it. The future Input has a row for each step ahead. That is read from `back` rows
    before the `step`, or from the window's rows at the same point of a `season`, from the latest `back`.
    Every other role is the same for all steps: a column that is `fixed`, its `mean` over the latest `back`
    rows, or a summary of the target's window.
    """

    role: Role
    back: int = 0
    season: int = 1

    def lines(self, timeline: Timeline) -> Rows:
        """Returns the line that each of the Input's rows reads, counted from the window's first."""
        match self.role:
            case "past":
                return np.arange(timeline.window)
            case "ahead":
                return np.arange(timeline.window) + timeline.horizon
            case "step":
                return np.arange(timeline.horizon) + timeline.window - self.back
            case "season":
                return timeline.same_phase(self.season)[:, self.back]
        return np.full(timeline.horizon, timeline.window - 1)
