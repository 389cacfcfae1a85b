"""Refuses a job that could not train."""

import math
from collections.abc import Mapping, Sequence

from engine.errors import EngineError
from engine.layers.network import Network
from engine.layers.standard import StandardLayer
from engine.train.freezing import frozen_states, set_training_modes
from engine.train.function_loss import FunctionLoss, LossFunction
from engine.train.losses import Loss
from engine.train.step import Objective
from engine.train.terms import check_batches, check_target_inputs

AnyLoss = Loss | LossFunction | Mapping[str, tuple[Loss | LossFunction, float]]


def check_trainable(
    network: Network, loss: AnyLoss, *, rows: int, batch_size: int, freeze: Sequence[str] = ()
) -> None:
    """Refuses a job that could not train, without running anything."""
    if rows < 1 or batch_size < 1:
        raise EngineError("Training needs at least one row, and a batch size of at least 1.")
    check_target_inputs(network, objective := as_objective(network, loss))
    for name, (one, _) in objective.items():
        one.check_output(network.output_shapes[name])
    if next(network.params(), None) is None:
        raise EngineError("The model has nothing to learn. Add a layer with weights, such as Linear.")
    frozen = frozen_states(network, freeze)
    if frozen.issuperset(network.params()):
        raise EngineError(
            '`freeze` leaves nothing to learn. Except a layer from it, as in ["*", "!head"].'
            if freeze
            else "Every layer with weights is frozen, so there is nothing to learn. Unfreeze one."
        )
    set_training_modes(network, frozen)
    _check_statistics(network, min(rows, batch_size), "batch")


def check_shares(network: Network, batch_size: int, replicas: int, micro_batches: int = 1) -> None:
    """Refuses a batch that the replicas cannot share, for a network that is otherwise trainable."""
    check_batches(network, batch_size, replicas * micro_batches)
    if batch_size < replicas:
        raise EngineError(
            f"A batch of {batch_size:,} cannot be shared among {replicas} replicas. "
            "`batch_size` is the whole batch: raise it, or use fewer replicas."
        )
    _check_statistics(network, batch_size // replicas, "replica's share of a batch")
    _check_statistics(network, math.ceil(batch_size / (replicas * micro_batches)), "micro-batch")


def _check_statistics(network: Network, rows: int, unit: str) -> None:
    for path, layer in network.named_layers():
        if isinstance(layer, StandardLayer) and layer.values_per_statistic(rows) == 1:
            raise EngineError(
                f"`{path}` ({type(layer).__name__}) needs more than one value for each channel, "
                f"but every {unit} would give it one. Use a larger batch size, or remove the layer."
            )


def loss_function(loss: AnyLoss) -> LossFunction | None:
    """Returns the loss if it is one function of all the outputs and targets."""
    if isinstance(loss, type) or not (callable(loss) or isinstance(loss, Mapping)):
        raise EngineError(f"`loss` must be a function of ops or come from `make_loss`, not {loss!r}.")
    return None if isinstance(loss, Loss | Mapping) else loss


def as_objective(network: Network, loss: AnyLoss) -> Objective:
    """Returns each output's own loss. Under one function of all the outputs, none has any."""
    if loss_function(loss):
        return {}
    outputs = list(network.output_shapes)
    if isinstance(loss, Loss) and len(outputs) == 1:
        return {outputs[0]: (loss, 1)}
    if not isinstance(loss, Mapping) or not loss or not set(loss) <= set(outputs):
        raise EngineError(
            f"The model has the outputs {outputs}. Say by name which loss each is trained with."
        )
    for name, pair in loss.items():
        if not (isinstance(pair, Sequence) and len(pair) == 2 and callable(pair[0])):
            raise EngineError(f"`loss` must give `{name}` a loss and its weight, as in `(function, 1.0)`.")
    return {
        name: (one if isinstance(one, Loss) else FunctionLoss(one), weight)
        for name, (one, weight) in loss.items()
    }
