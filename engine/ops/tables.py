"""Defines constant tables that follow from sizes. They are ops so that setup never computes them."""

from dataclasses import dataclass

import numpy as np

from engine.core.dispatch import apply
from engine.core.op import Op, Spec
from engine.core.tensor import Tensor
from engine.kernels.buffer import Buffer
from engine.kernels.dtypes import FLOAT32, Array
from engine.ops.einsum import Contract
from engine.plan import Program


@dataclass(frozen=True)
class Sinusoids(Op):
    """Gives sines in the even columns and cosines in the odd, with wavelengths from 2π to 10,000 · 2π."""

    length: int
    width: int

    def infer(self) -> Spec:
        return Spec((self.length, self.width), FLOAT32)

    def lower(self, program: Program) -> Buffer:
        return program.constant(self.table())

    def table(self) -> Array:
        columns = np.arange(self.width)
        angles = np.arange(self.length)[:, None] / 10_000 ** ((columns - columns % 2) / self.width)
        return np.asarray(np.where(columns % 2, np.cos(angles), np.sin(angles)), FLOAT32)


@dataclass(frozen=True)
class Resampling(Op):
    """Gives the weight of each old position in each new one, as PyTorch has it along one axis."""

    mode: str  # nearest, linear, corners (linear, with the corners aligned), cubic or average
    old: int
    new: int
    step: float  # old positions for each new one

    def infer(self) -> Spec:
        return Spec((self.new, self.old), FLOAT32)

    def lower(self, program: Program) -> Buffer:
        return program.constant(self.table())

    def table(self) -> Array:
        new, old = np.arange(self.new, dtype=FLOAT32)[:, None], np.arange(self.old)
        if self.mode == "average":
            whole = np.arange(self.new)[:, None]
            inside = (whole * self.old // self.new <= old) & (old < -(-(whole + 1) * self.old // self.new))
            weights = inside / inside.sum(1, keepdims=True)
        elif self.mode == "cubic":
            weights = _cubic_weights((new + 0.5) * self.step - 0.5, self.old)
        elif self.mode == "nearest":
            weights = old == np.minimum(np.floor(new * self.step), self.old - 1)
        else:
            centres = (
                new * ((self.old - 1) / max(1, self.new - 1))
                if self.mode == "corners"
                else (new + 0.5) * self.step - 0.5
            )
            weights = np.maximum(0, 1 - np.abs(np.clip(centres, 0, self.old - 1) - old))
        return np.asarray(weights, FLOAT32)


def _cubic_weights(centres: Array, size: int) -> Array:
    """Returns the weights of Keys's kernel with a = -0.75, where the edge's value repeats beyond it."""
    taps = np.floor(centres) + np.arange(-1, 3)
    d = np.abs(centres - taps)
    kernel = np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (((d - 5) * d + 8) * d - 4))
    weights = np.zeros((len(centres), size))
    np.add.at(weights, (np.arange(len(centres))[:, None], np.clip(taps, 0, size - 1).astype(int)), kernel)
    return weights


def resample(x: Tensor, axis: int, size: int, mode: str, step: float | None = None) -> Tensor:
    """Resizes one axis, as a product with a table of weights."""
    letters = "abcdefgh"[: x.ndim]
    table = apply(Resampling(mode, x.shape[axis], size, step or x.shape[axis] / size))
    return apply(Contract(letters, "z" + letters[axis], letters.replace(letters[axis], "z")), x, table)
