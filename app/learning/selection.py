"""Compares a job's epochs, for its best checkpoint, early stopping and a plateau schedule."""

from collections.abc import Mapping
from dataclasses import dataclass

from app.learning.tasks.base import LOWER_IS_BETTER
from app.learning.uncertainty import VALIDATION_ROWS

Metrics = Mapping[str, float]

# On fewer rows, the epoch that scores best is the one that happens to suit them.
MIN_VALIDATION_ROWS = 10
_TIE_BREAK = 1e-9  # Less than any step of a metric that counts rows.


def higher_is_better(metric: str) -> bool:
    return not metric.endswith(LOWER_IS_BETTER)


def watched(monitor: str, *, validated: bool) -> str:
    """Returns the metric that a job follows. Without validation, only loss and accuracy are measured."""
    return monitor if validated else "accuracy" if monitor.removeprefix("val_") == "accuracy" else "loss"


@dataclass(frozen=True)
class Selection:
    """Holds a job's rules for comparing epochs. The defaults are those of jobs stored without any."""

    min_rows: int = 1
    breaks_ties: bool = False

    def trusts(self, metrics: Metrics) -> bool:
        """Returns whether an epoch was validated on enough rows to be told from another."""
        return "val_loss" in metrics and metrics.get(VALIDATION_ROWS, self.min_rows) >= self.min_rows

    def watched(self, monitor: str, metrics: Metrics) -> str:
        name = watched(monitor, validated=self.trusts(metrics))
        # Training's accuracy is not measured where there are several heads or no classes.
        return name if name in metrics or self.trusts(metrics) else "loss"

    def value(self, name: str, metrics: Metrics) -> float:
        """Returns the metric, moved just enough that of two equal scores the lower loss is the better."""
        if not (self.breaks_ties and higher_is_better(name)):
            return metrics[name]
        loss = metrics["val_loss" if name.startswith("val_") else "loss"]
        return metrics[name] - _TIE_BREAK * loss / (1 + abs(loss))

    def beats(self, monitor: str, new: Metrics, best: Metrics) -> bool:
        """Returns whether a checkpoint takes over as the best. Without rows to judge by, the last does."""
        if "val_loss" not in best:
            return True
        if not self.trusts(best):
            return bool(new)
        if monitor not in new:
            return False
        ours, theirs = self.value(monitor, new), self.value(monitor, best)
        return ours > theirs if higher_is_better(monitor) else ours < theirs


SELECTION = Selection(MIN_VALIDATION_ROWS, breaks_ties=True)
