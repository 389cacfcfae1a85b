"""Defines the losses, with PyTorch's names, settings and arithmetic."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np

from engine import ops
from engine.backends import open_backend
from engine.core.graph import Graph
from engine.core.op import Spec
from engine.core.plan_cache import SharedPlans
from engine.core.session import Compiled, Session
from engine.core.tensor import Tensor
from engine.errors import EngineError, check_row_numbers, show_shape
from engine.fields import About, construct_by_type
from engine.kernels.dtypes import FLOAT32, FLOAT64, INT32, INT64, Array, Shape
from engine.layers.spatial import along_channels
from engine.train.examples import IGNORE_INDEX, IGNORE_VALUE, check_rows
from engine.train.settings import Settings

QUANTILES = (0.1, 0.5, 0.9)
# An evaluation measures blocks of up to twenty sizes, and the next one often the same.
_LOSS_PLANS = SharedPlans(capacity=64)


class Loss(Settings, ABC):
    is_costly: ClassVar[bool] = False
    """Tells whether it is far more work than its output's size, so that measuring it is worth compiling."""

    @abstractmethod
    def __call__(self, output: Tensor, target: Tensor) -> Tensor:
        """Returns the mean loss over a batch."""

    def of_share(self, output: Tensor, target: Tensor, whole: Tensor) -> Tensor:
        """Returns the loss of some rows of a batch with targets `whole`. The mean by rows is the batch's."""
        return self(output, target)

    def correct(self, output: Tensor, target: Tensor) -> Tensor | None:
        """Returns values whose mean is the accuracy, for a loss that has classes."""
        return None

    def check_output(self, shape: Shape) -> None:
        """Refuses an output of this sample shape if the loss cannot score it."""

    def check_targets(self, targets: Array, shape: Shape) -> None:
        check_rows("The target", targets, shape, FLOAT32)

    def divisor(self, targets: Array) -> float:
        """Returns what these rows count for when the losses of several batches are averaged."""
        return len(targets)


class LossMeter:
    """Measures a loss again and again. Planning takes longer than measuring, so recent plans are kept."""

    def __init__(self, loss: Loss) -> None:
        self._loss = loss
        session = Session(open_backend("cpu" if loss.is_costly else "numpy", threads=1), _LOSS_PLANS)
        self._plan = functools.lru_cache(2)(functools.partial(_planned, loss, session))

    def __call__(self, outputs: Array, targets: Array) -> float:
        self._loss.check_targets(targets, outputs.shape[1:])
        if not self._loss.is_costly:
            return self._measure(outputs, targets)
        # A row at a time, so that one compiled plan serves any number of rows.
        rows = [slice(row, row + 1) for row in range(len(outputs))]
        losses = [self._measure(outputs[row], targets[row]) for row in rows]
        return float(np.average(losses, weights=[self._loss.divisor(targets[row]) for row in rows]))

    def _measure(self, outputs: Array, targets: Array) -> float:
        compiled, feeds = self._plan(Spec(outputs.shape, outputs.dtype), Spec(targets.shape, targets.dtype))
        return float(compiled.run(dict(zip(feeds, (outputs, targets), strict=True)))[0])


def _planned(loss: Loss, session: Session, *specs: Spec) -> tuple[Compiled, list[Tensor]]:
    with Graph().as_default():
        feeds = [ops.placeholder(*spec) for spec in specs]
        return session.compile([loss(*feeds)], feeds), feeds


class ClassLoss(Loss):
    """Takes logits, with the classes on a sample's first axis, and class numbers.

    Where a sample has many of those, as a mask does, each may be IGNORE_INDEX.
    """

    def is_counted(self, target: Tensor) -> Tensor:
        """Returns which pixels are not ignored, with an axis for the classes."""
        return target.reshape((target.shape[0], 1, *target.shape[1:])) >= 0

    def is_label(self, output: Tensor, target: Tensor) -> Tensor:
        labels = target.reshape((target.shape[0], 1, *target.shape[1:]))
        return ops.equal(labels, along_channels(ops.arange(output.shape[1]), output))

    def correct(self, output: Tensor, target: Tensor) -> Tensor:
        correct = ops.equal(ops.argmax(output, 1), target)
        if target.ndim == 1:
            return correct
        hits, count = (ops.sum(each.astype(FLOAT64)) for each in (correct, self.is_counted(target)))
        return (hits / _positive(count)).reshape((1,))

    def check_output(self, shape: Shape) -> None:
        if not shape or shape[0] < 2:
            raise EngineError(
                f"{type(self).__name__} needs scores for two classes or more, not {show_shape(shape)}."
            )

    def check_targets(self, targets: Array, shape: Shape) -> None:
        check_rows("The target", targets, shape[1:], INT64)
        if shape[1:] and targets.size and targets.min() < 0:
            for sample in targets:
                check_row_numbers("Class numbers", np.where(sample == IGNORE_INDEX, 0, sample), shape[0])
        else:
            check_row_numbers("Class numbers", targets, shape[0])


