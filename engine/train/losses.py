"""Losses, with PyTorch's names, settings and arithmetic."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from engine import ops
from engine.core.graph import ImplicitGraph
from engine.core.tensor import Tensor
from engine.errors import EngineError, show_shape
from engine.fields import About, check_fields, config_of, construct_by_type
from engine.kernels.dtypes import FLOAT32, INT64, Array, Shape
from engine.train.examples import check_rows


class Loss(ABC):
    def __post_init__(self) -> None:
        check_fields(self)

    def config(self) -> dict[str, Any]:
        return config_of(self)

    @abstractmethod
    def __call__(self, output: Tensor, target: Tensor) -> Tensor:
        """The mean over a batch."""

    def correct(self, output: Tensor, target: Tensor) -> Tensor | None:
        """Which rows are right, for a loss that has classes."""
        return None

    def check_output(self, shape: Shape) -> None:  # noqa: B027
        """Refuses an output of this sample shape if it cannot score it."""

    def check_targets(self, targets: Array, shape: Shape) -> None:
        check_rows("The target", targets, shape, FLOAT32)

    def measure(self, outputs: Array, targets: Array) -> float:
        self.check_targets(targets, outputs.shape[1:])
        with ImplicitGraph().as_default():
            return float(self(ops.constant(outputs), ops.constant(targets)).numpy())


@dataclass
class CrossEntropyLoss(Loss):
    """Takes logits, with the classes on a sample's first axis, and class numbers."""

    weight: Annotated[tuple[float, ...] | None, About("How much each class counts.", minimum=0)] = None
    label_smoothing: Annotated[
        float, About("The share of each label that is spread over all classes.", minimum=0, maximum=1)
    ] = 0.0

    def __call__(self, output: Tensor, target: Tensor) -> Tensor:
        classes, per_class = output.shape[1], (-1,) + (1,) * (output.ndim - 2)
        labels = target.reshape((target.shape[0], 1, *target.shape[1:]))
        is_label = ops.equal(labels, ops.arange(classes).reshape(per_class))
        scores = ops.log_softmax(output, 1)
        count: Tensor | int = output.size // classes
        if self.weight is not None:
            weights = ops.constant(self.weight, output.dtype).reshape(per_class)
            scores, count = scores * weights, ops.sum(ops.where(is_label, weights, 0))
        terms = ops.where(is_label, scores, 0)
        if self.label_smoothing:
            terms = terms * (1 - self.label_smoothing) + scores * (self.label_smoothing / classes)
        return ops.sum(terms) * (-1 / count)

    def correct(self, output: Tensor, target: Tensor) -> Tensor:
        return ops.equal(ops.argmax(output, 1), target)

    def check_output(self, shape: Shape) -> None:
        if not shape or shape[0] < 2:
            raise EngineError(
                f"CrossEntropyLoss needs scores for two classes or more, not {show_shape(shape)}."
            )
        if self.weight is not None and len(self.weight) != shape[0]:
            raise EngineError(
                f"The loss has {len(self.weight)} class weights, but there are {shape[0]} classes."
            )

    def check_targets(self, targets: Array, shape: Shape) -> None:
        check_rows("The target", targets, shape[1:], INT64)
        if len(targets) and not 0 <= targets.min() <= targets.max() < shape[0]:
            came = f"{targets.min()} to {targets.max()}"
            raise EngineError(f"Class numbers must run from 0 to {shape[0] - 1}, but they run from {came}.")


@dataclass
class MSELoss(Loss):
    def __call__(self, output: Tensor, target: Tensor) -> Tensor:
        difference = output - target
        return ops.mean(difference * difference)


LOSSES: dict[str, type[Loss]] = {loss.__name__: loss for loss in (CrossEntropyLoss, MSELoss)}


def make_loss(config: Mapping[str, Any]) -> Loss:
    return construct_by_type("loss", LOSSES, config)
