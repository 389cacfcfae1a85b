"""Reports where a step's time goes. A fused kernel counts for the layer whose work it began as."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from engine.layers.network import Network

Phase = Literal["forward", "backward", "update"]

PHASES: tuple[Phase, ...] = ("forward", "backward", "update")
OTHER = "(other)"


@dataclass(frozen=True)
class Timing:
    """Holds the mean clock seconds of some steps. Kernels share the time that threads wait."""

    steps: int
    kernels: Sequence[tuple[str, float]]
    """Each kernel comes with its label, in the plan's order."""
    layers: dict[str, dict[Phase, float]]
    """Layers come in the network's order, then `(batch)`, `(loss)` and the like. Idle ones are left out."""

    @property
    def seconds(self) -> float:
        return sum(seconds for _, seconds in self.kernels)


def timing_of(network: Network, steps: int, kernels: Sequence[tuple[str, float]]) -> Timing:
    found: dict[str, dict[Phase, float]] = {}
    for label, seconds in kernels:
        path, phase = _origin(label)
        found.setdefault(path, dict.fromkeys(PHASES, 0.0))[phase] += seconds
    order = dict.fromkeys([*(path for path, _ in network.named_layers()), *sorted(found)])
    return Timing(steps, kernels, {path: found[path] for path in order if path in found})


def mean_timing(network: Network, plans: Sequence[tuple[int, Timing | None]]) -> Timing | None:
    """Returns the mean step of several plans, each given with its number of steps in an epoch."""
    timed = [(count, timing) for count, timing in plans if timing]
    if not timed:
        return None
    total = sum(count for count, _ in timed)
    kernels = [(label, seconds * (count / total)) for count, each in timed for label, seconds in each.kernels]
    return timing_of(network, sum(timing.steps for _, timing in timed), kernels)


def _origin(label: str) -> tuple[str, Phase]:
    """Returns the layer and phase of a label such as `fc/MatMul/grad/Sum` or `fc.bias/update/Assign`."""
    scope, *within = label.split("/")
    if not within:
        return OTHER, "update"  # the counters, and what the optimizer works out once for all weights
    if within[0] == "update":
        return scope.rpartition(".")[0] or OTHER, "update"
    if scope in ("(clipping)", "(replicas)", "(accumulation)"):
        return scope, "update"
    return scope, "backward" if "grad" in within else "forward"
