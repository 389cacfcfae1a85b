"""Finds out whether a network's answer at one position can depend on the tokens after it."""

import math

import numpy as np

from engine.backends.base import Backend
from engine.core.graph import Graph
from engine.core.tensor import BATCH, Tensor
from engine.core.variable import Variable
from engine.errors import EngineError, show_shape
from engine.layers.attention import MultiheadAttention, TransformerEncoderLayer
from engine.layers.call import LayerCall
from engine.layers.embedding import Embedding
from engine.layers.input import Input
from engine.layers.masks import leaves, takes_shorter
from engine.layers.network import Network
from engine.layers.recurrent import Recurrent
from engine.layers.standard import StandardLayer
from engine.train.examples import Examples
from engine.train.predictor import Predictor

_CHEATING = "so it would read the token that it is to predict"
_ROUNDING = 1e-4  # of the outputs' deviation


def sizes_of(network: Network) -> tuple[int, int]:
    """Returns a language model's context and vocabulary, and refuses a network that is none."""
    inputs, outputs = [*network.input_shapes.values()], [*network.output_shapes.values()]
    is_tokens = [port.dtype for port in network.inputs.values()] == ["int64"] and len(inputs[0]) == 1
    if not is_tokens or len(outputs) != 1 or outputs[0][:-1] != inputs[0]:
        raise EngineError(
            "A language model takes one int64 Input of tokens, and gives length × vocabulary scores. "
            f"It takes {', '.join(map(show_shape, inputs))} and gives {', '.join(map(show_shape, outputs))}."
        )
    return inputs[0][0], outputs[0][1]


def check_causal(network: Network) -> None:
    """Refuses a layer whose settings let it look ahead. Nothing runs."""
    sizes_of(network)
    for path, layer, _, _ in _calls(network):
        if isinstance(layer, MultiheadAttention | TransformerEncoderLayer) and not layer.is_causal:
            raise EngineError(f"`{path}` sees later positions, {_CHEATING}. Set its `is_causal`.")
        if isinstance(layer, Recurrent) and layer.bidirectional:
            raise EngineError(f"`{path}` also reads backwards, {_CHEATING}. Unset its `bidirectional`.")


def probe_causal(network: Network, device: str | Backend = "cpu") -> None:
    """Refuses any network that looks ahead. One that has other layers than `can_step` knows is tried out."""
    check_causal(network)
    if can_step(network):
        return
    context, vocabulary = sizes_of(network)
    random, (source,), (output,) = np.random.default_rng(0), network.inputs, network.output_shapes
    # Its own weights may start at zero, which would hide a path that training then opens.
    stand_ins: dict[Tensor, Variable] = {
        weight: Variable.over(_drawn(weight.shape, random)) for weight in network.params()
    }
    cuts = sorted(
        {cut for cut in (1, 2, 3, context // 2, context // 2 + 1, context - 1) if 0 < cut < context}
    )
    count = min(vocabulary, network.token_counts.get(source, vocabulary))
    tokens = np.tile(random.integers(count, size=context), (1 + len(cuts), 1))
    for row, cut in zip(tokens[1:], cuts, strict=True):
        row[cut:] = (row[cut:] + random.integers(1, max(2, count), context - cut)) % count
    plain, *changed = Predictor(network, device, stand_ins=stand_ins).run(Examples({source: tokens}))[output]
    for logits, cut in zip(changed, cuts, strict=True):
        if np.abs(logits - plain)[:cut].max() > _ROUNDING * plain.std():
            raise EngineError(
                f"The model's answers for the first {cut} of its tokens change with those after them, "
                f"{_CHEATING}. Pad a convolution on the left alone, and never pool or normalise over time."
            )


def _drawn(shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    return random.standard_normal(shape, np.float32) / np.float32(math.sqrt(math.prod(shape[1:])))


def can_step(network: Network) -> bool:
    """Returns whether each layer works on one position alone, or is causal attention or a recurrence."""
    calls, (context, _) = _calls(network), sizes_of(network)
    return all(_steps(call, context) for call in calls) and takes_shorter(network, network.inputs)


def _steps(call: LayerCall, context: int) -> bool:
    layer, shapes = call.layer, [x.shape[1:] for x in call.inputs]
    if isinstance(layer, Input | Embedding):
        return True
    # With another rank, broadcasting could pair positions with features. A final state has one too.
    if not shapes or any(len(shape) != 2 or shape[0] != context for shape in shapes):
        return False
    if isinstance(layer, MultiheadAttention | TransformerEncoderLayer):
        return layer.is_causal
    if isinstance(layer, Recurrent):
        return not layer.bidirectional
    return isinstance(layer, StandardLayer) and all(map(layer.keeps_positions, shapes))


def _calls(network: Network) -> list[LayerCall]:
    with Graph().as_default():
        calls = network.calls(*network.placeholders(BATCH))
    computing = leaves(network)
    return [call for call in calls if call.layer in computing]
