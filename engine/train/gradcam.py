"""Computes Grad-CAM, which shows where in an image a layer finds what raises an output."""

import math
from collections.abc import Mapping

import numpy as np

from engine.core.graph import Graph
from engine.core.tensor import Tensor
from engine.errors import EngineError
from engine.kernels.dtypes import Array, Shape, is_float
from engine.layers.input import Input
from engine.layers.network import Network
from engine.layers.shape import Permute, Reshape
from engine.train.predictor import Predictor, trace

# A coarser map says little more than which corner.
_MIN_MAP_SIDE = 4


def grad_cam(
    predictor: Predictor,
    inputs: Mapping[str, Array],
    output: str,
    weights: Array,
    layer: str,
    grid: Shape | None = None,
) -> Array:
    """Returns each row's heat map from 0 to 1, or all 0 if nothing raises `weights` × the output.

    A layer of tokens needs the `grid` that its patches fill.
    """
    # An ensemble's layer has the channels of all its members.
    found = (member.gradient(inputs, output, weights, layer) for member in predictor.members)
    if grid:
        found = ((_on_grid(tokens, grid), _on_grid(gradient, grid)) for tokens, gradient in found)
    maps, gradient = (np.concatenate(each, axis=1) for each in zip(*found, strict=True))
    if not np.isfinite(gradient).all():
        raise EngineError(f"The gradient at `{layer}` is not finite for this input. Choose a later layer.")
    heat = np.maximum((gradient.mean((2, 3), np.float64, keepdims=True) * maps).sum(1), 0)
    peak = heat.max((1, 2), keepdims=True)
    return np.asarray(heat / np.where(peak > 0, peak, 1))


def feature_maps(network: Network, source: str, image: Shape, output: str) -> dict[str, Shape]:
    """Returns the layers from an Input to an output that still lie over its image, in running order."""
    with Graph().as_default() as graph:
        feeds, outputs, activations = trace(network, 1)
    feed, layers = feeds[list(network.inputs).index(source)], dict(network.named_layers())
    moved = {
        tensor for path, tensor in activations.items() if isinstance(layers.get(path), Permute | Reshape)
    }
    lost = moved | {tensor for tensor in activations.values() if tensor.ndim != 4}
    # An image that comes in flat begins where it is given its shape back.
    starts = [feed, *(tensor for tensor in moved if tensor.node and feed in tensor.node.inputs)]
    aligned = {tensor for tensor in starts if tensor.shape[1:] == image}
    for node in graph.nodes.values():
        if not aligned.isdisjoint(node.inputs):
            aligned.update(set(node.outputs) - lost)
    between = (aligned & needed_for(outputs[output], graph)) - set(starts)
    return {
        path: tensor.shape[1:]
        for path, tensor in activations.items()
        if tensor in between and _is_map(tensor) and not isinstance(layers.get(path), Input)
    }


def needed_for(output: Tensor, graph: Graph) -> set[Tensor]:
    """Returns an output, and every tensor that it is computed from."""
    needed = {output}
    for node in reversed(graph.nodes.values()):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
    return needed


def default_layer(maps: Mapping[str, Shape]) -> str:
    """Returns the deepest layer that is fine enough, or else the deepest of the finest."""
    return max(list(maps)[::-1], key=lambda path: min(_MIN_MAP_SIDE, *maps[path][1:]))


def _on_grid(tokens: Array, grid: Shape) -> Array:
    """Returns the patches' tokens as feature maps. Any class token comes before them, and is left out."""
    return tokens[:, -math.prod(grid) :].swapaxes(1, 2).reshape(len(tokens), -1, *grid)


def _is_map(tensor: Tensor) -> bool:
    return is_float(tensor.dtype) and tensor.shape[2:] != (1, 1)
