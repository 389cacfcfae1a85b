"""Takes a function of ops as a loss, and refuses one that gives nothing to learn from."""

from collections.abc import Callable, Sequence
from inspect import signature

from engine.core.gradients import gradients
from engine.core.tensor import Tensor
from engine.errors import EngineError, show_shape
from engine.kernels.dtypes import FLOAT32, Array, Shape, is_float
from engine.train.losses import Loss

LossFunction = Callable[..., Tensor]
"""Takes what `forward` returns and then each target, and returns the mean loss of the batch."""


class FunctionLoss(Loss):
    """Is the loss of one output, whose target may have any shape."""

    def __init__(self, function: LossFunction) -> None:
        self._function = function

    def __call__(self, output: Tensor, target: Tensor) -> Tensor:
        return call_loss(self._function, [output], [target])

    def check_targets(self, targets: Array, shape: Shape) -> None:
        pass


def call_loss(function: LossFunction, outputs: Sequence[Tensor], targets: Sequence[Tensor]) -> Tensor:
    """Returns what the function gives for a batch, as a float32 scalar."""
    subject = f"The loss `{getattr(function, '__name__', type(function).__name__)}`"
    arguments = (outputs[0] if len(outputs) == 1 else tuple(outputs), *targets)
    try:
        signature(function).bind(*arguments)
    except TypeError:
        raise EngineError(
            f"{subject} must take {len(arguments)} argument{'s' * bool(targets)}: "
            "what `forward` returns, and then each target of the examples."
        ) from None
    value: object = function(*arguments)
    if not isinstance(value, Tensor):
        raise EngineError(
            f"{subject} must return a Tensor, but returned {type(value).__name__}. "
            "Compute it from its arguments with `engine.ops`."
        )
    if value.size != 1:
        raise EngineError(
            f"{subject} must return one number for the batch, but returned {show_shape(value.shape)}. "
            "End it with `ops.mean`."
        )
    if not is_float(value.dtype):
        raise EngineError(f"{subject} must return a float, but returned {value.dtype}.")
    if all(grad is None for grad in gradients(value, outputs)):
        raise EngineError(
            f"{subject} has no gradient by the model's output, so nothing would be learnt. "
            "Comparisons, `argmax` and `stop_gradient` pass none."
        )
    return (value if value.dtype == FLOAT32 else value.astype(FLOAT32)).reshape(())