def _positive(count: Tensor) -> Tensor:
    """Keeps a batch whose targets are all ignored from dividing zero by zero."""
    return ops.where(count > 0, count, 1)


def _check_weights(key: str, weights: tuple[float, ...] | None, shape: Shape) -> None:
    if weights is not None and (len(weights),) != shape[:1]:
        raise EngineError(f"`{key}` has {len(weights)} values, but the model gives {show_shape(shape)}.")


def _per_class(weights: tuple[float, ...], output: Tensor) -> Tensor:
    return along_channels(ops.constant(weights, output.dtype), output)


@dataclass
class CrossEntropyLoss(ClassLoss):
    weight: Annotated[tuple[float, ...] | None, About("How much each class counts.", minimum=0)] = None
    label_smoothing: Annotated[
        float, About("The share of each label that is spread over all classes.", minimum=0, maximum=1)
    ] = 0.0

    def __call__(self, output: Tensor, target: Tensor) -> Tensor:
        return self.of_share(output, target, target)

    def of_share(self, output: Tensor, target: Tensor, whole: Tensor) -> Tensor:
        classes, is_label, scores = output.shape[1], self.is_label(output, target), ops.log_softmax(output, 1)
        count: Tensor | int = output.size // classes
        if self.weight is not None:
            weights = _per_class(self.weight, output)
            labelled = is_label if whole is target else self.is_label(output, whole)
            scores, count = scores * weights, ops.sum(ops.where(labelled, weights, 0))
        elif target.ndim > 1:
            count = ops.sum(self.is_counted(whole).astype(output.dtype))
        if isinstance(count, Tensor):
            count = _positive(count) if target.ndim > 1 else count
            count = count if whole is target else count * (target.size / whole.size)
        terms = ops.where(is_label, scores, 0)
        if self.label_smoothing:
            scores = ops.where(self.is_counted(target), scores, 0) if target.ndim > 1 else scores
            terms = terms * (1 - self.label_smoothing) + scores * (self.label_smoothing / classes)
        return ops.sum(terms) * (-1 / count)

    def divisor(self, targets: Array) -> float:
        counted = targets[targets != IGNORE_INDEX]
        return len(counted) if self.weight is None else float(np.take(self.weight, counted).sum())

    def check_output(self, shape: Shape) -> None:
        super().check_output(shape)
        _check_weights("weight", self.weight, shape)


@dataclass
class DiceLoss(ClassLoss):
    """Takes the mean over classes of 1 - (2 · overlap + smooth) / (predicted + true + smooth), per batch."""

    smooth: Annotated[float, About("Keeps a class that a batch lacks from dividing by zero.", above=0)] = 1.0

    def __call__(self, output: Tensor, target: Tensor) -> Tensor:
        shares, truth = ops.softmax(output, 1), self.is_label(output, target).astype(output.dtype)
        shares = ops.where(self.is_counted(target), shares, 0) if target.ndim > 1 else shares
        axes = (0, *range(2, output.ndim))
        return 1 - ops.mean(
            (2 * ops.sum(shares * truth, axes) + self.smooth) / (ops.sum(shares + truth, axes) + self.smooth)
        )


@dataclass
class BCEWithLogitsLoss(Loss):
    """Takes a logit and a target from 0 to 1 for each label. Its weights go along a sample's first axis."""

    weight: Annotated[tuple[float, ...] | None, About("How much each label counts.", minimum=0)] = None
    pos_weight: Annotated[
        tuple[float, ...] | None, About("How much more each label's positives count.", minimum=0)
    ] = None

    def __call__(self, output: Tensor, target: Tensor) -> Tensor:
        positive = target if self.pos_weight is None else target * _per_class(self.pos_weight, output)
        terms = positive * ops.softplus(-output) + (1 - target) * ops.softplus(output)
        return ops.mean(terms if self.weight is None else terms * _per_class(self.weight, output))

    def correct(self, output: Tensor, target: Tensor) -> Tensor:
        return ops.equal((output > 0).astype(INT32), (target > 0.5).astype(INT32))

    def check_output(self, shape: Shape) -> None:
        _check_weights("weight", self.weight, shape)
        _check_weights("pos_weight", self.pos_weight, shape)


