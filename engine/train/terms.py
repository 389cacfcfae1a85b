"""Traces the terms that a network adds to its loss, checks them, and measures them on held-out rows."""

import functools
from collections.abc import Mapping

import numpy as np

from engine import ops
from engine.core.graph import Graph
from engine.core.op import Spec
from engine.core.session import Compiled, Session
from engine.core.tensor import Tensor
from engine.errors import EngineError
from engine.kernels.dtypes import Array
from engine.layers.loss import LossLayer
from engine.layers.network import Network
from engine.train.examples import IGNORE_VALUE, Examples
from engine.train.losses import (
    BCEWithLogitsLoss,
    ClassLoss,
    HuberLoss,
    L1Loss,
    Loss,
    MaskedLoss,
    MSELoss,
    QuantileLoss,
)

Losses = Mapping[str, tuple[Loss, float]]

# Each of their targets can take the shape of its output.
_PLAIN_LOSSES = (ClassLoss, BCEWithLogitsLoss, MSELoss, L1Loss, HuberLoss, QuantileLoss, MaskedLoss)


def check_target_inputs(network: Network, objective: Losses) -> None:
    """Refuses a target that a TargetInput cannot give."""
    for name, output in network.target_inputs.items():
        if output not in objective:
            raise EngineError(f"`{name}` (TargetInput) gives the target of `{output}`, which has none.")
        if not isinstance(objective[output][0], _PLAIN_LOSSES):
            raise EngineError(
                f"`{name}` (TargetInput) gives plain classes or numbers, and the target of `{output}` is "
                "neither. Remove it: a term can still read any layer."
            )


def check_batches(network: Network, batch_size: int, parts: int) -> None:
    """Refuses batches whose rows a term could not compare."""
    for name, layer in row_comparers(network).items():
        subject = f"`{name}` ({type(layer).__name__}) compares the rows of a batch"
        if batch_size < layer.min_batch_size:
            raise EngineError(f"{subject}, so it needs a `batch_size` of at least {layer.min_batch_size}.")
        if parts > 1:
            raise EngineError(
                f"{subject}, so a batch cannot run in parts. Set `micro_batches` and `replicas` to 1."
            )


def row_comparers(network: Network) -> dict[str, LossLayer]:
    layers = {name: network.children[name] for name in network.loss_wiring}
    return {
        name: each for name, each in layers.items() if isinstance(each, LossLayer) and each.min_batch_size > 1
    }


def loss_activations(
    network: Network,
    objective: Losses,
    activations: Mapping[str, list[Tensor]],
    targets: Mapping[str, Tensor],
) -> dict[str, list[Tensor]]:
    """Runs the layers that only the loss needs, given what the others gave. Returns their outputs by path."""
    if not network.terms:
        return {}
    outputs = dict(zip(network.output_shapes, activations[""], strict=True))
    fed = {
        name: _like_output(objective[output][0], outputs[output], targets[output])
        for name, output in network.target_inputs.items()
    }
    return network.loss_activations(activations, fed)


def _like_output(loss: Loss, output: Tensor, target: Tensor) -> Tensor:
    if isinstance(loss, MaskedLoss):  # A missing value then makes no error.
        target = _like_output(loss.inner, output, target)
        return ops.where(target > IGNORE_VALUE, target, ops.stop_gradient(output))
    if isinstance(loss, ClassLoss):
        return loss.is_label(output, target).astype(output.dtype)
    if isinstance(loss, QuantileLoss):
        return ops.broadcast_to(target.reshape((*target.shape, 1)), output.shape)
    return target


class TermMeter:
    """Measures a network's terms in evaluation mode, on batches as large as those of training."""

    def __init__(
        self,
        network: Network,
        objective: Losses,
        session: Session,
        stand_ins: Mapping[Tensor, Tensor],
        batch_size: int,
    ) -> None:
        self._network, self._batch_size = network, batch_size
        self._plan = functools.lru_cache(1)(
            functools.partial(_compile, network, objective, session, stand_ins)
        )

    def __call__(self, examples: Examples) -> dict[str, float]:
        """Returns each term's mean over the examples.

        A term may compare rows, so they come in a fixed random order, and the first fill the last batch up.
        """
        network, rows = self._network, np.random.default_rng(0).permutation(examples.row_numbers())
        outputs = dict.fromkeys(network.target_inputs.values())
        columns = [
            *(examples.inputs[name] for name in network.inputs),
            *map(examples.targets.__getitem__, outputs),
        ]
        size = min(self._batch_size, len(rows))
        compiled, feeds = self._plan(*(Spec((size, *each.shape[1:]), each.dtype) for each in columns))
        sums: Array = np.zeros(len(network.terms))
        for start in range(0, len(rows), size):
            batch = rows.take(range(start, start + size), mode="wrap")
            values = compiled.run({feed: each[batch] for feed, each in zip(feeds, columns, strict=True)})
            sums += [each[: len(rows) - start].sum(dtype=np.float64) for each in values]
        return dict(zip(network.terms, (sums / len(rows)).tolist(), strict=True))


def _compile(
    network: Network, objective: Losses, session: Session, stand_ins: Mapping[Tensor, Tensor], *specs: Spec
) -> tuple[Compiled, list[Tensor]]:
    """Compiles the terms for feeds of these specs: the Inputs' first, and then the targets'."""
    with Graph().as_default() as graph:
        feeds, count = [ops.placeholder(*spec) for spec in specs], len(network.inputs)
        targets = dict(zip(dict.fromkeys(network.target_inputs.values()), feeds[count:], strict=True))
        found = loss_activations(network, objective, network.eval().activations(*feeds[:count]), targets)
    for node in graph.nodes.values():
        node.replace_inputs(stand_ins)
    return session.compile([found[name][0] for name in network.terms], feeds), feeds
