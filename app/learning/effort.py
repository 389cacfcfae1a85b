"""Names how much work a suggested job may be."""

from typing import Literal

Effort = Literal["quick", "good", "best"]

STEP_FACTORS: dict[Effort, float] = {"quick": 0.3, "good": 1, "best": 3}
"""A template that has no rules of its own for effort trains so many times as long."""
