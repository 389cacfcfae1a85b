"""Defines standardisation over some axes, and the softmax."""

from collections.abc import Sequence
from dataclasses import dataclass

from engine.core import reduce
from engine.core.dispatch import apply, apply_many
from engine.core.elementwise import Elementwise, exp, log, sqrt, stop_gradient
from engine.core.op import Op, Spec
from engine.core.tensor import Node, Tensor
from engine.kernels import expr
from engine.kernels.buffer import Buffer
from engine.kernels.expr import Expr
from engine.kernels.index import Index, grid
from engine.plan import Program


@dataclass(frozen=True)
class Standardize(Elementwise):
    """Computes `(x - mean) * scale`, where both are x's own statistics over `axes`.

    Its gradient covers the paths through them, in two sums where the chain rule would take four.
    """

    axes: tuple[int, ...]

    def formula(self, x: Expr, mean: Expr, scale: Expr) -> Expr:
        return (x - mean) * scale

    def partial(self, which: int, grad: Tensor, inputs: Sequence[Tensor], output: Tensor) -> Tensor | None:
        if which:
            return None
        shift = reduce.mean(grad, self.axes, keepdims=True)
        stretch = reduce.mean(grad * output, self.axes, keepdims=True)
        return (grad - shift - output * stretch) * inputs[2]


@dataclass(frozen=True)
class BatchMoments(Op):
    """Passes on the mean and the variance of x. A GPU works both out anew, in one pass over x."""

    axes: tuple[int, ...]

    @property
    def output_count(self) -> int:
        return 2

    def infer(self, mean: Spec, variance: Spec, x: Spec) -> list[Spec]:
        return [mean, variance]

    def lower(self, program: Program, mean: Buffer, variance: Buffer, x: Buffer) -> list[Buffer]:
        if not program.target.is_gpu:
            return [mean, variance]
        index = grid(x.shape)

        def at(quarter: int) -> list[Index]:
            sizes = enumerate(x.shape)
            return [Index(offset=size * quarter // 4) if a in self.axes else index[a] for a, size in sizes]

        # E[x²] - E[x]² cancels badly unless x is near zero, so the median of three values is taken off.
        a, b, c = (expr.load(x, at(quarter)) for quarter in (1, 2, 3))
        shift = expr.apply("max", expr.apply("min", a, b), expr.apply("min", expr.apply("max", a, b), c))
        centred, share = expr.load(x, index) - shift, mean.size / x.size
        first, second = (
            expr.reduce("sum", terms, [index[axis] for axis in self.axes]) * share
            for terms in (centred, centred * centred)
        )
        mean, variance = (program.buffer(mean.shape, x.dtype) for _ in range(2))
        program.write(
            (mean, at(0), shift + first), (variance, at(0), expr.apply("max", second - first * first, 0))
        )
        return [mean, variance]

    def gradients(
        self, node: Node, grads: Sequence[Tensor | None], wanted: Sequence[bool]
    ) -> list[Tensor | None]:
        return [*grads, None]


def standardize(x: Tensor, axes: Sequence[int], eps: float) -> tuple[Tensor, Tensor, Tensor]:
    """Returns x standardised, its mean and its biased variance, with `axes` kept."""
    if 0 in axes and (within := [axis for axis in axes if axis and x.shape[axis] > 1]):
        # Row by row first, since both passes over a row can then be made while it is in the cache.
        means, variances = _moments(x, within)
        mean, between = _moments(means, axes)
        variance = reduce.mean(variances, axes, keepdims=True) + between
    else:
        mean, variance = _moments(x, axes)
    if 0 in axes:
        mean, variance = apply_many(BatchMoments(tuple(axes)), mean, variance, x)
    return apply(Standardize(tuple(axes)), x, mean, 1 / sqrt(variance + eps)), mean, variance


def _moments(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    mean = reduce.mean(x, axes, keepdims=True)
    centred = x - mean  # two passes, because E[x²] - E[x]² cancels badly
    return mean, reduce.mean(centred * centred, axes, keepdims=True)


@dataclass(frozen=True)
class Softmax(Elementwise):
    """Computes `powers * scale`: x's own exponentials, and the reciprocal of their sum over `axes`."""

    axes: tuple[int, ...]

    def formula(self, x: Expr, powers: Expr, scale: Expr) -> Expr:
        return powers * scale

    def partial(self, which: int, grad: Tensor, inputs: Sequence[Tensor], output: Tensor) -> Tensor | None:
        return None if which else output * (grad - reduce.sum(grad * output, self.axes, keepdims=True))


def softmax(x: Tensor, axis: int = -1) -> Tensor:
    powers = exp(x - reduce.max(x, axis, keepdims=True))
    return apply(Softmax(reduce.axes_of(x, axis)), x, powers, 1 / reduce.sum(powers, axis, keepdims=True))


def log_softmax(x: Tensor, axis: int = -1) -> Tensor:
    shifted = x - stop_gradient(reduce.max(x, axis, keepdims=True))
    return shifted - log(reduce.sum(exp(shifted), axis, keepdims=True))
