"""Finds activations that were written as formulas. Exporters spell each in many ways, so it goes by value."""

import functools
import math
from collections import Counter
from typing import Any

import numpy as np

from engine.formats.onnx_import.steps import Link, Step, layer
from engine.kernels.dtypes import Array

MAX_LENGTH = 10  # steps in one formula
NONLINEAR_LAYERS = {
    "Clamp",
    "ReLU6",
    "Abs",
    "Erf",
    "Tanh",
    "Sigmoid",
    "Hardsigmoid",
}  # each activation has one
_FAR = np.geomspace(1e-6, 1e30, 37)
PROBES = np.concatenate([np.linspace(-12, 12, 241), _FAR, -_FAR])
_erf = np.vectorize(math.erf)


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


# Of a step's settings and its inputs.
FORMULAS: dict[str, Any] = {
    "Add": lambda config, *terms: sum(terms),
    "Multiply": lambda config, *factors: functools.reduce(np.multiply, factors),
    "Divide": lambda config, a, b: a / b,
    "Scale": lambda config, x: x * config["factor"],
    "Shift": lambda config, x: x + config["offset"],
    "Power": lambda config, x: x ** config["exponent"],
    "Clamp": lambda config, x: np.clip(x, config.get("min"), config.get("max")),
    "ReLU6": lambda config, x: np.clip(x, 0, 6),
    "Abs": lambda config, x: np.abs(x),
    "Erf": lambda config, x: _erf(x),
    "Tanh": lambda config, x: np.tanh(x),
    "Sigmoid": lambda config, x: _sigmoid(x),
    "Hardsigmoid": lambda config, x: np.clip(x / 6 + 0.5, 0, 1),
    "Softplus": lambda config, x: x * math.nan if config else np.logaddexp(0, x),
}


@functools.cache
def _curves() -> list[tuple[str, dict[str, Any], Array]]:
    x = PROBES
    return [
        ("SiLU", {}, x * _sigmoid(x)),
        ("GELU", {}, x * (1 + _erf(x / math.sqrt(2))) / 2),
        (
            "GELU",
            {"approximate": "tanh"},
            x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
        ),
        ("Mish", {}, x * np.tanh(np.logaddexp(0, x))),
        ("Hardswish", {}, x * np.clip(x / 6 + 0.5, 0, 1)),
        ("Softsign", {}, x / (1 + np.abs(x))),
    ]


def activation(step: Step, readers: Counter[Link]) -> Link | None:
    """Finds an activation, by walking back through a formula, trying each value that all of it depends on."""
    if step.kind not in ("Multiply", "Divide", "Scale"):
        return None
    formula, loose = [step], set(step.inputs)
    while len(formula) <= MAX_LENGTH:
        if len(loose) == 1 and len(formula) > 1 and (found := _matching(formula, *loose)):
            return found
        latest = max(loose, key=lambda link: link.step.serial)
        if latest.step.kind not in FORMULAS:
            break
        formula.append(latest.step)
        loose = loose - {latest} | set(latest.step.inputs)
    return None


def _matching(formula: list[Step], x: Link) -> Link | None:
    if NONLINEAR_LAYERS.isdisjoint(step.kind for step in formula):
        return None
    values = {x: PROBES}
    for step in reversed(formula):
        if not values.keys() >= set(step.inputs):
            return None
        values[Link(step)] = FORMULAS[step.kind](step.config, *(values[link] for link in step.inputs))
    for kind, config, curve in _curves():
        if np.allclose(values[Link(formula[0])], curve, rtol=1e-6, atol=1e-6):
            made = layer(kind, x, **config)
            made.step.serial = formula[0].serial  # so that it still sorts before its readers
            return made
    return None
