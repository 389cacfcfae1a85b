"""Follows padding masks through a network, to find the layers that lose one and the padding that can go.

It goes by what each layer declares in `mask_use`, and a layer that declares nothing loses its masks.
"""

from collections.abc import Collection, Iterator, Sequence

from engine.core.graph import Graph
from engine.core.tensor import BATCH, Tensor
from engine.errors import ShapeError
from engine.layers.call import LayerCall
from engine.layers.embedding import Embedding
from engine.layers.input import Input
from engine.layers.layer import Layer
from engine.layers.network import Chain, Network


def dropped_masks(calls: Sequence[LayerCall]) -> Iterator[tuple[LayerCall, list[int]]]:
    """Yields each call that takes padding for data, with the numbers of the inputs whose masks it loses."""
    # Two Embeddings of the same tokens make equal masks.
    origins = {
        call.outputs[0].mask: (call.inputs[0], call.layer.padding_token)
        for call in calls
        if isinstance(call.layer, Embedding) and call.inputs[0].mask is None
    }
    for call in calls:
        masks = {number: x.mask for number, x in enumerate(call.inputs) if x.mask is not None}
        if not masks:
            continue
        use = call.layer.mask_use(*call.inputs)
        if use == "carries" and all(output.mask is not None for output in call.outputs):
            kept = [output.mask for output in call.outputs]
        elif use in ("consumes", "applies"):
            kept = [*call.layer.obeyed_masks(*call.inputs)]
        else:
            kept = []
        alike = {origins.get(mask, mask) for mask in kept if mask is not None}
        if lost := [number for number, mask in masks.items() if origins.get(mask, mask) not in alike]:
            yield call, lost


def padding_tokens(network: Network) -> dict[str, int]:
    """Returns the padding token of each Input whose trailing padding can be cut off with no change in result.

    That holds if only Embeddings with that padding token read the Input, every layer after them carries or
    consumes its mask, no output is a padded sequence, and nothing is tied to the Input's length.
    """
    shapes = network.input_shapes
    names = [
        name for name, port in network.inputs.items() if port.dtype == "int64" and len(shapes[name]) == 1
    ]
    if not names or type(network) is not Network:
        return {}
    with Graph().as_default():
        feeds = dict(zip(network.inputs, network.placeholders(BATCH), strict=True))
        *inner, whole = network.calls(*feeds.values())
    computing = leaves(network)
    calls = [call for call in inner if call.layer in computing]
    if any(dropped_masks(calls)) or any(output.mask is not None for output in whole.outputs):
        return {}
    if any(call.layer.mask_use(*call.inputs) == "applies" for call in calls):
        return {}  # The layers after it count the zeros.
    tokens = {name: _padding_token(feeds[name], calls) for name in names if feeds[name] not in whole.outputs}
    found = {name: token for name, token in tokens.items() if token is not None}
    return found if found and takes_shorter(network, found) else {}


def leaves(layer: Layer) -> set[Layer]:
    """Returns the layers that compute. Each answers for any layers within it. The others only wire."""
    if type(layer) is Network:
        return {leaf for child in layer.children.values() for leaf in leaves(child)}
    return {leaf for copy in layer for leaf in leaves(copy)} if type(layer) is Chain else {layer}


def _padding_token(tokens: Tensor, calls: Sequence[LayerCall]) -> int | None:
    """Returns the token that every reader of `tokens` masks, if there is one."""
    found = {
        call.layer.padding_token if isinstance(call.layer, Embedding) else None
        for call in calls
        if tokens in call.inputs and not isinstance(call.layer, Input)
    }
    return found.pop() if len(found) == 1 else None


def takes_shorter(network: Network, names: Collection[str]) -> bool:
    """Returns whether the layers take other lengths. A weight with a value for each position does not."""
    try:
        # A weight may fit one length by chance, but not two. A length of 1 would fit any, by broadcasting.
        for length in (2, 3):
            with Graph().as_default():
                network.activations(*network.placeholders(BATCH, dict.fromkeys(names, length)))
    except ShapeError:
        return False
    return True
