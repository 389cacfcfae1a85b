"""Finds the layers of a vision transformer whose tokens are an image's patches, for Grad-CAM to draw."""

import math
from collections.abc import Collection
from typing import NamedTuple

from engine.core.graph import Graph
from engine.core.tensor import Tensor
from engine.kernels.dtypes import Shape
from engine.layers.attention import MultiheadAttention
from engine.layers.call import LayerCall
from engine.layers.input import Input
from engine.layers.merge import Concat
from engine.layers.network import Chain, Network
from engine.layers.shape import Permute, Reshape
from engine.layers.transformer import PatchTokens
from engine.train.gradcam import needed_for


class PatchMaps(NamedTuple):
    grids: dict[str, Shape]
    """Gives each layer, in running order, the height and width that its last tokens fill row by row."""
    default: str | None
    """With a class token, names what the last attention reads, where that token last sees the patches."""


def patch_maps(network: Network, maps: Collection[str], output: str) -> PatchMaps:
    """Returns the layers of tokens that come from these feature maps and lead to an output."""
    with Graph().as_default() as graph:
        *calls, whole = network.eval().calls(*network.placeholders(1))
    needed = needed_for(whole.outputs[list(network.output_shapes).index(output)], graph)
    images = {call.outputs[0] for call in calls if call.path in maps}
    makers: dict[Tensor, LayerCall] = {}
    grids: dict[Tensor, Shape] = {}
    for call in (call for call in calls if not isinstance(call.layer, Network | Chain)):  # Those only wire.
        makers.setdefault(tokens := call.outputs[0], call)
        if tokens.ndim == 3 and tokens in needed and (grid := _grid(call, images, makers, grids)):
            grids[tokens] = grid
    last = {call.path: call.outputs[0] for call in calls if not isinstance(call.layer, Input)}
    found = {path: grids[tensor] for path, tensor in last.items() if tensor in grids}
    read = [
        call.inputs[0] for call in calls if isinstance(call.layer, MultiheadAttention) and call.path in found
    ]
    has_class_token = bool(read) and read[-1] in grids and read[-1].shape[1] > math.prod(grids[read[-1]])
    return PatchMaps(
        found, next((path for path in found if has_class_token and last[path] is read[-1]), None)
    )


def _grid(
    call: LayerCall, images: set[Tensor], makers: dict[Tensor, LayerCall], grids: dict[Tensor, Shape]
) -> Shape | None:
    """Returns the grid of a call's tokens, if it makes them of a feature map or keeps them in their order."""
    if not call.inputs:
        return None
    given, tokens = call.inputs[0], call.outputs[0]
    if isinstance(call.layer, PatchTokens):
        return given.shape[2:] if given in images else None
    if isinstance(call.layer, Permute):
        flat = makers.get(given)
        image = flat.inputs[0] if flat and isinstance(flat.layer, Reshape) else None
        is_by_channel = (
            image is not None and image in images and image.shape[1] == given.shape[1] == tokens.shape[2]
        )
        return image.shape[2:] if image is not None and is_by_channel else None
    if isinstance(call.layer, Concat):  # A class token may be put before the patches.
        return grids.get(call.inputs[-1])
    alike = (each for each in call.inputs if each in grids and each.shape[1] == tokens.shape[1])
    return None if isinstance(call.layer, Reshape) else next((grids[each] for each in alike), None)
