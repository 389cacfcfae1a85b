"""Compares a network's validation scores with those of its strong baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from app.learning.selection import higher_is_better
from app.learning.uncertainty import unpacked


@dataclass(frozen=True)
class BaselineComparison:
    """`is_clear` tells whether the baseline's score lies outside the 95% interval of the network's."""

    metric: str
    network: float
    baseline: float
    better: Literal["network", "baseline", "neither"]
    is_clear: bool


def compare(
    network: Mapping[str, float], baseline: Mapping[str, float], usual: Sequence[str], monitor: str
) -> list[BaselineComparison]:
    """Compares each head by the job's `monitor` if that is one of its scores, or else by its `usual` one."""
    scores, intervals, _ = unpacked(network)
    comparisons = []
    for default in usual:
        is_monitored = monitor in baseline and monitor.rpartition(".")[0] == default.rpartition(".")[0]
        if (metric := monitor if is_monitored else default) not in scores:
            continue
        ours, theirs = scores[metric], baseline[metric]
        is_ahead = (ours > theirs) == higher_is_better(metric)
        better: Literal["network", "baseline"] = "network" if is_ahead else "baseline"
        is_clear = metric in intervals and not intervals[metric][0] <= theirs <= intervals[metric][1]
        comparisons.append(
            BaselineComparison(metric, ours, theirs, "neither" if ours == theirs else better, is_clear)
        )
    return comparisons
