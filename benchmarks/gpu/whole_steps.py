"""Whole steps of Adam at a model's real batch size, against the NumPy reference."""

from typing import NamedTuple

import numpy as np

from benchmarks.gpu.cases import Case, padded_examples
from benchmarks.gpu.runner import Result
from engine.backends.base import Backend
from engine.backends.numpy import NumpyBackend
from engine.checks import Disagreement
from engine.checks.comparison import difference, require_no_fallback, worst_difference
from engine.kernels.dtypes import Array, Precision
from engine.train import Trainer, make_optimizer
from engine.train.first_step_check import LIMITS

# Small steps keep the two runs side by side. Under the usual `eps`, a gradient that is only noise would
# move its weight as far as any other does.
RATE, EPS = 1e-5, 1e-3
# One ReLU that flips in float32 can change a small layer's gradient by 1e-2. Tensor cores may cut tf32's
# bits off where the reference rounds them, which changes the cnn's by 4e-2.
MAX_DIFFERENCE: dict[Precision, float] = {"fp32": 5e-2, "tf32": 1e-1, "bf16": 1e-1}
# How many times further off than the rounded reference a device may be. A small tensor's error varies more.
ROUNDING_MARGIN_TOGETHER, ROUNDING_MARGIN_EACH = 2, 4


class Outcome(NamedTuple):
    forward: dict[str, Array]  # the losses, and batch norm's statistics
    backward: dict[str, dict[str, Array]]  # Adam's two moments and the weights' change, each by parameter


def check_whole_steps(case: Case, backend: Backend) -> Result:
    """Takes two whole batches and a short one, and compares every tensor that they change."""
    ours, precision = _take_steps(case, backend), backend.target.precision
    require_no_fallback(backend)
    reference = _take_steps(case, NumpyBackend())
    rounded = reference if precision == "fp32" else _take_steps(case, NumpyBackend(backend.target))
    figures = {"forward": worst_difference(ours.forward, reference.forward, LIMITS[precision].error)}
    return figures | {
        kind: _compare(kind, ours.backward[kind], wanted, rounded.backward[kind], case, precision)
        for kind, wanted in reference.backward.items()
    }


def _take_steps(case: Case, backend: Backend) -> Outcome:
    network, optimizer = case.network(), make_optimizer({"type": "Adam", "lr": RATE, "eps": EPS})
    examples, objective = padded_examples(network, case.batch_size * 11 // 4)
    trainer = Trainer(
        network, examples, loss=objective, optimizer=optimizer, batch_size=case.batch_size, device=backend
    )
    before, losses = trainer.weights(), trainer.advance(3).losses
    after, state, params = trainer.weights(), trainer.state(), dict(network.named_params())
    # The scales lift each clear of what `difference` counts as none.
    backward = {
        "exp_avg": {name: state[f"exp_avg/{name}"] * 1e2 for name in params},
        "exp_avg_sq": {name: np.sqrt(state[f"exp_avg_sq/{name}"]) * 1e3 for name in params},
        "change": {name: (after[name] - before[name]) / RATE for name in params},
    }
    return Outcome(
        {"the loss": losses} | {name: array for name, array in after.items() if name not in params},
        {kind: _with_projections_apart(tensors) for kind, tensors in backward.items()},
    )


def _with_projections_apart(tensors: dict[str, Array]) -> dict[str, Array]:
    """Cuts attention's joint weight in three, as the value's large gradient would hide the other two."""
    apart = dict(tensors)
    for name in tensors:
        if name.endswith("in_proj_weight"):
            thirds = zip(("query", "key", "value"), np.split(apart.pop(name), 3), strict=True)
            apart |= {f"{name} ({role})": third for role, third in thirds}
    return apart


def _compare(
    kind: str,
    ours: dict[str, Array],
    wanted: dict[str, Array],
    rounded: dict[str, Array],
    case: Case,
    precision: Precision,
) -> Result:
    """Returns the tensor that comes nearest to its limit, and raises if that is past it."""
    together = "all parameters together"

    def differences(tensors: dict[str, Array]) -> dict[str, float]:
        joined = (np.concatenate(list(each.values()), None) for each in (tensors, wanted))
        return {name: difference(tensors[name], wanted[name]) for name in wanted} | {
            together: difference(*joined)
        }

    found, rounding = differences(ours), differences(rounded)
    # The rounded reference runs the device's own plan, so a fault in that plan must not widen the limits.
    if rounding[name := max(rounding, key=rounding.__getitem__)] > case.max_rounding:
        raise Disagreement(
            f"The plan changes the {kind} of {name} by {rounding[name]:.2e} even on NumPy, "
            f"past the {case.max_rounding} that rounding explains."
        )
    limits = {name: ROUNDING_MARGIN_EACH * max(each, rounding[together]) for name, each in rounding.items()}
    limits[together] = ROUNDING_MARGIN_TOGETHER * rounding[together]
    limits = {name: max(MAX_DIFFERENCE[precision], limit) for name, limit in limits.items()}
    name = max(found, key=lambda name: found[name] / limits[name])
    if found[name] > limits[name]:
        raise Disagreement(
            f"The {kind} of {name} differs from the reference by {found[name]:.2e}, past {limits[name]:.2e}."
        )
    return {"tensor": name, "difference": found[name], "limit": limits[name]}
