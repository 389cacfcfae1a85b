"""Takes a function of ops as a loss, and refuses one that gives nothing to learn from."""

from collections.abc import Callable, Sequence
from inspect import signature
from itertools import islice

from engine.core.dispatch import graph_of
from engine.core.elementwise import Comparison, Elementwise
from engine.core.gradients import gradients
from engine.core.tensor import Node, Tensor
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
    graph = graph_of(*outputs)
    known = len(graph.nodes)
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
    added = list(islice(graph.nodes.values(), known, None))
    _check_comparisons(subject, added)
    _check_rows(subject, added, outputs, targets)
    return (value if value.dtype == FLOAT32 else value.astype(FLOAT32)).reshape(())


def _check_comparisons(subject: str, nodes: Sequence[Node]) -> None:
    """Refuses a comparison that no op reads. Python took it for true, whatever the values will be."""
    read = {source.node for node in nodes for source in node.inputs}
    for node in nodes:
        if isinstance(node.op, Comparison) and node not in read:
            raise EngineError(
                f"{subject} compares tensors, but no op uses the result. It is traced once, without values, "
                "so Python's `if`, `min` and `max` cannot choose by them. Use `ops.where`."
            )


def _check_rows(
    subject: str, nodes: Sequence[Node], outputs: Sequence[Tensor], targets: Sequence[Tensor]
) -> None:
    """Refuses a column that meets a flat vector, as each row's output then meets every row's target."""
    origins = {each: {"output"} for each in outputs} | {each: {"target"} for each in targets}
    (rows,) = outputs[0].shape[:1] or (1,)
    for node in nodes:
        found = {each.shape: origins.get(each, set()) for each in node.inputs}
        sides = [found.get(shape) for shape in ((rows, 1), (rows,))]
        if isinstance(node.op, Elementwise) and rows > 1 and {"output"} in sides and {"target"} in sides:
            raise EngineError(
                f"{subject} combines {rows}×1 values with {rows}, which pairs each row's output with every "
                "row's target. Give the two one shape, with `reshape`."
            )
        origin = {word for each in node.inputs for word in origins.get(each, ())}
        origins |= dict.fromkeys(node.outputs, origin)