@dataclass
class MSELoss(Loss):
    def __call__(self, output: Tensor, target: Tensor) -> Tensor:
        difference = output - target
        return ops.mean(difference * difference)


@dataclass
class L1Loss(Loss):
    def __call__(self, output: Tensor, target: Tensor) -> Tensor:
        return ops.mean(ops.abs(output - target))


@dataclass
class HuberLoss(Loss):
    delta: Annotated[float, About("The error past which it grows in a straight line.", above=0)] = 1.0

    def __call__(self, output: Tensor, target: Tensor) -> Tensor:
        size = ops.abs(output - target)
        return ops.mean(ops.where(size < self.delta, size * size * 0.5, (size - self.delta / 2) * self.delta))


@dataclass
class QuantileLoss(Loss):
    """Takes the 10%, 50% and 90% quantiles of each target along the last axis. It is the pinball loss."""

    def __call__(self, output: Tensor, target: Tensor) -> Tensor:
        error = target.reshape((*target.shape, 1)) - output
        return ops.mean(error * (ops.constant(QUANTILES, output.dtype) - 0.5) + ops.abs(error) * 0.5)

    def check_output(self, shape: Shape) -> None:
        if len(shape) < 2 or shape[-1] != len(QUANTILES):
            raise EngineError(
                f"QuantileLoss needs {len(QUANTILES)} values for each target, on a last axis of their own, "
                f"but the model gives {show_shape(shape)}."
            )

    def check_targets(self, targets: Array, shape: Shape) -> None:
        super().check_targets(targets, shape[:-1])


class _AdaptedLoss(Loss):
    """Applies another loss, whose settings it keeps, in its own `of_share`."""

    def __init__(self, loss: Loss) -> None:
        self.inner = loss

    def __call__(self, output: Tensor, target: Tensor) -> Tensor:
        return self.of_share(output, target, target)

    @abstractmethod
    def of_share(self, output: Tensor, target: Tensor, whole: Tensor) -> Tensor: ...

    def config(self) -> dict[str, Any]:
        return self.inner.config()


class MaskedLoss(_AdaptedLoss):
    """Takes another loss's mean over the targets that are not IGNORE_VALUE. That must be 0 for a hit."""

    def of_share(self, output: Tensor, target: Tensor, whole: Tensor) -> Tensor:
        is_counted, count = target > IGNORE_VALUE, ops.sum((whole > IGNORE_VALUE).astype(output.dtype))
        by_output = is_counted.reshape((*target.shape, *[1] * (output.ndim - target.ndim)))
        mean = self.inner(ops.where(by_output, output, 0), ops.where(is_counted, target, 0))
        return mean * (whole.size / _positive(count))

    def divisor(self, targets: Array) -> float:
        return float(np.count_nonzero(targets > IGNORE_VALUE))

    def check_output(self, shape: Shape) -> None:
        self.inner.check_output(shape)

    def check_targets(self, targets: Array, shape: Shape) -> None:
        self.inner.check_targets(targets, shape)


class SequenceLoss(_AdaptedLoss):
    """Applies a loss on classes to each position of outputs that are length × classes."""

    def of_share(self, output: Tensor, target: Tensor, whole: Tensor) -> Tensor:
        return self.inner.of_share(output.transpose((0, 2, 1)), target, whole)

    def correct(self, output: Tensor, target: Tensor) -> Tensor | None:
        return self.inner.correct(output.transpose((0, 2, 1)), target)

    def divisor(self, targets: Array) -> float:
        return self.inner.divisor(targets)

    def check_output(self, shape: Shape) -> None:
        if len(shape) != 2:
            raise EngineError(f"The loss needs length × classes scores, not {show_shape(shape)}.")
        self.inner.check_output(shape[::-1])

    def check_targets(self, targets: Array, shape: Shape) -> None:
        self.inner.check_targets(targets, shape[::-1])


LOSSES: dict[str, type[Loss]] = {
    loss.__name__: loss
    for loss in (CrossEntropyLoss, DiceLoss, BCEWithLogitsLoss, MSELoss, L1Loss, HuberLoss, QuantileLoss)
}


def make_loss(config: Mapping[str, Any]) -> Loss:
    return construct_by_type("loss", LOSSES, config)
